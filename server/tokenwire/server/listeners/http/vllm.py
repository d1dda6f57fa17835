"""vLLM's routes over HTTP, with its error bodies."""

from tokenwire.server.errors import Code, HttpError, StatusError
from tokenwire.server.listeners.http.exchange import Headers
from tokenwire.server.listeners.http.hangups import Hangups
from tokenwire.server.listeners.http.plain import PlainCaller, http_status
from tokenwire.server.vllm.routes import Route

_TYPES = {
    400: "BadRequestError",
    401: "AuthenticationError",
    404: "NotFoundError",
    429: "RateLimitError",
    500: "InternalServerError",
    503: "ServiceUnavailableError",
}


async def serve_route(route: Route, verb: str, caller: PlainCaller, hangups: Hangups) -> None:
    if verb != route.verb:
        await refuse_verb(caller, route.verb)
        return
    try:
        with hangups.watching(caller.scope):
            reply = await route.answer(caller)
    except StatusError as error:
        await _fail(caller, error, "model" if error.code is Code.NOT_FOUND else error.field)
    else:
        await caller.write(reply)


async def refuse_verb(caller: PlainCaller, allowed: str) -> None:
    error = HttpError(Code.UNIMPLEMENTED, f"this route takes {allowed}", 405)
    await _fail(caller, error, headers=[(b"allow", allowed.encode())])


async def refuse_path(caller: PlainCaller) -> None:
    await _fail(caller, StatusError(Code.NOT_FOUND, "there is no such route"))


async def _fail(
    caller: PlainCaller, error: StatusError, field: str | None = None, headers: Headers = ()
) -> None:
    status = http_status(error)
    kind = _TYPES.get(status, _TYPES[400])
    body = {"message": error.message, "type": kind, "param": field, "code": status}
    await caller.fail(status, {"error": body}, headers)
