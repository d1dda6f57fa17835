"""A caller whose whole request is its body or, for GET, its query."""

import codecs
from urllib.parse import parse_qsl

import msgspec

from tokenwire.server.core.queue_bytes import SMALL_MESSAGE
from tokenwire.server.errors import Code, HttpError, StatusError
from tokenwire.server.listeners.http.exchange import Exchange, Headers
from tokenwire.server.listeners.http.inflation import Inflater

JSON = ((b"content-type", b"application/json"), (b"x-content-type-options", b"nosniff"))

# As Connect maps them. vLLM's own statuses agree.
_STATUSES = {
    Code.CANCELLED: 499,
    Code.INVALID_ARGUMENT: 400,
    Code.DEADLINE_EXCEEDED: 504,
    Code.NOT_FOUND: 404,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.FAILED_PRECONDITION: 400,
    Code.UNIMPLEMENTED: 501,
    Code.INTERNAL: 500,
    Code.UNAVAILABLE: 503,
    Code.UNAUTHENTICATED: 401,
}
_ADVICE: dict[int, Headers] = {
    401: [(b"www-authenticate", b"Bearer")],
    429: [(b"retry-after", b"1")],
}


def http_status(error: StatusError) -> int:
    return error.status if isinstance(error, HttpError) else _STATUSES[error.code]


class PlainCaller(Exchange):
    __slots__ = ()

    async def read(self) -> bytes:
        if self.scope["method"] != "POST":
            query = self.scope["query_string"].decode("latin-1")
            return msgspec.json.encode(dict(parse_qsl(query)))
        if (length := self.head.get(b"content-length", b"")).isdigit():
            self.check_size(int(length))
        try:
            # A file that is posted may start with one, and no protobuf message can.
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

    async def write(self, reply: bytes) -> None:
        await self.respond(200, JSON, reply)

    async def fail(self, status: int, body: object, headers: Headers = ()) -> None:
        headers = [*JSON, *_ADVICE.get(status, ()), *headers]
        await self.respond(status, headers, msgspec.json.encode(body))
