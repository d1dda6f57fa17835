"""Where a call's work runs, and whether there is room for it.

A hop to a worker costs the loop more than encoding a prompt does. So cheap work runs on the loop,
and the rest queues for the pool, cut into parts by size.
"""

import asyncio
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from tokenwire.engine.unstable import WatchingDetours
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.pool import Pool, Timeout
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.rpc.jobs import Result, Task
from tokenwire.server.rpc.wire import Outline

# In estimated microseconds: the most that may run on the loop, and the range of a part's size.
# A smaller part is not worth a hop, and a larger one keeps other calls waiting for its worker.
LOOP_COST = 1000
_LEAST_PART, _LARGEST_PART = 8_000, 64_000

# No larger request runs on the loop. It is also the least that a queued call is charged, for what
# gRPC and its handler keep.
_SMALL_REQUEST = 32 * 1024
# Rough microseconds for a span that the kernel hands back to Python, and for each of its bytes.
_DETOUR_COST, _DETOUR_BYTE_COST = 10, 4


class TooSlowError(Exception):
    """Work on the loop has turned out to belong in the pool."""


class Scheduler:
    def __init__(self, catalog: Catalog, pool: Pool) -> None:
        self.catalog, self.pool = catalog, pool
        self.timeout = Timeout(catalog.limits.task_timeout, "--task-timeout")
        self.queued_bytes = 0
        self._detours_cost = 0

    def _charge_detour(self, size: int) -> None:
        if not self._detours_cost:
            asyncio.get_running_loop().call_soon(setattr, self, "_detours_cost", 0)
        self._detours_cost += _DETOUR_COST + _DETOUR_BYTE_COST * size
        if self._detours_cost > LOOP_COST:
            raise TooSlowError

    def has_room(self, raw: bytes) -> bool:
        """An empty queue takes anything, or a request could be refused for ever as "busy"."""
        total = self.queued_bytes + max(len(raw), _SMALL_REQUEST)
        return not self.queued_bytes or total <= self.catalog.limits.max_queue_bytes

    def cut(
        self, outline: Outline, byte_cost: float, item_cost: float
    ) -> list[tuple[memoryview, int]]:
        """Runs of items of about equal cost, each with its first item's index."""
        ends = outline.ends
        total = len(outline.raw) * byte_cost + len(ends) * item_cost
        rounds = math.ceil(total / _LARGEST_PART / self.pool.size)
        count = min(rounds * self.pool.size, int(total / _LEAST_PART), len(ends))

        def cost_through(index: int) -> float:
            return ends[index] * byte_cost + (index + 1) * item_cost

        def firsts() -> Iterator[int]:
            for part in range(1, count):
                yield bisect_left(range(len(ends)), total * part / count, key=cost_through) + 1

        indexes = sorted({0, *(first for first in firsts() if first < len(ends))})
        edges = [0, *(ends[first - 1] for first in indexes[1:]), len(outline.raw)]
        raw = memoryview(outline.raw)
        return [(raw[edges[n] : edges[n + 1]], first) for n, first in enumerate(indexes)]


class Ticket:
    """One request's place in the queue, held for the length of a `with`.

    A large request takes its place before anything is spent on it. A small one takes it only if it
    turns out to need the pool, so cheap calls are answered however full the queue is.
    """

    def __init__(self, scheduler: Scheduler, raw: bytes) -> None:
        self._scheduler, self._raw = scheduler, raw
        self._charge = 0

    def __enter__(self) -> "Ticket":
        if len(self._raw) > _SMALL_REQUEST:
            self._queue()
        return self

    def __exit__(self, *_: object) -> None:
        self._scheduler.queued_bytes -= self._charge

    async def run(
        self, tasks: Sequence[Task], cost: float, limit: Timeout | None = None
    ) -> list[Result]:
        scheduler = self._scheduler
        if cost <= LOOP_COST:
            try:
                with WatchingDetours(scheduler._charge_detour):
                    return [task.run(scheduler.catalog) for task in tasks]
            except TooSlowError:
                pass
        if not self._charge:
            self._queue()
        return await scheduler.pool.run(tasks, limit or scheduler.timeout)

    def _queue(self) -> None:
        if not self._scheduler.has_room(self._raw):
            message = "the server is busy, with --max-queue-bytes of work waiting: try again later"
            raise StatusError(Code.RESOURCE_EXHAUSTED, message)
        self._charge = max(len(self._raw), _SMALL_REQUEST)
        self._scheduler.queued_bytes += self._charge
