"""The gate, which all calls on every listener pass: admission, the idle timeout and the drain.

One periodic check finds the idle calls, because a timer for each call would cost more than a short
call's own work.
"""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Iterable
from time import monotonic
from typing import Any, Protocol

from tokenwire.server.core.queue_bytes import QueueBytes
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.settings import Settings
from tokenwire.server.telemetry.failures import FailureLog
from tokenwire.server.telemetry.metrics import Metrics
from tokenwire.server.telemetry.traces import Tracer

DRAINING = "the server is shutting down: retry or resume on another"
_IDLE = "the call was idle for longer than --idle-timeout: retry or resume on a new one"
# The seconds that a drain waits for requests that are on their way in.
_ARRIVAL_GRACE = 2.0
# A caller starts its clock before we start ours, so it gives up about this many seconds before the
# deadline that we see.
_HEAD_START = 0.05


class Caller(Protocol):
    """The client's end of one call. Each listener has its own implementation."""

    def headers(self, name: str) -> Iterable[str]:
        """Return the values of a request header, whose name must be given in lower case."""

    async def read(self) -> bytes | None:
        """Return the caller's next message, or None if there will be no more."""

    async def write(self, response: bytes) -> None:
        """Send a message. This waits while the caller is not reading, so nothing piles up here."""

    def why_gone(self) -> Code:
        """Return why a caller that has left did so: CANCELLED or DEADLINE_EXCEEDED."""

    def when_sent(self, callback: Callable[[], None]) -> None:
        """Run `callback` once the call is over, and its responses have been sent or dropped."""


def reason_for_leaving(seconds_left: float | None) -> Code:
    """Return DEADLINE_EXCEEDED if a caller left at about its deadline, and otherwise CANCELLED.

    A caller does not say why it leaves, so the time that it had left is the only evidence.
    """
    is_late = seconds_left is not None and seconds_left < _HEAD_START
    return Code.DEADLINE_EXCEEDED if is_late else Code.CANCELLED


# An RPC method, in the form that a listener calls. The only error that it raises is StatusError.
UnaryMethod = Callable[[Caller], Awaitable[bytes]]
StreamMethod = Callable[[Caller], Awaitable[None]]


class CallerWait:
    """A `with` block that waits for a caller, and that can be interrupted from outside.

    A caller may never send or read, so the gate must be able to end such a wait. `since` is when
    the wait began, and `drains` is whether the start of a drain interrupts it.
    """

    __slots__ = ("_status", "_task", "_waits", "drains", "since")

    def __init__(self, waits: "set[CallerWait]", since: float, drains: bool) -> None:
        self._waits, self.since, self.drains = waits, since, drains
        self._status: tuple[Code, str] | None = None

    def __enter__(self) -> "CallerWait":
        self._task: Any = asyncio.current_task()
        self._waits.add(self)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._waits.remove(self)
        # Our own cancellation becomes a status. If the transport has cancelled the task too, the
        # CancelledError is passed on.
        if self._status and kind is asyncio.CancelledError and not self._task.uncancel():
            raise StatusError(*self._status) from None

    def restart(self, *, drains: bool) -> None:
        """Reuse this block for a new wait, whose idle time starts now."""
        self.since, self.drains = monotonic(), drains

    def interrupt(self, reason: str, code: Code = Code.UNAVAILABLE) -> None:
        """Cancel the waiting task, so that the block raises a StatusError with this reason."""
        if not self._status:
            self._status = code, reason
            self._task.cancel()


class Gate:
    """The state that all calls of a serving process share, such as the token and the metrics."""

    def __init__(
        self, settings: Settings, token: str | None, metrics: Metrics, tracer: Tracer | None = None
    ) -> None:
        self.settings = settings
        self.draining = False
        self.metrics, self.tracer, self.failures = metrics, tracer, FailureLog()
        self.token = token and token.encode()
        self.in_flight = 0
        self.queue_bytes = QueueBytes(settings.max_queue_bytes)
        self.drained = asyncio.Event()
        self._waits: set[CallerWait] = set()
        # The waits for the requests of unary calls, which a drain gives a little time to arrive.
        self._arrivals: set[CallerWait] = set()

    def refuse_if_draining(self) -> None:
        """Raise UNAVAILABLE if the server is shutting down."""
        if self.draining:
            raise StatusError(Code.UNAVAILABLE, DRAINING)

    async def receive(self, caller: Caller) -> bytes:
        """Read a unary call's request, for as long as the idle timeout and a drain allow."""
        with CallerWait(self._arrivals, monotonic(), drains=False):
            raw = await caller.read()
        if raw is None:  # The caller left, or the transport refused the message for its size.
            raise StatusError(caller.why_gone(), "the call carried no request")
        return raw

    def waiting(self, *, idles: bool = True, drains: bool = True) -> CallerWait:
        """Return a block in which to wait for a caller.

        `idles` is whether the idle timeout ends the wait, and `drains` whether a drain's start
        does.
        """
        return CallerWait(self._waits, monotonic() if idles else math.inf, drains)

    async def end_idle_calls(self) -> None:
        """Interrupt every wait that has lasted longer than `--idle-timeout`."""
        cutoff = monotonic() - self.settings.idle_timeout
        for wait in self._waits | self._arrivals:
            if wait.since < cutoff:
                wait.interrupt(_IDLE)

    async def drain(self) -> None:
        """Refuse new calls, end the streams that await a request, and wait for all other calls."""
        self.draining = True
        for wait in self._waits:
            if wait.drains:
                wait.interrupt(DRAINING)
        if self.in_flight:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.drained.wait(), _ARRIVAL_GRACE)
            for wait in self._arrivals:
                wait.interrupt(DRAINING)
            await self.drained.wait()

    def end_waits(self) -> None:
        """Interrupt every remaining wait. This is for a drain that has run out of time."""
        for wait in self._waits | self._arrivals:
            wait.interrupt(DRAINING)
