"""The errors that a client raises, with one class for each status that the protocol defines."""

from grpc import StatusCode


class ClientError(Exception):
    """The base class of every error that a client raises. `code` is the gRPC status."""

    code: StatusCode = StatusCode.UNKNOWN


class InvalidArgumentError(ClientError):
    """The request is wrong, or can never fit a limit. Sending it again will not help."""

    code = StatusCode.INVALID_ARGUMENT


class NotFoundError(ClientError):
    """The server has no tokenizer of that name."""

    code = StatusCode.NOT_FOUND


class FailedPreconditionError(ClientError):
    """The call cannot work in the current state.

    The tokenizer lacks something that the call needs, such as a chat template, or it does not have
    the pinned fingerprint, or the client or the stream is not open.
    """

    code = StatusCode.FAILED_PRECONDITION


class ResourceExhaustedError(ClientError):
    """The server is busy, or the message is larger than it accepts.

    `request_bytes` is the size of a unary call's request, and 0 for a stream. If that is over
    `TokenizerInfo.max_request_bytes`, then sending the request again cannot help.
    """

    code = StatusCode.RESOURCE_EXHAUSTED
    request_bytes: int = 0


class UnavailableError(ClientError):
    """No replica answered within `retry_for` seconds."""

    code = StatusCode.UNAVAILABLE


class DeadlineExceededError(ClientError):
    """The call ran past its `timeout`."""

    code = StatusCode.DEADLINE_EXCEEDED


class UnauthenticatedError(ClientError):
    """The bearer token is missing or wrong."""

    code = StatusCode.UNAUTHENTICATED


_CLASSES = {kind.code: kind for kind in ClientError.__subclasses__()}


def error_of(code: StatusCode, message: str | None) -> ClientError:
    """Return an error of the class for this status, or a plain `ClientError` if it has none."""
    error = _CLASSES.get(code, ClientError)(message or code.name)
    error.code = code
    return error
