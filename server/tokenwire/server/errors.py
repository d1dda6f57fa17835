"""The server's errors, and the one place where any exception becomes a status for the caller."""

import logging
import traceback
from enum import IntEnum

from tokenwire.engine import InputError, TokenwireError, UnsupportedError

_log = logging.getLogger(__name__)

# The most bytes in an error's message. The message travels percent-encoded in a header, and clients
# refuse more than 8 KiB of headers.
_LONGEST_MESSAGE = 2000


class StartError(TokenwireError):
    """The server cannot start, reload or reopen a port. The message is one line for an operator."""


class Code(IntEnum):
    """The status with which a call ends. The numbers are gRPC's, which other protocols map."""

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


# This is Connect's mapping, and vLLM's own statuses agree with it.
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
    """An error to send to the caller: a status code, and a message of limited size."""

    def __init__(self, code: Code, message: str, field: str | None = None) -> None:
        """`field` names the part of the request at fault, for protocols with a place for it."""
        self.code, self.field, self.http_status = code, field, _HTTP_STATUSES[code]
        self.message = message.encode(errors="replace")[:_LONGEST_MESSAGE].decode(errors="ignore")
        super().__init__(code, self.message)


class HttpError(StatusError):
    """An error for which HTTP has a more exact status than its code's."""

    def __init__(self, code: Code, message: str, status: int = 400) -> None:
        super().__init__(code, message)
        self.http_status = status


def refusal(field: str, problem: str) -> StatusError:
    """Return an INVALID_ARGUMENT error about one field, such as "n must be at least 1"."""
    return StatusError(Code.INVALID_ARGUMENT, f"{field} {problem}", field)


def over_limit(what: str, limit: float, flag: str, remedy: str) -> StatusError:
    """Return the error for a request that exceeds a limit, so that no retry can help.

    The message reads like "stop_ids has 5,000 entries, over --max-stop-ids (4,096): use fewer".
    """
    return StatusError(Code.INVALID_ARGUMENT, f"{what}, over {flag} ({limit:,}): {remedy}")


def check_response_size(size: int, limit: int) -> None:
    """Refuse a response of `size` bytes if it exceeds `limit`, which is `--max-reply-bytes`."""
    if size > limit:
        what = f"the response needs at least {size:,} bytes"
        remedy = "send less at a time, or ask for less padding, overflow or fields"
        raise over_limit(what, limit, "--max-reply-bytes", remedy)


def status_of(error: Exception) -> StatusError:
    """Return the status for any exception. An unexpected one is logged, and becomes INTERNAL."""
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
