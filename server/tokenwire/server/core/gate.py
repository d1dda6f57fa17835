"""What every call on every listener passes: the token, admission, idle time, metrics, the drain.

Streams share one timer, because one each would cost more than a short call's own work.
"""

import asyncio
import contextlib
import hmac
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Any, Protocol

from tokenwire.server.errors import Code, StatusError, status_of
from tokenwire.server.settings import Settings
from tokenwire.server.telemetry.metrics import Metrics

_DRAINING = "the server is shutting down: retry or resume on another"
_IDLE = "the stream was idle for longer than --idle-timeout: resume on a new one"
_FLOODED = "the server is busy, with --max-queue-bytes of requests arriving: try again later"
_ALWAYS_RECEIVED = 32  # at once, however large
_SAMPLING_INTERVAL = 0.25


class Caller(Protocol):
    """The other end of one call, as a listener has it."""

    def authorizations(self) -> Iterable[str]:
        """The values of its `authorization` headers."""

    async def read(self) -> bytes | None:
        """Its next message, or None when there will be no more."""

    async def write(self, reply: bytes) -> None:
        """Waits while the caller is not reading, so a slow one queues nothing here."""

    def why_gone(self) -> Code:
        """Once it has left: CANCELLED, or DEADLINE_EXCEEDED."""


@dataclass(slots=True)
class Wait:
    """A task's wait on its caller: since when, and whether a drain ends it."""

    since: float
    drains: bool

    def restart(self, *, drains: bool) -> None:
        self.since, self.drains = monotonic(), drains


class Gate:
    def __init__(self, settings: Settings, token: str | None, metrics: Metrics) -> None:
        self.settings = settings
        self.draining = False
        self.metrics = metrics
        self.token = token and token.encode()
        self.in_flight = 0
        self._receiving = 0
        self._usual_size = 0.0
        self._next_sample = 0.0
        self.drained = asyncio.Event()
        self._waits: dict[asyncio.Task[Any], Wait] = {}
        self._interrupted: dict[asyncio.Task[Any], str] = {}

    def refuse_if_draining(self) -> None:
        if self.draining:
            raise StatusError(Code.UNAVAILABLE, _DRAINING)

    async def receive(self, caller: Caller) -> bytes:
        """Read a unary call's request, unless too many bytes are already on their way in.

        Requests that are still arriving are in no queue of ours, and transports do not bound them.
        Their size is unknown until they are whole, so they are taken to be like the last few.
        """
        arriving = self._receiving * self._usual_size
        if self._receiving >= _ALWAYS_RECEIVED and arriving > self.settings.max_queue_bytes:
            if monotonic() < self._next_sample:
                raise StatusError(Code.RESOURCE_EXHAUSTED, _FLOODED)
            # With none read the estimate could never fall, and stalled callers would lock all out.
            self._next_sample = monotonic() + _SAMPLING_INTERVAL
        self._receiving += 1
        try:
            raw = await caller.read()
        finally:
            self._receiving -= 1
        if raw is None:  # the caller left, or the transport refused the message's size
            raise StatusError(caller.why_gone(), "the call carried no request")
        self._usual_size += (len(raw) - self._usual_size) / 16
        return raw

    @contextlib.contextmanager
    def waiting(self, *, idles: bool = True, drains: bool = True) -> Iterator[Wait]:
        """A block that awaits what only the caller can bring about, and so may never happen."""
        task = asyncio.current_task()
        assert task
        self._waits[task] = Wait(monotonic() if idles else math.inf, drains)
        try:
            yield self._waits[task]
        except asyncio.CancelledError:
            # Ours becomes a status. One from the transport, even at the same moment, goes on up.
            if task in self._interrupted and not task.uncancel():
                raise StatusError(Code.UNAVAILABLE, self._interrupted[task]) from None
            raise
        finally:
            del self._waits[task]
            self._interrupted.pop(task, None)

    async def end_idle_streams(self) -> None:
        """Runs for as long as the server does."""
        timeout = self.settings.idle_timeout
        while True:
            await asyncio.sleep(timeout / 10)
            cutoff = monotonic() - timeout
            for task, wait in self._waits.items():
                if wait.since < cutoff:
                    self._interrupt(task, _IDLE)

    async def drain(self) -> None:
        """Refuse new calls, hand streams back, and wait for the work in flight."""
        self.draining = True
        for task, wait in self._waits.items():
            if wait.drains:
                self._interrupt(task, _DRAINING)
        if self.in_flight:
            await self.drained.wait()

    def _interrupt(self, task: "asyncio.Task[Any]", reason: str) -> None:
        if task not in self._interrupted:
            self._interrupted[task] = reason
            task.cancel()


class Admission:
    """One call is its `with` block. Any error leaves it as a StatusError, for the listener to send.

    It is not a generator, which would cost as much as a short prompt does.
    """

    __slots__ = ("_caller", "_gate", "_method", "_started")

    def __init__(self, gate: Gate, method: str, caller: Caller) -> None:
        self._gate, self._method, self._caller = gate, method, caller

    def __enter__(self) -> None:
        gate, self._started = self._gate, monotonic()
        gate.in_flight += 1
        try:
            if gate.token:
                _authenticate(self._caller, gate.token)
            gate.refuse_if_draining()
        except StatusError as error:
            self.__exit__(StatusError, error, None)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        gate, code = self._gate, Code.OK
        if isinstance(error, Exception):
            code, message = status_of(error).args
        elif error:
            code = self._caller.why_gone()
        gate.metrics.methods[self._method].record(code, monotonic() - self._started)
        gate.in_flight -= 1
        if gate.draining and not gate.in_flight:
            gate.drained.set()
        if isinstance(error, Exception):
            # A new one, and under no name: a traceback that held it would keep the request alive.
            raise StatusError(code, message) from None


def _authenticate(caller: Caller, token: bytes) -> None:
    for value in caller.authorizations():
        scheme, _, offered = value.partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(offered.encode(), token):
            return
    raise StatusError(
        Code.UNAUTHENTICATED, "send the server's token as `authorization: Bearer ...`"
    )
