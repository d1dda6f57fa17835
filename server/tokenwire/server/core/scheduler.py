"""Deciding where a call's tasks run, and whether the queue has room for them.

Sending a task to a worker costs the event loop more than encoding a prompt does. So cheap work runs
on the loop itself, and the rest is queued for the pool.
"""

from collections.abc import Sequence
from time import time_ns

from tokenwire.engine.unstable import Budget, OverBudget
from tokenwire.server.core import costs
from tokenwire.server.core.pool import Pool, Timeout
from tokenwire.server.core.queue_bytes import SMALL_MESSAGE, QueueStage, Share
from tokenwire.server.core.tasks import Result, Task
from tokenwire.server.settings import Settings
from tokenwire.server.telemetry.traces import Trace


class Scheduler:
    """The pool, the count of queued bytes and the timeouts, which every `QueueSlot` uses."""

    def __init__(self, settings: Settings, pool: Pool, queued: QueueStage) -> None:
        self.pool, self.queued = pool, queued
        self.timeout = Timeout(settings.task_timeout, "--task-timeout")
        self.chat_timeout = Timeout(settings.chat_timeout, "--chat-timeout")

    def has_room(self, size: int) -> bool:
        """Return whether a request of that size could be queued now."""
        return self.queued.has_room(_counted_size(size))


class QueueSlot:
    """The room in the queue for a request of `size` bytes, held for the length of a `with` block.

    A large request takes its room at once, before any work is spent on it. A small request takes
    room only if it turns out to need the pool, so cheap calls are answered however full the queue
    is.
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
        """Run the tasks, on the loop if their total `cost` is low, and return their results.

        `limit` is each task's timeout in a worker. The default is `--task-timeout`.
        """
        scheduler, trace = self._scheduler, self._trace
        if cost <= costs.LOOP:
            started = time_ns() if trace else 0
            # A request's size does not predict the cost of a template or of a fallback to Python,
            # so that work is counted while it runs. Tasks that exceed the budget start again in a
            # worker.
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
        self._share.add(_counted_size(self._size))


def _counted_size(size: int) -> int:
    """Return a queued request's counted size. Even a tiny one keeps a handler and a stream."""
    return max(size, SMALL_MESSAGE)
