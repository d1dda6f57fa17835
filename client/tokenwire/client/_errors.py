"""The errors a client raises: one class for each status that the protocol gives a meaning."""

from grpc import StatusCode


class ClientError(Exception):
    """The base of every error the client raises. `code` is the gRPC status."""

    code: StatusCode = StatusCode.UNKNOWN


class InvalidArgumentError(ClientError):
    """The request is wrong, or can never fit a limit. Sending it again will not help."""

    code = StatusCode.INVALID_ARGUMENT


class NotFoundError(ClientError):
    """The server has no tokenizer of that name."""

    code = StatusCode.NOT_FOUND


class FailedPreconditionError(ClientError):
    """The tokenizer cannot do this, or the client or stream is not open."""

    code = StatusCode.FAILED_PRECONDITION


class ResourceExhaustedError(ClientError):
    """The server is busy, or the message is larger than it accepts."""

    code = StatusCode.RESOURCE_EXHAUSTED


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
    error = _CLASSES.get(code, ClientError)(message or code.name)
    error.code = code
    return error
