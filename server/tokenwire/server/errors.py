"""The server's errors, and the one place where any error becomes a status."""

import logging
import traceback
from enum import IntEnum

from tokenwire.engine import InputError, TokenwireError, UnsupportedError

_log = logging.getLogger(__name__)

# A status travels percent-encoded in a header, and clients refuse more than 8 KiB of those.
_LONGEST_MESSAGE = 2000


class StartError(TokenwireError):
    """The server cannot start, reload or reopen a port. The message is one line for an operator."""


class Code(IntEnum):
    """How a call can end. These are gRPC's numbers, and other protocols map them to theirs."""

    OK = 0
    CANCELLED = 1
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    UNAUTHENTICATED = 16


# As Connect maps them. vLLM's own statuses agree.
_HTTP_STATUSES = {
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


class StatusError(Exception):
    """An error as the caller is to see it."""

    def __init__(self, code: Code, message: str, field: str | None = None) -> None:
        """`field` is the part of the request that is at fault, for protocols that name it apart."""
        self.code, self.field, self.http_status = code, field, _HTTP_STATUSES[code]
        self.message = message.encode(errors="replace")[:_LONGEST_MESSAGE].decode(errors="ignore")
        super().__init__(code, self.message)

    @property
    def trailers(self) -> tuple[tuple[str, str], ...]:
        """The gRPC trailing metadata that tells an overloaded server from an oversized request.

        Both are RESOURCE_EXHAUSTED. The mark is on the first, since gRPC sends the second itself.
        """
        is_overloaded = self.code is Code.RESOURCE_EXHAUSTED and self.http_status != 413
        return (("tokenwire-overloaded", "1"),) if is_overloaded else ()


class HttpError(StatusError):
    """An error for which HTTP has a more exact status than its code's."""

    def __init__(self, code: Code, message: str, status: int = 400) -> None:
        super().__init__(code, message)
        self.http_status = status


def refusal(field: str, problem: str) -> StatusError:
    return StatusError(Code.INVALID_ARGUMENT, f"{field} {problem}", field)


def over_limit(what: str, limit: float, flag: str, remedy: str) -> StatusError:
    """The refusal of a request that can never fit."""
    return StatusError(Code.INVALID_ARGUMENT, f"{what}, over {flag} ({limit:,}): {remedy}")


def check_response_size(size: int, limit: int) -> None:
    if size > limit:
        what = f"the response needs at least {size:,} bytes"
        remedy = "send less at a time, or ask for less padding, overflow or fields"
        raise over_limit(what, limit, "--max-reply-bytes", remedy)


def status_of(error: Exception) -> StatusError:
    match error:
        case StatusError():
            return error
        case InputError():
            return StatusError(Code.INVALID_ARGUMENT, str(error))
        case UnsupportedError():
            return StatusError(Code.FAILED_PRECONDITION, str(error))
        case MemoryError():
            return StatusError(Code.RESOURCE_EXHAUSTED, "the server is out of memory")
    # The error's own message is left out, since it may quote the caller's text.
    frames = "".join(traceback.format_tb(error.__traceback__))
    _log.error("a call met a bug", extra={"error": type(error).__name__, "traceback": frames})
    return StatusError(Code.INTERNAL, "the server failed: its log has the cause")
