"""The pool of worker processes, and the queue of tasks that wait for them.

- Calls take turns, one task at a time. So a large batch uses every worker, and yet a small call
  never waits for the whole batch.
- Each call that has had a turn holds a part of its response. When those parts together exceed
  `--max-queue-bytes`, the batch that holds the most is finished before the others.
- A worker that dies or freezes is replaced, and its task is retried once.
- A task is killed with its worker if it runs too long, or runs on after its caller has left.
- While no worker can start, calls are refused instead of being kept waiting.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from time import time_ns

from tokenwire.server.core.health import Health
from tokenwire.server.core.queue_bytes import QueueStage, Share
from tokenwire.server.core.tasks import Result, Task
from tokenwire.server.core.worker import Worker
from tokenwire.server.errors import Code, StartError, StatusError, check_response_size, over_limit
from tokenwire.server.settings import Settings
from tokenwire.server.system.links import LinkClosedError
from tokenwire.server.telemetry.traces import Trace

_log = logging.getLogger(__name__)

# The seconds for which a task may run on after its caller has left. Killing it at once would often
# cost more, since the new worker starts with cold caches.
_ABANDONED_GRACE = 0.25
_RESPAWN_DELAY = 1.0
# A busy worker is checked at this interval. It is frozen if it has used no CPU time for this many
# checks in a row.
_CHECK_INTERVAL, _FROZEN_CHECKS = 0.5, 10
_NO_WORKERS = "the server cannot start its workers: retry on another"
_DIED_TWICE = (
    "two workers died on this request, most likely for want of memory: send less at a time"
)
_ORPHANED = "the process that workers fork from has died: retry"


@dataclass(frozen=True)
class Timeout:
    """How long a task may run, and the flag that sets this limit, for the error message."""

    seconds: float
    flag: str


class _CallTasks:
    """One call's tasks, with their progress and their results."""

    def __init__(
        self, tasks: Sequence[Task], timeout: Timeout, trace: Trace | None, gathered: Share
    ) -> None:
        self.tasks, self.timeout, self.trace = tasks, timeout, trace
        self.queued_at = time_ns()
        self.waiting = deque(range(len(tasks)))
        self.running = 0
        self.retried: set[int] = set()
        self.results: dict[int, Result] = {}
        self.errors: dict[int, StatusError] = {}
        # The bytes of the results so far, which count against `--max-queue-bytes`.
        self.gathered = gathered
        self.settled: asyncio.Future[None] = asyncio.get_running_loop().create_future()


@dataclass
class _Assignment:
    """The task that a busy worker is running, and what the checks on the worker have found."""

    call: _CallTasks
    index: int
    started_at: int
    timer: asyncio.TimerHandle
    checks: int = 0
    # How many checks in a row have found that the worker used no CPU time.
    stalls: int = 0
    progress: int | None = None


