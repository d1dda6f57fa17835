"""The base class for the three APIs' response writers."""

from abc import ABC, abstractmethod

import msgspec

from tokenwire.server.errors import StatusError
from tokenwire.server.frontend.errors import PromptTooLongError
from tokenwire.server.frontend.replies import Reply, ReplyBlock, ReplyListener
from tokenwire.server.frontend.requests import Json, PreparedRequest

encode = msgspec.json.Encoder().encode

_OPENAI_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_OPENAI_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


class ApiWriter(ReplyListener, ABC):
    """Writes one response, either as a `whole` body or as a stream of events.

    A stream runs from `start`, through the listener's methods, to `end` or `fail`. Those methods
    only queue events, which the caller of `take` then sends.
    """

    def __init__(self, request: PreparedRequest) -> None:
        self.request = request
        # The events that have not been taken yet, in pieces.
        self.events: list[bytes] = []

    def take(self) -> bytes:
        """Return the queued events, and empty the queue."""
        events = b"".join(self.events)
        self.events.clear()
        return events

    def named_event(self, kind: str, /, **fields: object) -> None:
        """Write an event whose name is also the `type` of its data."""
        data = encode({"type": kind, **fields})
        self.events.append(b"event: %b\ndata: %b\n\n" % (kind.encode(), data))

    def keep_alive(self) -> None:
        """Write an event that only keeps a quiet connection open."""
        self.events.append(b": keep-alive\n\n")

    @abstractmethod
    def start(self) -> None:
        """Write the events that begin a stream."""

    @abstractmethod
    def end(self, replies: list[Reply]) -> None:
        """Write the events that end a successful stream, such as its usage."""

    @abstractmethod
    def fail(self, error: StatusError) -> None:
        """Write the events that end a stream with an error."""

    @abstractmethod
    def whole(self, replies: list[Reply]) -> bytes:
        """Return the JSON body of a response that is not streamed."""

    @staticmethod
    def error_body(error: StatusError) -> Json:
        """Return the JSON of an error in the API's format, which by default is OpenAI's."""
        status = error.http_status
        usual = "server_error" if status >= 500 else "invalid_request_error"
        is_too_long = isinstance(error, PromptTooLongError)
        described = {
            "message": error.message,
            "type": _OPENAI_TYPES.get(status, usual),
            "param": error.field,
            "code": "context_length_exceeded" if is_too_long else _OPENAI_CODES.get(status),
        }
        return {"error": described}

    def is_custom(self, call: ReplyBlock) -> bool:
        """Return whether a call's tool takes free text. Such a call is sent only once complete."""
        return call.name in self.request.custom_tools

    def custom_input(self, call: ReplyBlock) -> str | None:
        """Return the free text of a valid call to a custom tool, or None for any other call.

        The model writes that text as the argument `input`.
        """
        if not (self.is_custom(call) and call.is_valid_call):
            return None
        try:
            return msgspec.json.decode(call.text, type=_CustomArguments).input
        except msgspec.DecodeError:
            return None


class _CustomArguments(msgspec.Struct):
    input: str
