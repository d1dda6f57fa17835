"""The worker processes, and the queue before them.

- Calls take turns, a task each, so a large batch uses every worker yet never makes a small call
  wait for all of it.
- A worker that dies is replaced, and its task is tried once more.
- A task that runs too long, or goes on long after its caller has left, is killed with its worker.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from tokenwire.server.core.tasks import Result, Task
from tokenwire.server.core.worker import Worker
from tokenwire.server.errors import Code, StartError, StatusError, check_reply_size, over_limit
from tokenwire.server.settings import Settings
from tokenwire.server.system.children import LinkClosedError

_log = logging.getLogger(__name__)

# A new worker takes about this many seconds to start, so an unwanted task gets as long to end.
_ABANDONED_GRACE = 1.0
_RESPAWN_DELAY = 1.0


@dataclass(frozen=True)
class Timeout:
    seconds: float
    flag: str


class _Call:
    """One call's tasks, and what has become of them."""

    def __init__(self, tasks: Sequence[Task], timeout: Timeout) -> None:
        self.tasks, self.timeout = tasks, timeout
        self.waiting = deque(range(len(tasks)))
        self.running = 0
        self.retried: set[int] = set()
        self.results: dict[int, Result] = {}
        self.errors: dict[int, StatusError] = {}
        self.reply_size = 0
        self.settled: asyncio.Future[None] = asyncio.get_running_loop().create_future()


@dataclass
class _Assignment:
    call: _Call
    index: int
    timer: asyncio.TimerHandle


class Pool:
    def __init__(
        self, settings: Settings, new_worker: Callable[[], AbstractAsyncContextManager[Worker]]
    ) -> None:
        self._settings, self._new_worker = settings, new_worker
        self._turns: deque[_Call] = deque()
        self._idle: list[Worker] = []
        self._busy: dict[Worker, _Assignment] = {}
        self._keepers: list[asyncio.Task[None]] = []
        self.size = settings.pool_size
        self.restarts = 0

    @property
    def waiting_tasks(self) -> int:
        return sum(len(call.waiting) for call in self._turns)

    async def __aenter__(self) -> "Pool":
        """Start the workers, and wait until all are warm."""
        starts = [asyncio.get_running_loop().create_future() for _ in range(self.size)]
        self._keepers = [asyncio.create_task(self._keep_worker(start)) for start in starts]
        if not all(await asyncio.gather(*starts)):
            await self.__aexit__()
            raise StartError("a worker could not start: is there memory for so many --workers?")
        return self

    async def __aexit__(self, *_: object) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.wait(self._keepers)

    async def run(self, tasks: Sequence[Task], limit: Timeout) -> list[Result]:
        """The tasks' results in order, or the error of the first that fails."""
        call = _Call(tasks, limit)
        self._turns.append(call)
        self._dispatch()
        try:
            await call.settled
        except asyncio.CancelledError:
            self._abandon(call)
            raise
        if call.errors:
            raise call.errors.pop(min(call.errors))
        return [call.results[index] for index in range(len(tasks))]

    def give_up(self, reason: str) -> None:
        """Fail every call that has a task here, as one that another server may answer."""
        for call in {*self._turns, *(assignment.call for assignment in self._busy.values())}:
            self._drop_waiting(call)
            call.errors[-1] = StatusError(Code.UNAVAILABLE, reason)
            if not call.settled.done():
                call.settled.set_result(None)

    def _dispatch(self) -> None:
        while self._idle and self._turns:
            # The worker that ran last has the warmest caches.
            call, worker = self._turns.popleft(), self._idle.pop()
            index = call.waiting.popleft()
            if call.waiting:
                self._turns.append(call)
            call.running += 1
            timer = asyncio.get_running_loop().call_later(
                call.timeout.seconds, self._time_out, worker
            )
            self._busy[worker] = _Assignment(call, index, timer)
            worker.send(call.tasks[index])

    async def _keep_worker(self, start: "asyncio.Future[bool]") -> None:
        """Keep one place in the pool filled. `start` is told whether its first worker came up."""
        while True:
            ready = False
            try:
                async with self._new_worker() as worker:
                    ready = True
                    if not start.done():
                        start.set_result(True)
                    await self._feed(worker)
            except (LinkClosedError, OSError):
                if not start.done():
                    start.set_result(False)
                    return
            self.restarts += 1
            _log.warning("replacing a worker")
            if not ready:
                await asyncio.sleep(_RESPAWN_DELAY)

    async def _feed(self, worker: Worker) -> None:
        """Give the worker tasks until it dies or is killed."""
        while True:
            self._idle.append(worker)
            self._dispatch()
            try:
                outcome = await worker.receive()
            except LinkClosedError:
                self._lose(worker)
                return
            if worker not in self._busy:  # it was killed just as it answered
                return
            self._settle(worker, outcome)
            del outcome  # an idle worker should not keep its last reply

    def _settle(self, worker: Worker, outcome: Result | StatusError) -> None:
        assignment = self._release(worker)
        call = assignment.call
        try:
            if isinstance(outcome, StatusError):
                raise outcome
            call.reply_size += len(outcome[0])
            check_reply_size(call.reply_size, self._settings.max_reply_bytes)
            call.results[assignment.index] = outcome
        except StatusError as error:
            call.errors[assignment.index] = error.with_traceback(None)
            self._drop_waiting(call)
        if not (call.running or call.waiting or call.settled.done()):
            call.settled.set_result(None)

    def _release(self, worker: Worker) -> _Assignment:
        assignment = self._busy.pop(worker)
        assignment.timer.cancel()
        assignment.call.running -= 1
        return assignment

    def _lose(self, worker: Worker) -> None:
        if worker in self._idle:
            self._idle.remove(worker)
        if not (assignment := self._busy.get(worker)):
            return
        call, index = assignment.call, assignment.index
        if index in call.retried or call.errors or call.settled.done():
            self._settle(worker, StatusError(Code.UNAVAILABLE, "workers died on this request"))
            return
        self._release(worker)
        call.retried.add(index)
        if not call.waiting:
            self._turns.appendleft(call)
        call.waiting.appendleft(index)
        self._dispatch()

    def _time_out(self, worker: Worker) -> None:
        timeout = self._busy[worker].call.timeout
        _log.warning("killing a task that ran too long")
        worker.kill()
        error = over_limit("the work took too long", timeout.seconds, timeout.flag, "send less")
        self._settle(worker, error)

    def _abandon(self, call: _Call) -> None:
        self._drop_waiting(call)
        loop = asyncio.get_running_loop()
        for worker, assignment in self._busy.items():
            if assignment.call is call:
                assignment.timer.cancel()
                assignment.timer = loop.call_later(_ABANDONED_GRACE, self._time_out, worker)

    def _drop_waiting(self, call: _Call) -> None:
        if call.waiting:
            call.waiting.clear()
            self._turns.remove(call)
