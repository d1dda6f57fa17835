"""grpcio's calls, taken to the service.

Handlers have no serializers, so they take and give bytes. They are not behind an interceptor,
which would cost more than a short call's own work.
"""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from tokenwire.server.core.gate import Stream, Unary, reason_for_leaving
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.rpc.service import Service

Context = grpc.aio.ServicerContext[Any, Any]


class Handlers(grpc.GenericRpcHandler):
    """No method is registered: grpc.aio would look at a task for each one, on every call to any."""

    def __init__(self, service: Service) -> None:
        self._by_path = {path: _unary(method) for path, method in service.unary.items()}
        self._by_path |= {path: _stream(method) for path, method in service.streams.items()}

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        return self._by_path.get(details.method)


def _unary(method: Unary) -> "grpc.RpcMethodHandler[Any, Any]":
    # Client-streaming is the same on the wire, and leaves it to the gate whether to read.
    return grpc.stream_unary_rpc_method_handler(_handler(method))


def _stream(method: Stream) -> "grpc.RpcMethodHandler[Any, Any]":
    return grpc.stream_stream_rpc_method_handler(_handler(method))


def _handler(method: Unary | Stream) -> Callable[[object, Context], Any]:
    async def handle(_: object, context: Context) -> Any:
        try:
            return await method(_Caller(context))
        except StatusError as error:
            status = error.args
        return await _abort(context, *status)

    return handle


async def _abort(context: Context, code: Code, message: str) -> Any:
    """Call it outside of any `except`: gRPC keeps what this raises, and would keep the request."""
    try:
        await context.abort(grpc.StatusCode[code.name], message)
    except grpc.aio.InternalError:
        # The caller left before its status did. gRPC would log that as our failure.
        raise asyncio.CancelledError from None


class _Caller:
    __slots__ = ("_context", "_has_written")

    def __init__(self, context: Context) -> None:
        self._context = context
        self._has_written = False

    def headers(self, name: str) -> Iterator[str]:
        metadata = self._context.invocation_metadata() or ()
        return (str(value) for key, value in metadata if key == name)

    async def read(self) -> bytes | None:
        try:
            raw: object = await self._context.read()
            if isinstance(raw, bytes):
                return raw
            # A cancellation reads as a half-close, and cancels this task only by a later event.
            # Most come in the loop's next turn, and a second read is answered after the rest.
            # The turn goes first: grpc.aio never frees a read, reply or status that is cut off.
            await asyncio.sleep(0)
            await self._context.read()
        except grpc.aio.BaseError:
            raise self._gone() from None
        return None

    async def write(self, reply: bytes) -> None:
        try:
            if not self._has_written:
                # Left to go with a write that then times out, the headers would be sent again with
                # the status, which gRPC refuses.
                self._has_written = True
                await self._context.send_initial_metadata(())
            await self._context.write(reply)
        except grpc.aio.BaseError:  # it raced the caller's leaving
            raise self._gone() from None

    def why_gone(self) -> Code:
        return reason_for_leaving(self._context.time_remaining())

    def _gone(self) -> StatusError:
        return StatusError(self.why_gone(), "the caller has gone")
