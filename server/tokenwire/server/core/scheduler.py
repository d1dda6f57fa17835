"""Where a call's tasks run, and whether there is room for them.

A hop to a worker costs the loop more than encoding a prompt does. So cheap work runs on the loop,
and the rest queues for the pool.
"""

import asyncio
from collections.abc import Sequence

from tokenwire.engine.unstable import WatchingDetours
from tokenwire.server.core import costs
from tokenwire.server.core.pool import Pool, Timeout
from tokenwire.server.core.tasks import Result, Task
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.settings import Settings

# No larger request runs on the loop. It is also the least that a queued call is charged, for what
# its transport and its handler keep.
_SMALL_REQUEST = 32 * 1024


class _TooSlowError(Exception):
    """Work on the loop has turned out to belong in the pool."""


class Scheduler:
    def __init__(self, settings: Settings, pool: Pool) -> None:
        self.pool = pool
        self.timeout = Timeout(settings.task_timeout, "--task-timeout")
        self.queued_bytes = 0
        self._max_queue_bytes = settings.max_queue_bytes
        self._detours_cost = 0.0

    def has_room(self, size: int) -> bool:
        """An empty queue takes anything, or a request could be refused for ever as "busy"."""
        total = self.queued_bytes + max(size, _SMALL_REQUEST)
        return not self.queued_bytes or total <= self._max_queue_bytes

    def run_on_loop(self, tasks: Sequence[Task]) -> list[Result] | None:
        """None if the tasks took more detours than this turn of the loop had left."""
        try:
            with WatchingDetours(self._charge_detour):
                return [task.run() for task in tasks]
        except _TooSlowError:
            return None

    def _charge_detour(self, size: int) -> None:
        if not self._detours_cost:
            asyncio.get_running_loop().call_soon(setattr, self, "_detours_cost", 0.0)
        self._detours_cost += costs.DETOURS.of(size, 1)
        if self._detours_cost > costs.LOOP:
            raise _TooSlowError


class Ticket:
    """The place in the queue of a request of `size` bytes, held for the length of a `with`.

    A large request takes its place before anything is spent on it. A small one takes it only if it
    turns out to need the pool, so cheap calls are answered however full the queue is.
    """

    __slots__ = ("_charge", "_scheduler", "_size")

    def __init__(self, scheduler: Scheduler, size: int) -> None:
        self._scheduler, self._size = scheduler, size
        self._charge = 0

    def __enter__(self) -> "Ticket":
        if self._size > _SMALL_REQUEST:
            self._queue()
        return self

    def __exit__(self, *_: object) -> None:
        self._scheduler.queued_bytes -= self._charge

    async def run(
        self, tasks: Sequence[Task], cost: float, limit: Timeout | None = None
    ) -> list[Result]:
        scheduler = self._scheduler
        if cost <= costs.LOOP and (results := scheduler.run_on_loop(tasks)) is not None:
            return results
        if not self._charge:
            self._queue()
        return await scheduler.pool.run(tasks, limit or scheduler.timeout)

    def _queue(self) -> None:
        if not self._scheduler.has_room(self._size):
            message = "the server is busy, with --max-queue-bytes of work waiting: try again later"
            raise StatusError(Code.RESOURCE_EXHAUSTED, message)
        self._charge = max(self._size, _SMALL_REQUEST)
        self._scheduler.queued_bytes += self._charge
