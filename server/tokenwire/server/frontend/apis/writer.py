"""What the writers of the three APIs share."""

from abc import ABC, abstractmethod

import msgspec

from tokenwire.server.errors import StatusError
from tokenwire.server.frontend.errors import PromptTooLongError
from tokenwire.server.frontend.replies import Block, Reply, ReplyListener
from tokenwire.server.frontend.requests import Json, Prepared

encode = msgspec.json.Encoder().encode

_OPENAI_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_OPENAI_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


class Writer(ReplyListener, ABC):
    """Writes one response: either `whole`, or as events from `start` to `end` or `fail`."""

    def __init__(self, request: Prepared) -> None:
        self.request = request
        # The events that have not been taken yet, in pieces.
        self.events: list[bytes] = []

    def take(self) -> bytes:
        events = b"".join(self.events)
        self.events.clear()
        return events

    def named_event(self, kind: str, /, **fields: object) -> None:
        """Write an event whose name is also the `type` of its data."""
        data = encode({"type": kind, **fields})
        self.events.append(b"event: %b\ndata: %b\n\n" % (kind.encode(), data))

    def keep_alive(self) -> None:
        """Write an event that means nothing."""
        self.events.append(b": keep-alive\n\n")

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def end(self, replies: list[Reply]) -> None: ...

    @abstractmethod
    def fail(self, error: StatusError) -> None: ...

    @abstractmethod
    def whole(self, replies: list[Reply]) -> bytes: ...

    @staticmethod
    def error_body(error: StatusError) -> Json:
        """Return the JSON of an error. This is OpenAI's."""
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

    def is_custom(self, call: Block) -> bool:
        """Whether a call is to a tool that takes free text, so that it is sent only once whole."""
        return call.name in self.request.custom_tools

    def custom_input(self, call: Block) -> str | None:
        """Return the text of a valid call to such a tool, which the model writes as `input`."""
        if not (self.is_custom(call) and call.is_valid_call):
            return None
        try:
            return msgspec.json.decode(call.text, type=_CustomArguments).input
        except msgspec.DecodeError:
            return None


class _CustomArguments(msgspec.Struct):
    input: str
