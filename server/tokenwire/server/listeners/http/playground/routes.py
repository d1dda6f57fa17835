"""The two routes that only the page calls. Any release may change them along with the page."""

from functools import partial

from tokenwire.server.core import costs
from tokenwire.server.core.call import RpcCall, serve_unary
from tokenwire.server.core.json_fields import read_json, write_json
from tokenwire.server.core.routes import Route, model_job
from tokenwire.server.frontend.calls import FrontendServices
from tokenwire.server.listeners.http.playground.pasting import Paste, read_paste
from tokenwire.server.listeners.http.playground.prompting import ChatForModel, make_prompt
from tokenwire.server.vllm.routes import error_body

PASTE = model_job(partial(read_json, schema=Paste), read_paste, write_json)
PROMPT = model_job(partial(read_json, schema=ChatForModel), make_prompt, write_json)


def playground_routes(services: FrontendServices) -> dict[str, Route]:
    """Return the routes by their paths.

    Both may read a body several times, so they always run in a worker and never on the loop.
    """

    async def paste(call: RpcCall, raw: bytes) -> bytes:
        outcome = await services.run(PASTE, costs.UNKNOWN, call, raw, services.catalog.names)
        return bytes(outcome.body)

    prompt = partial(services.count_tokens, PROMPT, costs.UNKNOWN)
    routes = {
        path: Route({"POST": partial(serve_unary, services.gate, path, answer)}, error_body)
        for path, answer in (("/playground/paste", paste), ("/playground/prompt", prompt))
    }
    services.gate.metrics.add_methods(routes)
    return routes
