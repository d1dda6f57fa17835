"""Connects vLLM's routes to the server's gate and scheduler, and writes vLLM's error bodies."""

import time
from functools import partial
from typing import Any

import msgspec

from tokenwire.server.core import costs
from tokenwire.server.core.call import Answer, RpcCall, serve_unary
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.gate import Gate
from tokenwire.server.core.pool import Timeout
from tokenwire.server.core.routes import Route, max_model_len, run_for_model
from tokenwire.server.core.scheduler import Scheduler
from tokenwire.server.core.tasks import Job
from tokenwire.server.errors import StatusError
from tokenwire.server.vllm import jobs

_ERROR_TYPES = {
    400: "BadRequestError",
    401: "AuthenticationError",
    404: "NotFoundError",
    429: "RateLimitError",
    500: "InternalServerError",
    503: "ServiceUnavailableError",
}


class VllmRoutes:
    """vLLM's routes for one serving process. `by_path` holds each route under its path."""

    def __init__(self, gate: Gate, catalog: Catalog, scheduler: Scheduler) -> None:
        self._catalog, self._scheduler = catalog, scheduler
        self._created = int(time.time())
        usual, chat = scheduler.timeout, scheduler.chat_timeout

        def run(job: Job[Any, Any], rate: costs.Rate, limit: Timeout) -> Answer:
            return partial(self._run, job, rate, limit)

        answers: dict[str, Answer] = {
            "POST /tokenize": run(jobs.TOKENIZE, costs.PARSING, chat),
            "POST /detokenize": run(jobs.DETOKENIZE, costs.DECODING, usual),
            # A model's settings can list thousands of tokens.
            "GET /tokenizer_info": run(jobs.DESCRIBE, costs.UNKNOWN, usual),
            "POST /v1/chat/completions/render": run(jobs.RENDER_CHAT, costs.PARSING, chat),
            "POST /v1/completions/render": run(jobs.RENDER_COMPLETIONS, costs.PARSING, usual),
            "POST /v1/messages/render": run(jobs.RENDER_MESSAGES, costs.PARSING, chat),
            "POST /v1/responses/render": run(jobs.RENDER_RESPONSES, costs.PARSING, chat),
            "GET /v1/models": self._list_models,
        }
        self.by_path: dict[str, Route] = {}
        for name, answer in answers.items():
            verb, path = name.split()
            self.by_path[path] = Route({verb: partial(serve_unary, gate, path, answer)}, error_body)
        gate.metrics.add_methods(self.by_path)

    async def _run(
        self, job: Job[Any, Any], rate: costs.Rate, limit: Timeout, call: RpcCall, raw: bytes
    ) -> bytes:
        outcome = await run_for_model(self._catalog, self._scheduler, job, rate, limit, call, raw)
        if job is jobs.DETOKENIZE:
            call.counts.decoded += outcome.value
        else:
            call.counts.encoded += outcome.value
        return bytes(outcome.body)

    async def _list_models(self, *_: object) -> bytes:
        facts = {"object": "model", "created": self._created, "owned_by": "tokenwire"}
        catalog, models = self._catalog, []
        for asked, name in catalog.names.items():
            configured = catalog.options[name].max_model_len
            length = max_model_len(catalog.find(name).tokenizer, configured)
            parent = {} if asked == name else {"parent": name}
            models.append({"id": asked, **facts, **parent, "max_model_len": length})
        return msgspec.json.encode({"object": "list", "data": models})


def error_body(error: StatusError) -> object:
    """Return an error in the JSON form that vLLM gives it."""
    status = error.http_status
    kind = _ERROR_TYPES.get(status, _ERROR_TYPES[status // 100 * 100])
    return {"error": {"message": error.message, "type": kind, "param": error.field, "code": status}}
