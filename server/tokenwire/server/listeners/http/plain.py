"""Reading and answering an ordinary HTTP request, as opposed to a gRPC call."""

import codecs
from collections.abc import Awaitable
from urllib.parse import parse_qsl

import msgspec

from tokenwire.server.core.queue_bytes import SMALL_MESSAGE
from tokenwire.server.listeners.http.exchange import LARGE_BODY, Headers, HttpExchange
from tokenwire.server.listeners.http.inflation import Inflater

JSON = ((b"content-type", b"application/json"), (b"x-content-type-options", b"nosniff"))
# The headers for server-sent events. The last one keeps nginx from buffering the events.
_EVENTS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
)

_ADVICE: dict[int, Headers] = {
    401: [(b"www-authenticate", b"Bearer")],
    429: [(b"retry-after", b"1")],
    # OpenAI's and Anthropic's SDKs would retry these, and so bring a deleted rollout back.
    409: [(b"x-should-retry", b"false")],
    507: [(b"x-should-retry", b"false")],
}


class PlainCaller(HttpExchange):
    """The `Caller` of one HTTP request, whose response may be whole or streamed."""

    __slots__ = ()

    async def read(self) -> bytes:
        """Return a POST's body. For other methods, return the query as JSON.

        For example, `?model=m` becomes `{"model":"m"}`.
        """
        if self.scope["method"] != "POST":
            query = self.scope["query_string"].decode("latin-1")
            return msgspec.json.encode(dict(parse_qsl(query)))
        if (length := self.head.get(b"content-length", b"")).isdigit():
            self.check_size(int(length))
        try:
            # A posted file may start with a byte order mark. No protobuf message can, so it is
            # always safe to remove.
            return (await self._body()).removeprefix(codecs.BOM_UTF8)
        finally:
            self.hold(0)

    async def _body(self) -> bytes:
        encoding = self.head.get(b"content-encoding")
        inflater = Inflater(encoding, self) if encoding and encoding != b"identity" else None
        chunks, size, checked = [], 0, 0
        while self.has_more:
            size += len(chunk := self.take(await self._receive()))
            if inflater:
                self.check_size(size)
                await inflater.feed(chunk)
                continue
            chunks.append(chunk)
            # The host gives a body 8 KiB at a time, and counting each of those would be expensive.
            if size - checked > SMALL_MESSAGE and self.has_more:
                self.check_size(checked := size)
                self.hold(size)
        self.check_size(size)
        return inflater.result() if inflater else b"".join(chunks)

    async def write(self, response: bytes) -> None:
        """Send a whole response of JSON, with status 200."""
        await self.respond(200, JSON, response)

    async def start_events(self) -> None:
        """Begin a response of server-sent events."""
        await self._start_stream(_EVENTS)

    async def start_json(self) -> None:
        """Begin a response of JSON that is too large to build at once."""
        await self._start_stream(JSON)

    async def _start_stream(self, headers: Headers) -> None:
        self.is_streaming = True
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})

    def write_stream(self, data: bytes) -> Awaitable[None]:
        """Send more of the response that has begun. This waits while the caller is not reading."""
        self.has_written = True
        if len(data) > LARGE_BODY:
            return self._send_in_pieces(data)
        return self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def end_stream(self, data: bytes) -> None:
        """Send the last part of a streamed response, and end the response."""
        await self.write_stream(data)
        await self._send({"type": "http.response.body", "body": b""})

    async def fail(self, status: int, body: object, headers: Headers = ()) -> None:
        """Send an error as JSON, with the headers that tell a client whether and how to retry."""
        headers = [*JSON, *_ADVICE.get(status, ()), *headers]
        await self.respond(status, headers, msgspec.json.encode(body))
