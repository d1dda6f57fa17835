"""Serving gRPC over ASGI, as gRPC's PROTOCOL-HTTP2.md defines it.

Each message has a prefix of five bytes, the deadline is a header, and the status is in trailers.
"""

import asyncio
import re
import struct
from collections.abc import Awaitable
from urllib.parse import quote

from tokenwire.server.core.gate import Gate
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.listeners.http.exchange import LARGE_BODY, Event, HttpExchange, Receive, Send
from tokenwire.server.listeners.http.inflation import ENCODINGS, Inflater
from tokenwire.server.rpc.service import Service

CONTENT_TYPES = b"application/grpc", b"application/grpc+proto"

# A message's prefix: whether the message is compressed, and its size.
_PREFIX = struct.Struct(">?I")
_HEADERS = (b"content-type", b"application/grpc"), (b"grpc-accept-encoding", ENCODINGS)
_START = {"type": "http.response.start", "status": 200, "headers": _HEADERS, "trailers": True}
_NO_MORE = {"type": "http.response.body"}
_OK = ((b"grpc-status", b"0"),)
_TIMEOUT = re.compile(rb"(\d{1,8})([HMSmun])")
_SECONDS = {b"H": 3600, b"M": 60, b"S": 1, b"m": 1e-3, b"u": 1e-6, b"n": 1e-9}
_UNESCAPED = bytes(range(0x20, 0x7F)).replace(b"%", b"")


async def serve_grpc(service: Service, path: str, caller: "GrpcCaller") -> None:
    """Run the method at `path` for a caller, and end the call with the method's status."""
    try:
        if not (method := service.unary.get(path) or service.streams.get(path)):
            raise StatusError(Code.UNIMPLEMENTED, "there is no such method")
        response = await caller.in_time(method(caller))
    except StatusError as error:
        message = quote(error.message.strip(), _UNESCAPED).encode()
        status = (b"grpc-status", b"%d" % error.code), (b"grpc-message", message)
        await caller.finish(status)
    else:
        await caller.finish(_OK, response)


class GrpcCaller(HttpExchange):
    """The `Caller` of one gRPC call on the HTTP port."""

    __slots__ = ("_buffer", "_has_started", "_sending")

    def __init__(
        self, scope: Event, head: dict[bytes, bytes], receive: Receive, send: Send, gate: Gate
    ) -> None:
        super().__init__(scope, head, receive, send, gate)
        self._buffer = bytearray()
        self._has_started = False
        # The task that sends the latest large message.
        self._sending: asyncio.Task[None] | None = None

    def in_time(self, call: Awaitable[bytes | None]) -> Awaitable[bytes | None]:
        """Limit a call to the caller's `grpc-timeout`. A malformed one is ignored, as in grpcio."""
        if (header := self.head.get(b"grpc-timeout")) and (timeout := _TIMEOUT.fullmatch(header)):
            return self.within(int(timeout[1]) * _SECONDS[timeout[2]], call)
        return call

    async def read(self) -> bytes | None:
        """Return the next message, decompressed, or None once the caller has half-closed."""
        buffer = self._buffer
        # A caller that never waits for its responses must not keep other calls from running.
        if buffer:
            await asyncio.sleep(0)
        elif self.has_more:
            chunk = self.take(await self._receive())
            # Nearly every message comes whole and alone.
            size = len(chunk) - _PREFIX.size
            if size >= 0 and _PREFIX.unpack_from(chunk) == (False, size):
                self.check_size(size)
                return chunk[_PREFIX.size :]
            buffer += chunk
        try:
            return await self._assemble()
        finally:
            self.hold(0)

    async def _assemble(self) -> bytes | None:
        """Return the next message from the buffer, receiving more until the message is whole."""
        buffer = self._buffer
        await self._fill(_PREFIX.size)
        if not buffer:
            return None
        is_compressed, size = _PREFIX.unpack_from(buffer)
        self.check_size(size)
        await self._fill(end := _PREFIX.size + size)
        message = bytes(memoryview(buffer)[_PREFIX.size : end])
        del buffer[:end]
        if not is_compressed:
            return message
        inflater = Inflater(self.head.get(b"grpc-encoding", b""), self)
        await inflater.feed(message)
        return inflater.result()

    async def _fill(self, size: int) -> None:
        """Receive until the buffer has `size` bytes, or the request ends between two messages."""
        while len(self._buffer) < size and self.has_more:
            self.hold(len(self._buffer))
            self._buffer += self.take(await self._receive())
        if 0 < len(self._buffer) < size:
            raise StatusError(Code.INTERNAL, "the last message is cut short")

    async def write(self, response: bytes) -> None:
        """Send one message of a stream, after the headers if it is the first."""
        try:
            if not self._has_started:
                self._has_started = True
                await self._send(_START)
            if len(response) <= LARGE_BODY:
                body = _PREFIX.pack(False, len(response)) + response
                await self._send({"type": "http.response.body", "body": body, "more_body": True})
            else:
                # A timeout may interrupt this write, but its status cannot follow half a message.
                self._sending = asyncio.create_task(self._send_large(response))
                await asyncio.shield(self._sending)
        except OSError:
            raise self.gone() from None

    async def finish(
        self, status: tuple[tuple[bytes, bytes], ...], response: bytes | None = None
    ) -> None:
        """End the call with `status`. `response` is a unary call's response."""
        if self._has_started:
            if self._sending:
                await self._sending
            await self._send(_NO_MORE)
        elif response is None:
            await self.respond(200, _HEADERS + status)
            return
        elif len(response) <= LARGE_BODY:
            await self._send(_START)
            body = _PREFIX.pack(False, len(response)) + response
            await self._send({"type": "http.response.body", "body": body})
        else:
            await self._send(_START)
            await self._send_large(response)
            await self._send(_NO_MORE)
        await self._send({"type": "http.response.trailers", "headers": status})

    def close(self) -> None:
        """End the exchange, and stop sending any large message."""
        if self._sending:
            self._sending.cancel()
        super().close()

    async def _send_large(self, message: bytes) -> None:
        await self._send_in_pieces(_PREFIX.pack(False, len(message)))
        await self._send_in_pieces(message)
