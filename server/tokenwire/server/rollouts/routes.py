"""The HTTP routes under `/rollouts`."""

import math
import re
from functools import partial
from typing import Any, Protocol

from tokenwire.server.core import costs
from tokenwire.server.core.call import Answer, RpcCall, serve_unary
from tokenwire.server.core.json_fields import write_json
from tokenwire.server.core.routes import Route
from tokenwire.server.core.scheduler import QueueSlot
from tokenwire.server.core.tasks import Job, Task
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.frontend.apis.table import APIS, COUNT_TOKENS_PATH, MESSAGES, Api
from tokenwire.server.frontend.calls import FrontendServices
from tokenwire.server.frontend.generation import EventSink
from tokenwire.server.rollouts import export, jobs
from tokenwire.server.rollouts.recording import RecordedCall
from tokenwire.server.rollouts.writing import DatabaseWriter
from tokenwire.server.vllm.routes import error_body

_PATH = re.compile(r"/rollouts(?:/(?P<id>[^/]*)(?P<rest>/.*)?)?")
_ID = re.compile(r"[A-Za-z0-9._-]{1,128}")
_APIS = {api.path: api for api in APIS}
# The routes' names in metrics and logs. Real IDs would create an unbounded number of series.
_LIST, _ROLLOUT, _DELETE = "/rollouts", "/rollouts/ID", "DELETE /rollouts/ID"
_OFF = "this server records no rollouts: the operator can turn that on with --rollout-db"
_BAD_ID = "a rollout's ID must be 1 to 128 letters, digits, dots, hyphens and underscores"


class _JsonSink(EventSink, Protocol):
    """A caller that can be sent JSON in pieces."""

    async def start_json(self) -> None:
        """Send the status 200 and the headers of a JSON body whose length is not known."""


class RolloutRoutes:
    """Finds the route for a path under `/rollouts`, and answers its calls."""

    def __init__(
        self, services: FrontendServices, database: DatabaseWriter | None, models: Route
    ) -> None:
        """Without a `database`, every route answers that recording is off.

        `models` is the route that lists the models, which agents look for under their base URL.
        """
        self._services, self._models = services, models
        self._database_if_on = database
        if database:
            below = [_ROLLOUT + path for path in (*_APIS, COUNT_TOKENS_PATH)]
            services.gate.metrics.add_methods([_LIST, _ROLLOUT, _DELETE, *below])

    @property
    def _database(self) -> DatabaseWriter:
        """The database, for the answers. Without one, `route_for` hands out only refusals."""
        assert self._database_if_on
        return self._database_if_on

    def route_for(self, path: str) -> Route | None:
        """Return the route for a request's path, or None if the path is not a rollout route."""
        if not (match := _PATH.fullmatch(path)):
            return None
        id, rest = match["id"], match["rest"]
        if not (route := self._route(id, rest)):
            return None
        if not self._database_if_on:
            return _refusing(route, Code.NOT_FOUND, _OFF)
        is_valid = id is None or _ID.fullmatch(id)
        return route if is_valid else _refusing(route, Code.INVALID_ARGUMENT, _BAD_ID)

    def _route(self, id: str | None, rest: str | None) -> Route | None:
        def unary(method: str, answer: Answer) -> Any:
            return partial(serve_unary, self._services.gate, method, answer)

        if id is None:
            return Route({"GET": unary(_LIST, self._list)}, error_body)
        if rest is None:
            delete = unary(_DELETE, partial(self._delete, id))
            return Route({"GET": partial(self._export, id), "DELETE": delete}, error_body)
        if api := _APIS.get(rest):
            return Route({"POST": partial(self._record, api, id)}, api.writer.error_body)
        if rest == COUNT_TOKENS_PATH:
            count = unary(_ROLLOUT + rest, partial(self._count, id))
            return Route({"POST": count}, MESSAGES.writer.error_body)
        return self._models if rest == "/v1/models" else None

    async def _record(self, api: Api, id: str, caller: EventSink) -> bytes:
        call = RecordedCall(self._services, api, caller, self._database, id)
        return await call.answer(_ROLLOUT + api.path)

    async def _count(self, id: str, call: RpcCall, raw: bytes) -> bytes:
        location = jobs.RolloutLocation(self._database.path, id)
        return await self._services.count_tokens(
            jobs.COUNT_TOKENS, costs.UNKNOWN, call, raw, location
        )

    async def _delete(self, id: str, *_: object) -> bytes:
        with self._services.gate.waiting(idles=False, drains=False):
            await self._database.delete(id)
        return write_json({"id": id, "deleted": True})

    async def _list(self, call: RpcCall, query: bytes) -> bytes:
        with QueueSlot(self._services.scheduler, len(query), call.trace) as slot:
            return (await self._run(slot, export.LIST, query, self._database.path))[0]

    async def _export(self, id: str, caller: _JsonSink) -> bytes:
        """Return the rollout's JSON. A large one is streamed, and only its end is returned."""
        gate, location = self._services.gate, jobs.RolloutLocation(self._database.path, id)
        # All the batches share one queue slot and one reservation of memory, so that a busy server
        # refuses an export before it begins and never in the middle.
        with (
            RpcCall(gate, _ROLLOUT, caller) as call,
            QueueSlot(self._services.scheduler, 0, call.trace) as slot,
        ):
            head, (first, *batches) = await self._run(slot, export.HEADER, b"", location)
            samples, _ = await self._run(slot, export.SAMPLES, b"", location, first)
            call.hold(samples)
            data = head + samples
            if batches:
                await caller.start_json()
            for batch in batches:
                with gate.waiting(drains=False):
                    try:
                        await caller.write_stream(data)
                    except OSError:
                        raise caller.gone() from None
                data = b"," + (await self._run(slot, export.SAMPLES, b"", location, batch))[0]
            return data + b"]}"

    async def _run(
        self, slot: QueueSlot, job: Job[Any, Any], data: bytes, *arguments: object
    ) -> tuple[bytes, Any]:
        """Run a job in a worker. The job uses no tokenizer, but a task needs one: the first."""
        task = Task(job, self._services.catalog.find(""), data, arguments)
        ((body, value),) = await slot.run([task], math.inf)
        return bytes(body), value


def _refusing(route: Route, code: Code, message: str) -> Route:
    """Return a copy of the route that answers each of its methods with this error."""

    async def refuse(_: object) -> bytes:
        raise StatusError(code, message)

    return route._replace(answers=dict.fromkeys(route.answers, refuse))
