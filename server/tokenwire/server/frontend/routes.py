"""The HTTP routes of the three chat APIs."""

from functools import partial

from tokenwire.server.core import costs
from tokenwire.server.core.call import serve_unary
from tokenwire.server.core.routes import Route
from tokenwire.server.frontend import jobs
from tokenwire.server.frontend.apis.table import APIS, COUNT_TOKENS_PATH, MESSAGES, Api
from tokenwire.server.frontend.calls import ApiCall, FrontendServices
from tokenwire.server.frontend.generation import EventSink


def api_routes(services: FrontendServices) -> dict[str, Route]:
    """Return the routes by their paths, and register those paths with the metrics."""

    async def answer(api: Api, caller: EventSink) -> bytes:
        return await ApiCall(services, api, caller).answer(api.path)

    routes = {
        api.path: Route({"POST": partial(answer, api)}, api.writer.error_body) for api in APIS
    }
    count = partial(services.count_tokens, jobs.COUNT_TOKENS, costs.PARSING)
    counting = partial(serve_unary, services.gate, COUNT_TOKENS_PATH, count)
    routes[COUNT_TOKENS_PATH] = Route({"POST": counting}, MESSAGES.writer.error_body)
    services.gate.metrics.add_methods(routes)
    return routes
