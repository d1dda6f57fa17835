"""Serving Connect's unary protocol, in which an RPC is a POST of JSON or protobuf."""

from tokenwire.server.errors import Code, HttpError, StatusError
from tokenwire.server.listeners.http.exchange import Headers
from tokenwire.server.listeners.http.hangups import Hangups
from tokenwire.server.listeners.http.plain import JSON, PlainCaller
from tokenwire.server.rpc.service import Service

_PROTO = ((b"content-type", b"application/proto"),)
_ALLOWED = (b"allow", b"POST"), (b"accept-post", b"application/json, application/proto")


async def serve_connect(
    service: Service, verb: str, path: str, caller: PlainCaller, hangups: Hangups
) -> None:
    """Answer one Connect request. An error is sent as JSON with a `code` and a `message`."""
    try:
        with hangups.watching(caller):
            headers, response = await _answer(service, verb, path, caller)
    except StatusError as error:
        status = error.http_status
        code = "canceled" if error.code is Code.CANCELLED else error.code.name.lower()
        body = {"code": code, "message": error.message}
        await caller.fail(status, body, _ALLOWED if status in (405, 415) else ())
    else:
        await caller.respond(200, headers, response)


async def _answer(
    service: Service, verb: str, path: str, caller: PlainCaller
) -> tuple[Headers, bytes]:
    """Run the method at `path`, and return the response's headers and body."""
    if path not in service.in_json:
        problem = "streams need gRPC" if path in service.streams else "there is no such method"
        raise HttpError(Code.UNIMPLEMENTED, problem, 501 if path in service.streams else 404)
    if verb != "POST":
        raise HttpError(Code.UNIMPLEMENTED, "a call is a POST", 405)
    headers: Headers
    match caller.head.get(b"content-type", b"").partition(b";")[0].strip().lower():
        case b"application/json":
            headers, method = JSON, service.in_json[path]
        case b"application/proto":
            headers, method = _PROTO, service.unary[path]
        case _:
            message = "content-type must be application/json or application/proto"
            raise HttpError(Code.UNIMPLEMENTED, message, 415)
    if (timeout := caller.head.get(b"connect-timeout-ms")) is None:
        return headers, await method(caller)
    if not (timeout.isdigit() and len(timeout) <= 10):
        raise StatusError(Code.INVALID_ARGUMENT, "connect-timeout-ms must be up to ten digits")
    return headers, await caller.within(int(timeout) / 1000, method(caller))
