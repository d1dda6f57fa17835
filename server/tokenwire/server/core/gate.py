"""What all calls on every listener share: admission, idle time and the drain.

Calls share one timer, because one each would cost more than a short call's own work.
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
from tokenwire.server.telemetry.failures import Failures
from tokenwire.server.telemetry.metrics import Metrics
from tokenwire.server.telemetry.traces import Tracer

DRAINING = "the server is shutting down: retry or resume on another"
_IDLE = "the call was idle for longer than --idle-timeout: retry or resume on a new one"
# The seconds that a drain waits for requests that are on their way in.
_ARRIVAL_GRACE = 2.0
# A caller's clock started before ours, so it gives up a little before our deadline.
_HEAD_START = 0.05


class Caller(Protocol):
    """The other end of one call, as a listener has it."""

    def headers(self, name: str) -> Iterable[str]:
        """The values that it sent under a name in lower case."""

    async def read(self) -> bytes | None:
        """Its next message, or None when there will be no more."""

    async def write(self, reply: bytes) -> None:
        """Waits while the caller is not reading, so a slow one queues nothing here."""

    def why_gone(self) -> Code:
        """Once it has left: CANCELLED, or DEADLINE_EXCEEDED."""

    def when_sent(self, callback: Callable[[], None]) -> None:
        """Run `callback` once the call is over, and its responses have been sent or dropped."""


def reason_for_leaving(seconds_left: float | None) -> Code:
    """A caller that leaves does not say why, so its deadline must tell, if it has one."""
    is_late = seconds_left is not None and seconds_left < _HEAD_START
    return Code.DEADLINE_EXCEEDED if is_late else Code.CANCELLED


# A method, as a listener takes it. It fails only with a StatusError.
Unary = Callable[[Caller], Awaitable[bytes]]
Stream = Callable[[Caller], Awaitable[None]]


class Wait:
    """A `with` block that awaits what only the caller can bring about, and so may never happen."""

    __slots__ = ("_status", "_task", "_waits", "drains", "since")

    def __init__(self, waits: "set[Wait]", since: float, drains: bool) -> None:
        self._waits, self.since, self.drains = waits, since, drains
        self._status: tuple[Code, str] | None = None

    def __enter__(self) -> "Wait":
        self._task: Any = asyncio.current_task()
        self._waits.add(self)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._waits.remove(self)
        # Our cancellation becomes a status. One from the transport, even at once, goes on up.
        if self._status and kind is asyncio.CancelledError and not self._task.uncancel():
            raise StatusError(*self._status) from None

    def restart(self, *, drains: bool) -> None:
        self.since, self.drains = monotonic(), drains

    def interrupt(self, reason: str, code: Code = Code.UNAVAILABLE) -> None:
        if not self._status:
            self._status = code, reason
            self._task.cancel()


class Gate:
    def __init__(
        self, settings: Settings, token: str | None, metrics: Metrics, tracer: Tracer | None = None
    ) -> None:
        self.settings = settings
        self.draining = False
        self.metrics, self.tracer, self.failures = metrics, tracer, Failures()
        self.token = token and token.encode()
        self.in_flight = 0
        self.queue_bytes = QueueBytes(settings.max_queue_bytes)
        self.drained = asyncio.Event()
        self._waits: set[Wait] = set()
        # Those for the requests of unary calls.
        self._arrivals: set[Wait] = set()

    def refuse_if_draining(self) -> None:
        if self.draining:
            raise StatusError(Code.UNAVAILABLE, DRAINING)

    async def receive(self, caller: Caller) -> bytes:
        """Read a unary call's request, for as long as the idle timeout and a drain allow."""
        with Wait(self._arrivals, monotonic(), drains=False):
            raw = await caller.read()
        if raw is None:  # the caller left, or the transport refused the message's size
            raise StatusError(caller.why_gone(), "the call carried no request")
        return raw

    def waiting(self, *, idles: bool = True, drains: bool = True) -> Wait:
        return Wait(self._waits, monotonic() if idles else math.inf, drains)

    async def end_idle_calls(self) -> None:
        cutoff = monotonic() - self.settings.idle_timeout
        for wait in self._waits | self._arrivals:
            if wait.since < cutoff:
                wait.interrupt(_IDLE)

    async def drain(self) -> None:
        """Refuse new calls, hand streams back, and wait for the work in flight."""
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
        """Once a drain has run out of time."""
        for wait in self._waits | self._arrivals:
            wait.interrupt(DRAINING)
