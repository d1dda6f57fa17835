"""One HTTP request and its response, as ASGI events."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from time import monotonic
from typing import Any

from tokenwire.server.core.gate import Gate, reason_for_leaving
from tokenwire.server.core.queue_bytes import SMALL_MESSAGE, Share
from tokenwire.server.errors import Code, HttpError, StatusError

Event = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
Headers = Iterable[tuple[bytes, bytes]]

# The host takes a body of any size at once, and does not say when the caller has read it. But it
# queues only about 2 MiB of small pieces for a connection. So a large body goes in pieces, and
# what the caller has not read stays here, where it is counted.
LARGE_BODY, _PIECE = 2**20, 2**16


class HttpExchange:
    """The part of a `Caller` that all protocols on the HTTP port share."""

    __slots__ = (
        "_arriving",
        "_deadline",
        "_gate",
        "_receive",
        "_send",
        "_when_sent",
        "has_more",
        "has_written",
        "head",
        "is_streaming",
        "scope",
    )

    def __init__(
        self, scope: Event, head: dict[bytes, bytes], receive: Receive, send: Send, gate: Gate
    ) -> None:
        self.scope, self._receive, self._send, self._gate = scope, receive, send, gate
        # The last value of each header.
        self.head = head
        # Whether more of the request's body may still arrive.
        self.has_more = True
        # Whether the response has begun as a stream, such as one of server-sent events.
        self.is_streaming = False
        # Whether any of the stream has been sent since `Hangups` last checked.
        self.has_written = False
        self._deadline: float | None = None
        self._arriving: Share | None = None
        self._when_sent: Callable[[], None] | None = None

    def headers(self, name: str) -> list[str]:
        """Return the values of a request header, whose name must be given in lower case."""
        wanted = name.encode()
        if wanted not in self.head:
            return []
        return [value.decode("latin-1") for key, value in self.scope["headers"] if key == wanted]

    def why_gone(self) -> Code:
        """Return why a caller that has left did so: CANCELLED or DEADLINE_EXCEEDED."""
        return reason_for_leaving(self._deadline and self._deadline - monotonic())

    def when_sent(self, callback: Callable[[], None]) -> None:
        """Have `close` run `callback`."""
        self._when_sent = callback

    def close(self) -> None:
        """End the exchange, once its response has gone to the host or its caller has left."""
        if self._when_sent:
            self._when_sent()

    async def within(self, seconds: float, call: Awaitable[Any]) -> Any:
        """Await a call, and raise DEADLINE_EXCEEDED if it takes longer than `seconds`."""
        self._deadline = monotonic() + seconds
        try:
            async with asyncio.timeout(seconds):
                return await call
        except TimeoutError:
            raise StatusError(Code.DEADLINE_EXCEEDED, "the call's deadline has passed") from None

    def take(self, event: Event) -> bytes:
        """Return the bytes of the body that an event brings, or raise if the caller has left."""
        if event["type"] != "http.request":
            raise self.gone()
        self.has_more = event.get("more_body", False)
        chunk: bytes = event.get("body", b"")
        return chunk

    def check_size(self, size: int) -> None:
        """Refuse a request that has, or says that it will have, too many bytes."""
        if size > (largest := self._gate.settings.max_request_bytes):
            what = f"the request is larger than --max-request-bytes ({largest:,})"
            raise HttpError(Code.RESOURCE_EXHAUSTED, f"{what}: send less at a time", 413)

    def hold(self, size: int) -> None:
        """Count `size` bytes of an unfinished request as arriving, in place of the last count.

        A `read` must end with `hold(0)`.
        """
        if self._arriving:
            self._arriving.clear()
        if size > SMALL_MESSAGE:
            self._arriving = self._arriving or Share(self._gate.queue_bytes.arriving)
            self._arriving.add(size)

    def gone(self) -> StatusError:
        """Return the error for a call whose caller has left."""
        return StatusError(self.why_gone(), "the caller has gone")

    async def respond(self, status: int, headers: Headers = (), body: bytes = b"") -> None:
        """Send a whole response. A large body is sent no faster than the caller reads it."""
        start = {"type": "http.response.start", "status": status, "headers": headers}
        if len(body) <= LARGE_BODY:
            await self._send(start)
            await self._send({"type": "http.response.body", "body": body})
        else:
            length = b"content-length", b"%d" % len(body)
            await self._send(start | {"headers": [*headers, length]})
            await self._send_in_pieces(body)
            await self._send({"type": "http.response.body", "body": b""})

    async def _send_in_pieces(self, data: bytes) -> None:
        """Send a part of the response's body, no faster than the caller reads it."""
        for start in range(0, len(data), _PIECE):
            piece = data[start : start + _PIECE]
            await self._send({"type": "http.response.body", "body": piece, "more_body": True})
