"""The front end's errors that callers need to tell apart from others."""

from tokenwire.server.errors import Code, HttpError, StatusError
from tokenwire.server.telemetry.metrics import UpstreamFailure


class PromptTooLongError(StatusError):
    """The prompt does not fit the model's context.

    Agents recognize this error by its wording or by its code, and then shorten their history.
    """


def prompt_too_long(detail: str) -> PromptTooLongError:
    """Return the error for a prompt that is too long, in the wording that agents look for."""
    return PromptTooLongError(Code.INVALID_ARGUMENT, f"prompt is too long: {detail}")


class UpstreamError(HttpError):
    """The upstream failed. The message never has the upstream's address."""

    cause: UpstreamFailure


def upstream_failure(cause: UpstreamFailure, what: str, status: int = 502) -> UpstreamError:
    """Return an error such as "the upstream is busy", where `what` is "is busy".

    The metrics count the error under `cause`.
    """
    code = Code.RESOURCE_EXHAUSTED if status == 429 else Code.UNAVAILABLE
    error = UpstreamError(code, f"the upstream {what}", status)
    error.cause = cause
    return error
