"""Serving the routes that take JSON, such as vLLM's, the chat APIs and the rollouts'."""

from tokenwire.server.core.routes import Route
from tokenwire.server.errors import Code, HttpError, StatusError
from tokenwire.server.listeners.http.hangups import Hangups
from tokenwire.server.listeners.http.plain import PlainCaller
from tokenwire.server.vllm.routes import error_body


async def serve_route(route: Route, verb: str, caller: PlainCaller, hangups: Hangups) -> None:
    """Answer a request with its route, and send any error in that route's own format."""
    if verb not in route.answers:
        await refuse_verb(caller, ", ".join(route.answers))
        return
    try:
        with hangups.watching(caller):
            body = await route.answers[verb](caller)
    except StatusError as error:
        # A stream of events reports a failure in an event of its own. Any other stream that fails
        # is left unfinished, so that the host aborts it and no client takes it for complete.
        if not caller.is_streaming:
            await caller.fail(error.http_status, route.error_body(error))
        elif error.code is Code.CANCELLED:  # The caller has left.
            await caller.end_stream(b"")
    else:
        await (caller.end_stream(body) if caller.is_streaming else caller.write(body))


async def refuse_verb(caller: PlainCaller, allowed: str) -> None:
    """Send status 405, with the HTTP methods that the path does allow."""
    error = HttpError(Code.UNIMPLEMENTED, f"this route takes {allowed}", 405)
    await caller.fail(405, error_body(error), [(b"allow", allowed.encode())])


async def refuse_path(caller: PlainCaller) -> None:
    """Send status 404, for a path that has no route."""
    await caller.fail(404, error_body(StatusError(Code.NOT_FOUND, "there is no such route")))
