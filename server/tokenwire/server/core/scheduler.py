"""Where a call's tasks run, and whether there is room for them.

A hop to a worker costs the loop more than encoding a prompt does. So cheap work runs on the loop,
and the rest queues for the pool.
"""

from collections.abc import Sequence
from time import time_ns

from tokenwire.engine.unstable import Budget, OverBudget
from tokenwire.server.core import costs
from tokenwire.server.core.pool import Pool, Timeout
from tokenwire.server.core.queue_bytes import SMALL_MESSAGE, Share, Stage
from tokenwire.server.core.tasks import Result, Task
from tokenwire.server.settings import Settings
from tokenwire.server.telemetry.traces import Trace


class Scheduler:
    def __init__(self, settings: Settings, pool: Pool, queued: Stage) -> None:
        self.pool, self.queued = pool, queued
        self.timeout = Timeout(settings.task_timeout, "--task-timeout")
        self.chat_timeout = Timeout(settings.chat_timeout, "--chat-timeout")

    def has_room(self, size: int) -> bool:
        """Whether a request of that size could be queued now."""
        return self.queued.has_room(_charge(size))


class QueueSlot:
    """The place in the queue of a request of `size` bytes, held for the length of a `with`.

    A large request takes its place before anything is spent on it. A small one takes it only if it
    turns out to need the pool, so cheap calls are answered however full the queue is.
    """

    __slots__ = ("_scheduler", "_share", "_size", "_trace")

    def __init__(self, scheduler: Scheduler, size: int, trace: Trace | None = None) -> None:
        self._scheduler, self._size, self._trace = scheduler, size, trace
        self._share: Share | None = None

    def __enter__(self) -> "QueueSlot":
        if self._size > SMALL_MESSAGE:
            self._queue()
        return self

    def __exit__(self, *_: object) -> None:
        if self._share:
            self._share.clear()

    async def run(
        self, tasks: Sequence[Task], cost: float, limit: Timeout | None = None
    ) -> list[Result]:
        scheduler, trace = self._scheduler, self._trace
        if cost <= costs.LOOP:
            started = time_ns() if trace else 0
            # No size foretells fallbacks or templates, so those are counted as they come.
            try:
                with Budget(costs.OVERRUN):
                    return [*map(Task.run, tasks)]
            except OverBudget:
                pass
            finally:
                if trace:
                    trace.add("work", started, time_ns(), "loop")
        if not self._share:
            self._queue()
        return await scheduler.pool.run(tasks, limit or scheduler.timeout, trace)

    def _queue(self) -> None:
        self._share = Share(self._scheduler.queued)
        self._share.add(_charge(self._size))


def _charge(size: int) -> int:
    """A small request counts for more than its size, since its transport and handler keep more."""
    return max(size, SMALL_MESSAGE)
