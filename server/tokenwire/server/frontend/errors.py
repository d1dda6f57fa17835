"""The failures that the front end's callers tell apart."""

from tokenwire.server.errors import Code, HttpError, StatusError
from tokenwire.server.telemetry.metrics import UpstreamFailure


class PromptTooLongError(StatusError):
    """Agents know this error by its words or by its code, and shorten their history."""


def prompt_too_long(detail: str) -> PromptTooLongError:
    return PromptTooLongError(Code.INVALID_ARGUMENT, f"prompt is too long: {detail}")


class UpstreamError(HttpError):
    """The upstream failed. The message never has the upstream's address."""

    cause: UpstreamFailure


def upstream_failure(cause: UpstreamFailure, what: str, status: int = 502) -> UpstreamError:
    code = Code.RESOURCE_EXHAUSTED if status == 429 else Code.UNAVAILABLE
    error = UpstreamError(code, f"the upstream {what}", status)
    error.cause = cause
    return error