class Pool:
    """The workers of one serving process. They run for the length of an `async with` block."""

    def __init__(
        self,
        settings: Settings,
        new_worker: Callable[[], AbstractAsyncContextManager[Worker]],
        health: Health,
        gathering: QueueStage,
    ) -> None:
        self._settings, self._new_worker, self._health = settings, new_worker, health
        # Workers that were asked for before the last `refresh` are of an earlier generation.
        self._generation = 0
        # The number of places in the pool whose last attempt to start a worker failed.
        self._vacancies = 0
        self._turns: deque[_CallTasks] = deque()
        self._gathering = gathering
        self._idle: list[Worker] = []
        self._busy: dict[Worker, _Assignment] = {}
        self._keepers: list[asyncio.Task[None]] = []
        self.size = settings.pool_size
        self.restarts = 0

    @property
    def waiting_tasks(self) -> int:
        """The number of tasks that no worker has started yet."""
        return sum(len(call.waiting) for call in self._turns)

    async def __aenter__(self) -> "Pool":
        """Start the workers, and wait until all of them are ready."""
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

    async def run(
        self, tasks: Sequence[Task], limit: Timeout, trace: Trace | None = None
    ) -> list[Result]:
        """Run one call's tasks in workers, and return their results in order.

        If several tasks fail, the error of the earliest one in `tasks` is raised.
        """
        if self._vacancies == self.size:
            raise StatusError(Code.UNAVAILABLE, _NO_WORKERS)
        call = _CallTasks(tasks, limit, trace, Share(self._gathering))
        self._turns.append(call)
        self._dispatch()
        try:
            await call.settled
        except asyncio.CancelledError:
            self._abandon(call)
            raise
        finally:
            call.gathered.clear()
        if call.errors:
            raise call.errors.pop(min(call.errors))
        return [call.results[index] for index in range(len(tasks))]

    def refresh(self) -> None:
        """Replace every worker: an idle one at once, and a busy one when its task ends."""
        self._generation += 1
        while self._idle:
            self._idle.pop().kill()

    def give_up(self, reason: str) -> None:
        """Fail every call that has a task here with UNAVAILABLE, which clients retry elsewhere."""
        for call in {*self._turns, *(assignment.call for assignment in self._busy.values())}:
            self._drop_waiting(call)
            call.errors[-1] = StatusError(Code.UNAVAILABLE, reason)
            if not call.settled.done():
                call.settled.set_result(None)

    def _dispatch(self) -> None:
        """Hand waiting tasks to idle workers, until there are no more of one or the other."""
        while self._idle and self._turns:
            # The worker that ran last has the warmest caches.
            call, worker = self._take_turn(), self._idle.pop()
            index = call.waiting.popleft()
            if call.waiting:
                self._turns.append(call)
            call.running += 1
            self._busy[worker] = _Assignment(
                call, index, time_ns(), self._schedule_check(worker, call)
            )
            worker.send(call.tasks[index])

    def _take_turn(self) -> _CallTasks:
        """Remove the call whose task is to run next from the queue, and return it."""
        if not self._gathering.is_over() or len(self._turns[0].waiting) == 1:
            return self._turns.popleft()
        self._turns.rotate(-1)
        call = max(self._turns, key=lambda each: each.gathered.size)
        self._turns.remove(call)
        return call

    async def _keep_worker(self, start: "asyncio.Future[bool]") -> None:
        """Keep one place in the pool filled, and tell `start` whether its first worker started."""
        is_vacant = False
        while True:
            generation = self._generation
            try:
                async with self._new_worker() as worker:
                    is_vacant = self._note_vacancy(is_vacant, now=False)
                    if not start.done():
                        start.set_result(True)
                    has_died = await self._feed(worker, generation)
                if has_died:
                    self.restarts += 1
                    _log.warning("replacing a worker", extra=worker.fate)
            except Exception as error:
                if not start.done():
                    start.set_result(False)
                    return
                is_bug = not isinstance(error, LinkClosedError | OSError)
                _log.error("a worker cannot start", extra={"error": repr(error)}, exc_info=is_bug)
                is_vacant = self._note_vacancy(is_vacant, now=True)
                await asyncio.sleep(_RESPAWN_DELAY)

    def _note_vacancy(self, before: bool, *, now: bool) -> bool:
        """Record whether a place in the pool is without a worker, and return `now`."""
        self._vacancies += now - before
        self._health.set("no workers", self._vacancies == self.size)
        if self._vacancies == self.size:
            self.give_up(_NO_WORKERS)
        return now

    async def _feed(self, worker: Worker, generation: int) -> bool:
        """Give a worker tasks until it is retired or lost, and return whether it was lost."""
        try:
            while generation == self._generation:
                self._idle.append(worker)
                self._dispatch()
                outcome = await worker.receive()
                if worker not in self._busy:  # It was killed just as it answered.
                    return True
                self._settle(worker, outcome)
                del outcome  # The last response must not stay in memory while the worker is idle.
            return False
        except LinkClosedError:
            return generation == self._generation or worker in self._busy
        finally:
            if worker.is_orphan():
                # The other workers of that fork server are dying too. Sending the task to one of
                # them would waste its only retry.
                self._idle = [each for each in self._idle if not each.is_orphan()]
                self._lose(worker, StatusError(Code.UNAVAILABLE, _ORPHANED))
            else:
                self._lose(worker, StatusError(Code.RESOURCE_EXHAUSTED, _DIED_TWICE))

    def _settle(self, worker: Worker, outcome: Result | StatusError) -> None:
        """Record the outcome of a worker's task, and wake the call if that was its last task."""
        assignment = self._release(worker)
        call = assignment.call
        if call.settled.done():  # The caller has left, or has been given an error.
            return
        try:
            if isinstance(outcome, StatusError):
                raise outcome
            call.gathered.force(len(outcome[0]))
            check_response_size(call.gathered.size, self._settings.max_reply_bytes)
            call.results[assignment.index] = outcome
        except StatusError as error:
            call.errors[assignment.index] = error.with_traceback(None)
            self._drop_waiting(call)
        if not (call.running or call.waiting):
            call.settled.set_result(None)

    def _release(self, worker: Worker) -> _Assignment:
        """Mark a worker as no longer busy, and return the assignment that it had."""
        assignment = self._busy.pop(worker)
        assignment.timer.cancel()
        assignment.call.running -= 1
        if trace := assignment.call.trace:
            trace.add("queue", assignment.call.queued_at, assignment.started_at, "pool")
            trace.add("work", assignment.started_at, time_ns(), "worker")
        return assignment

    def _lose(self, worker: Worker, error: StatusError) -> None:
        """Forget a worker and queue its task again. If there can be no retry, fail with `error`."""
        if worker in self._idle:
            self._idle.remove(worker)
        if not (assignment := self._busy.get(worker)):
            return
        call, index = assignment.call, assignment.index
        if index in call.retried or call.errors or call.settled.done():
            self._settle(worker, error)
            return
        self._release(worker)
        call.retried.add(index)
        if not call.waiting:
            self._turns.appendleft(call)
        call.waiting.appendleft(index)
        self._dispatch()

    def _schedule_check(self, worker: Worker, call: _CallTasks) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(_interval(call.timeout), self._check, worker)

    def _check(self, worker: Worker) -> None:
        """Kill a busy worker if it is frozen or its task is late, or else schedule the next check.

        Time is counted in checks and not by the clock, so that a pause of the whole serving process
        is not blamed on a worker or a task.
        """
        assignment = self._busy[worker]
        timeout, progress = assignment.call.timeout, worker.progress()
        has_stalled = progress is not None and progress == assignment.progress
        assignment.stalls = assignment.stalls + 1 if has_stalled else 0
        assignment.progress, assignment.checks = progress, assignment.checks + 1
        is_late = assignment.checks * _interval(timeout) >= timeout.seconds
        if assignment.stalls >= _FROZEN_CHECKS or (is_late and assignment.stalls > 2):
            _log.warning("killing a worker that is frozen")
            worker.kill()
            self._lose(worker, StatusError(Code.UNAVAILABLE, "workers froze: retry on another"))
        elif is_late:
            error = over_limit("the work took too long", timeout.seconds, timeout.flag, "send less")
            self._kill(worker, "ran too long", error)
        else:
            assignment.timer = self._schedule_check(worker, assignment.call)

    def _kill(self, worker: Worker, why: str, error: StatusError) -> None:
        _log.warning("killing a task that %s", why)
        worker.kill()
        self._settle(worker, error)

    def _abandon(self, call: _CallTasks) -> None:
        """Drop the tasks of a call whose caller has left, and kill those that do not end soon."""
        self._drop_waiting(call)
        loop = asyncio.get_running_loop()
        for worker, assignment in self._busy.items():
            if assignment.call is call:
                assignment.timer.cancel()
                unwanted = worker, "its caller has left", StatusError(Code.CANCELLED, "")
                assignment.timer = loop.call_later(_ABANDONED_GRACE, self._kill, *unwanted)

    def _drop_waiting(self, call: _CallTasks) -> None:
        if call.waiting:
            call.waiting.clear()
            self._turns.remove(call)


def _interval(timeout: Timeout) -> float:
    """Return the seconds between checks on a busy worker.

    Even a short timeout allows eight checks, which tell a frozen worker from a slow task.
    """
    return min(_CHECK_INTERVAL, timeout.seconds / 8)
