"""Where a call's tasks run, and whether there is room for them.

A hop to a worker costs the loop more than encoding a prompt does. So cheap work runs on the loop,
and the rest queues for the pool.
"""

from collections.abc import Sequence
from time import time_ns

from tokenwire.engine.unstable import Budget, OverBudget
from tokenwire.server.core import costs
from tokenwire.server.core.pool import Pool, Timeout
from tokenwire.server.core.tasks import Result, Task
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.settings import Settings
from tokenwire.server.telemetry.traces import Trace

# A larger request is sure to need the pool. It is also the least that a queued call is charged, for
# what its transport and its handler keep.
_SMALL_REQUEST = 32 * 1024


class Scheduler:
    def __init__(self, settings: Settings, pool: Pool) -> None:
        self.pool = pool
        self.timeout = Timeout(settings.task_timeout, "--task-timeout")
        self.chat_timeout = Timeout(settings.chat_timeout, "--chat-timeout")
        self.queued_bytes = 0
        self._max_queue_bytes = settings.max_queue_bytes

    def has_room(self, size: int) -> bool:
        """An empty queue takes anything, or a request could be refused for ever as "busy"."""
        total = self.queued_bytes + max(size, _SMALL_REQUEST)
        return not self.queued_bytes or total <= self._max_queue_bytes


class Ticket:
    """The place in the queue of a request of `size` bytes, held for the length of a `with`.

    A large request takes its place before anything is spent on it. A small one takes it only if it
    turns out to need the pool, so cheap calls are answered however full the queue is.
    """

    __slots__ = ("_charge", "_scheduler", "_size", "_trace")

    def __init__(self, scheduler: Scheduler, size: int, trace: Trace | None = None) -> None:
        self._scheduler, self._size, self._trace = scheduler, size, trace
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
        scheduler, trace = self._scheduler, self._trace
        if cost <= costs.LOOP:
            started = time_ns() if trace else 0
            # No size foretells detours or templates, so those are counted as they come.
            try:
                with Budget(costs.OVERRUN):
                    return [*map(Task.run, tasks)]
            except OverBudget:
                pass
            finally:
                if trace:
                    trace.add("work", started, time_ns(), "loop")
        if not self._charge:
            self._queue()
        return await scheduler.pool.run(tasks, limit or scheduler.timeout, trace)

    def _queue(self) -> None:
        if not self._scheduler.has_room(self._size):
            message = "the server is busy, with --max-queue-bytes of work waiting: try again later"
            raise StatusError(Code.RESOURCE_EXHAUSTED, message)
        self._charge = max(self._size, _SMALL_REQUEST)
        self._scheduler.queued_bytes += self._charge
