"""The ASGI application, which passes each request to the protocol that it speaks."""

from collections.abc import Callable

from tokenwire.server.core.gate import Gate
from tokenwire.server.core.health import Health
from tokenwire.server.core.routes import Route
from tokenwire.server.listeners.http.connect import serve_connect
from tokenwire.server.listeners.http.exchange import Event, Receive, Send
from tokenwire.server.listeners.http.grpc import CONTENT_TYPES, GrpcCaller, serve_grpc
from tokenwire.server.listeners.http.hangups import Hangups
from tokenwire.server.listeners.http.plain import PlainCaller
from tokenwire.server.listeners.http.playground.files import FILES
from tokenwire.server.listeners.http.routes import refuse_path, refuse_verb, serve_route
from tokenwire.server.rpc.service import Service
from tokenwire.server.rpc.wire import SERVICE


class Application:
    """The HTTP port's application: gRPC, Connect, the JSON routes, the playground and `/health`."""

    def __init__(
        self,
        gate: Gate,
        service: Service,
        route_for: Callable[[str], Route | None],
        health: Health,
        hangups: Hangups,
    ) -> None:
        self._gate, self._service, self._health = gate, service, health
        self._route_for, self._hangups = route_for, hangups

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        head, path = dict(scope["headers"]), scope["path"]
        caller: GrpcCaller | PlainCaller
        if head.get(b"content-type") in CONTENT_TYPES and head.get(b"te") == b"trailers":
            caller = GrpcCaller(scope, head, receive, send, self._gate)
            serving = serve_grpc(self._service, path, caller)
        else:
            caller = PlainCaller(scope, head, receive, send, self._gate)
            serving = self._serve_plain(scope["method"], path, caller)
        try:
            await serving
        except OSError:
            return  # The caller left before its response was sent.
        finally:
            caller.close()

    async def _serve_plain(self, verb: str, path: str, caller: PlainCaller) -> None:
        verb = "GET" if verb == "HEAD" else verb  # The host leaves the body out.
        if route := self._route_for(path):
            await serve_route(route, verb, caller, self._hangups)
        elif path.startswith(f"/{SERVICE}/"):
            await serve_connect(self._service, verb, path, caller, self._hangups)
        elif path not in FILES and path != "/health":
            await refuse_path(caller)
        elif verb != "GET":
            await refuse_verb(caller, "GET")
        elif file := FILES.get(path):
            await caller.respond(200, file.headers, file.content)
        else:
            await caller.respond(200 if self._health.serving else 503)
