"""One HTTP request and its response, in ASGI's terms."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from time import monotonic
from typing import Any

from tokenwire.server.core.gate import reason_for_leaving
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.listeners.http.intake import Intake

Event = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
Headers = Iterable[tuple[bytes, bytes]]


class Exchange:
    """The part of a `Caller` that every protocol here shares."""

    __slots__ = ("_deadline", "_held", "_receive", "_scope", "_send", "has_more", "head", "intake")

    def __init__(
        self, scope: Event, head: dict[bytes, bytes], receive: Receive, send: Send, intake: Intake
    ) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        # The last value of each header.
        self.head = head
        self.intake, self._held = intake, 0
        self.has_more = True
        self._deadline: float | None = None

    def headers(self, name: str) -> list[str]:
        wanted = name.encode()
        if wanted not in self.head:
            return []
        return [value.decode("latin-1") for key, value in self._scope["headers"] if key == wanted]

    def why_gone(self) -> Code:
        return reason_for_leaving(self._deadline and self._deadline - monotonic())

    async def within(self, seconds: float, call: Awaitable[Any]) -> Any:
        self._deadline = monotonic() + seconds
        try:
            async with asyncio.timeout(seconds):
                return await call
        except TimeoutError:
            raise StatusError(Code.DEADLINE_EXCEEDED, "the call's deadline has passed") from None

    def take(self, event: Event) -> bytes:
        """The bytes of the body that an event brings."""
        if event["type"] != "http.request":
            raise self.gone()
        self.has_more = event.get("more_body", False)
        chunk: bytes = event.get("body", b"")
        return chunk

    def hold(self, size: int) -> None:
        """Keep that much of a request while waiting for more. A `read` must end with `hold(0)`."""
        self.intake.grow(self._held, size)
        self._held = size

    def gone(self) -> StatusError:
        return StatusError(self.why_gone(), "the caller has gone")

    async def respond(self, status: int, headers: Headers = (), body: bytes = b"") -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await self._send({"type": "http.response.body", "body": body})
