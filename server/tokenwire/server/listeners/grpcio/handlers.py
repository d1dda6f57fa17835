"""Passing grpcio's calls to the service's methods.

The handlers have no serializers, so they take and return bytes. They use no interceptor, because
one would cost more than a short call's own work.
"""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import grpc

from tokenwire.server.core.gate import Gate, StreamMethod, UnaryMethod, reason_for_leaving
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.listeners.grpcio.arrivals import Arrivals
from tokenwire.server.listeners.grpcio.unread import cut_off_if_unread
from tokenwire.server.rpc.service import Service
from tokenwire.server.rpc.wire import SERVICE
from tokenwire.server.settings import Settings

Context = grpc.aio.ServicerContext[Any, Any]


class Handlers(grpc.GenericRpcHandler):
    """The grpcio handler for each method, looked up by path.

    This is a generic handler, because with registered methods grpc.aio checks one task for each of
    them on every call.
    """

    def __init__(self, service: Service, gate: Gate) -> None:
        limited = partial(_LimitedCaller, Arrivals(gate.queue_bytes.arriving))
        self._by_path: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
        for path, unary in service.unary.items():
            # Health checks are not limited, since they must be answered even by a flooded server.
            caller_of = limited if path.startswith(f"/{SERVICE}/") else _Caller
            handler = _handler(unary, caller_of, gate.settings)
            # A client-streaming method is the same on the wire as a unary one, and it lets us
            # decide whether to read the request.
            self._by_path[path] = grpc.stream_unary_rpc_method_handler(handler)
        for path, stream in service.streams.items():
            handler = _handler(stream, _Caller, gate.settings)
            self._by_path[path] = grpc.stream_stream_rpc_method_handler(handler)

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        """Return the handler for a call's method, or None if there is no such method."""
        return self._by_path.get(details.method)


def _handler(
    method: UnaryMethod | StreamMethod,
    caller_of: "Callable[[Context], _Caller]",
    settings: Settings,
) -> Callable[[object, Context], Any]:
    """Return a grpcio handler that runs a method, and sends its StatusError as the status."""

    async def handle(_: object, context: Context) -> Any:
        caller = caller_of(context)
        try:
            return await method(caller)
        except StatusError as error:
            status = error.code, error.message
        finally:
            if caller.holds_responses:
                cut_off_if_unread(context, settings)
        return await _abort(context, *status)

    return handle


async def _abort(context: Context, code: Code, message: str) -> Any:
    """End a call with an error status.

    Call this outside any `except` block. gRPC keeps the exception that this raises, and that
    exception's context would keep the request in memory.
    """
    try:
        await context.abort(grpc.StatusCode[code.name], message)
    except grpc.aio.InternalError:
        # The caller left before its status did. gRPC would log that as our failure.
        raise asyncio.CancelledError from None


class _Caller:
    """The `Caller` of one grpcio call."""

    __slots__ = ("_context", "_has_written", "holds_responses")

    def __init__(self, context: Context) -> None:
        self._context = context
        self._has_written = self.holds_responses = False

    def headers(self, name: str) -> Iterator[str]:
        metadata = self._context.invocation_metadata() or ()
        return (str(value) for key, value in metadata if key == name)

    async def read(self) -> bytes | None:
        try:
            raw: object = await self._context.read()
            if isinstance(raw, bytes):
                return raw
            # A cancelled call first reads as half-closed, and a later event cancels this task. That
            # event usually comes in the loop's next turn, and otherwise before a second read
            # returns. We wait for the turn first, because grpc.aio leaks a read, a response or a
            # status that is interrupted.
            await asyncio.sleep(0)
            await self._context.read()
        except grpc.aio.BaseError:
            raise self._gone() from None
        return None

    async def write(self, response: bytes) -> None:
        try:
            if not self._has_written:
                # The headers are sent by themselves. If they went with a write that then timed out,
                # they would be sent again with the status, which gRPC refuses.
                self._has_written = True
                await self._context.send_initial_metadata(())
            await self._context.write(response)
        except grpc.aio.BaseError:  # The caller left during the write.
            raise self._gone() from None

    def why_gone(self) -> Code:
        return reason_for_leaving(self._context.time_remaining())

    def when_sent(self, callback: Callable[[], None]) -> None:
        self.holds_responses = True
        # A call is done when its status has been sent, and that goes after its last response.
        self._context.add_done_callback(lambda _: callback())  # type: ignore[arg-type]

    def _gone(self) -> StatusError:
        return StatusError(self.why_gone(), "the caller has gone")


class _LimitedCaller(_Caller):
    """A unary caller whose request is read only if there is room for it."""

    __slots__ = ("_arrivals",)

    def __init__(self, arrivals: Arrivals, context: Context) -> None:
        super().__init__(context)
        self._arrivals = arrivals

    async def read(self) -> bytes | None:
        return await self._arrivals.receive(super().read)
