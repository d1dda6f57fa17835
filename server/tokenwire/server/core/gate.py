"""What surrounds every call: the token, the status, the metrics, the idle timeout and the drain.

This is a wrapper and not an interceptor, and streams share one timer, because either of those
would cost more than a short call's own work.
"""

import asyncio
import contextlib
import hmac
import math
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Any, TypeVar, cast

import grpc

from tokenwire.server.errors import Code, StatusError, check_reply_size, status_of
from tokenwire.server.settings import Settings
from tokenwire.server.telemetry.metrics import Metrics

T = TypeVar("T")
Context = grpc.aio.ServicerContext[Any, Any]

_DRAINING = "the server is shutting down: retry or resume on another"
_IDLE = "the stream was idle for longer than --idle-timeout: resume on a new one"
_FLOODED = "the server is busy, with --max-queue-bytes of requests arriving: try again later"
_ALWAYS_RECEIVED = 32  # at once, however large
_SAMPLING_INTERVAL = 0.25


@dataclass(slots=True)
class Wait:
    """A task's wait on its caller: since when, and whether a drain ends it."""

    since: float
    drains: bool


class Calls:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.limits = settings.limits
        self.draining = False
        self._metrics = metrics
        self._token = settings.token and settings.token.encode()
        self._in_flight = 0
        self._receiving = 0
        self._usual_size = 0.0
        self._next_sample = 0.0
        self._drained = asyncio.Event()
        self._waits: dict[asyncio.Task[Any], Wait] = {}
        self._interrupted: dict[asyncio.Task[Any], str] = {}

    def unary(
        self, method: str, answer: Callable[[bytes], Awaitable[bytes]]
    ) -> "grpc.RpcMethodHandler[Any, Any]":
        """Client-streaming is the same on the wire, and leaves it to us whether to read."""

        async def handle(_: object, context: Context) -> bytes:
            return await answer(await self._receive(context))

        return grpc.stream_unary_rpc_method_handler(self._wrap(method, handle))

    async def _receive(self, context: Context) -> bytes:
        """Read a unary call's request, unless too many bytes are already on their way in.

        Requests that are still arriving are in no queue of ours, and gRPC does not bound them.
        Their size is unknown until they are whole, so they are taken to be like the last few.
        """
        arriving = self._receiving * self._usual_size
        if self._receiving >= _ALWAYS_RECEIVED and arriving > self.limits.max_queue_bytes:
            if monotonic() < self._next_sample:
                raise StatusError(Code.RESOURCE_EXHAUSTED, _FLOODED)
            # With none read the estimate could never fall, and stalled callers would lock all out.
            self._next_sample = monotonic() + _SAMPLING_INTERVAL
        self._receiving += 1
        try:
            raw: object = await context.read()
        finally:
            self._receiving -= 1
        if not isinstance(raw, bytes):  # the caller left, or gRPC refused the message's size
            raise StatusError(_why_gone(context), "the call carried no request")
        self._usual_size += (len(raw) - self._usual_size) / 16
        return raw

    def stream(
        self, method: str, converse: "Callable[[Duplex], Awaitable[None]]"
    ) -> "grpc.RpcMethodHandler[Any, Any]":
        handler = self._wrap(method, lambda _, context: converse(Duplex(self, context)))
        return grpc.stream_stream_rpc_method_handler(handler)

    def _wrap(
        self, method: str, handle: Callable[[Any, Context], Awaitable[T]]
    ) -> Callable[[Any, Context], Awaitable[T]]:
        metrics = self._metrics.methods[method]

        async def handler(request: Any, context: Context) -> T:
            started, code = monotonic(), Code.OK
            self._in_flight += 1
            try:
                if self._token:
                    _authenticate(context, self._token)
                if self.draining:
                    raise StatusError(Code.UNAVAILABLE, _DRAINING)
                return await handle(request, context)
            except asyncio.CancelledError:
                code = _why_gone(context)
                raise
            except grpc.aio.BaseError:
                # A write fails like this when it races the caller's leaving.
                code, message = _why_gone(context), "the caller has gone"
            except Exception as error:
                status = status_of(error)
                code, message = status.code, status.message
                del status  # its traceback holds the request
            finally:
                metrics.record(code, monotonic() - started)
                self._in_flight -= 1
                if self.draining and not self._in_flight:
                    self._drained.set()
            try:
                return await context.abort(grpc.StatusCode[code.name], message)
            except grpc.aio.InternalError:
                # The caller left before its status did. gRPC would log that as our failure.
                raise asyncio.CancelledError from None

        return handler

    @contextlib.contextmanager
    def waiting(self, *, idles: bool = True, drains: bool = True) -> Iterator[Wait]:
        """A block that awaits what only the caller can bring about, and so may never happen."""
        task = asyncio.current_task()
        assert task
        self._waits[task] = Wait(monotonic() if idles else math.inf, drains)
        try:
            yield self._waits[task]
        except asyncio.CancelledError:
            # Ours becomes a status. One from gRPC, even at the same moment, goes on up.
            if task in self._interrupted and not task.uncancel():
                raise StatusError(Code.UNAVAILABLE, self._interrupted[task]) from None
            raise
        finally:
            del self._waits[task]
            self._interrupted.pop(task, None)

    async def end_idle_streams(self) -> None:
        """Runs for as long as the server does."""
        timeout = self.limits.idle_timeout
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
        if self._in_flight:
            await self._drained.wait()

    def _interrupt(self, task: "asyncio.Task[Any]", reason: str) -> None:
        if task not in self._interrupted:
            self._interrupted[task] = reason
            task.cancel()


class Duplex:
    """A bidirectional call's serialized messages."""

    def __init__(self, calls: Calls, context: Context) -> None:
        self._calls, self._context = calls, context
        self._has_written = False

    async def read(self, at_once: Callable[[bytes], bytes | None] | None = None) -> bytes | None:
        """The next request, or None once the caller has half-closed.

        Requests to which `at_once` has a reply are answered here instead. A token's work is so
        small that each call and coroutine round it would show.
        """
        calls, context = self._calls, self._context
        with calls.waiting() as wait:
            while not calls.draining:
                raw: Any = await context.read()
                if raw is grpc.aio.EOF:
                    return None
                if not (at_once and self._has_written) or (reply := at_once(raw)) is None:
                    return cast(bytes, raw)
                check_reply_size(len(reply), calls.limits.max_reply_bytes)
                wait.since, wait.drains = monotonic(), False
                await context.write(reply)
                wait.since, wait.drains = monotonic(), True
        raise StatusError(Code.UNAVAILABLE, _DRAINING)

    async def write(self, reply: bytes) -> None:
        """Waits while the caller is not reading, so a slow one queues nothing here."""
        check_reply_size(len(reply), self._calls.limits.max_reply_bytes)
        if not self._has_written:
            # Left to go with a write that then times out, the headers would be sent again with
            # the status, which gRPC refuses.
            self._has_written = True
            await self._context.send_initial_metadata(())
        with self._calls.waiting(drains=False):
            await self._context.write(reply)


def _authenticate(context: Context, token: bytes) -> None:
    for key, value in context.invocation_metadata() or ():
        if key == "authorization":
            scheme, _, offered = str(value).partition(" ")
            if scheme.lower() == "bearer" and hmac.compare_digest(offered.encode(), token):
                return
    raise StatusError(
        Code.UNAUTHENTICATED, "send the server's token as `authorization: Bearer ...`"
    )


def _why_gone(context: Context) -> Code:
    remaining = context.time_remaining()
    return Code.DEADLINE_EXCEEDED if remaining is not None and remaining <= 0 else Code.CANCELLED
