"""vLLM's routes behind the gate.

Only a job parses a request, and yet its task needs the model's entry. So the loop guesses the
model from the bytes, and the job says if the guess was wrong.
"""

import math
import re
import time
from functools import partial
from typing import Any, NamedTuple

import msgspec

from tokenwire.server.core import costs
from tokenwire.server.core.call import Answer, Call, serve_unary
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.gate import Gate, Unary
from tokenwire.server.core.pool import Timeout
from tokenwire.server.core.scheduler import Scheduler, Ticket
from tokenwire.server.core.tasks import Job, Task
from tokenwire.server.vllm import jobs
from tokenwire.server.vllm.info import max_model_len

_MODEL = re.compile(rb'"model" ?: ?"([^"]{0,256})"')
# A model's settings can list thousands of tokens.
_UNKNOWN_COST = costs.Rate(0.0, math.inf)


class Route(NamedTuple):
    verb: str
    answer: Unary


class Routes:
    def __init__(self, gate: Gate, catalog: Catalog, scheduler: Scheduler) -> None:
        self._gate, self._catalog, self._scheduler = gate, catalog, scheduler
        self._created = int(time.time())
        usual, chat = scheduler.timeout, scheduler.chat_timeout

        def run(job: Job[Any, Any], rate: costs.Rate, limit: Timeout) -> Answer:
            return partial(self._run, job, rate, limit)

        answers: dict[str, Answer] = {
            "POST /tokenize": run(jobs.TOKENIZE, costs.PARSING, chat),
            "POST /detokenize": run(jobs.DETOKENIZE, costs.DECODING, usual),
            "GET /tokenizer_info": run(jobs.DESCRIBE, _UNKNOWN_COST, usual),
            "POST /v1/chat/completions/render": run(jobs.RENDER_CHAT, costs.PARSING, chat),
            "POST /v1/completions/render": run(jobs.RENDER_COMPLETIONS, costs.PARSING, usual),
            "POST /v1/messages/render": run(jobs.RENDER_MESSAGES, costs.PARSING, chat),
            "POST /v1/responses/render": run(jobs.RENDER_RESPONSES, costs.PARSING, chat),
            "GET /v1/models": self._list_models,
        }
        self.by_path: dict[str, Route] = {}
        for name, answer in answers.items():
            verb, path = name.split()
            self.by_path[path] = Route(verb, partial(serve_unary, gate, path, answer))
        gate.metrics.add_methods(self.by_path)

    async def _run(
        self,
        job: Job[Any, Any],
        rate: costs.Rate,
        limit: Timeout,
        call: Call,
        raw: bytes,
    ) -> bytes:
        catalog, settings = self._catalog, self._gate.settings
        request_id = next(iter(call.caller.headers("x-request-id")), None)
        tally: int | str = self._guess_model(raw)
        with Ticket(self._scheduler, len(raw), call.trace) as ticket:
            while isinstance(tally, str):
                call.counts = self._gate.metrics.unnamed  # a wrong guess is not to be blamed
                entry, default = call.choose(catalog, tally), catalog.name("")
                length = catalog.options[call.counts.name].max_model_len
                context = jobs.Context(
                    tally or default, default, request_id, settings.max_batch_inputs, length
                )
                task = Task(job, entry, raw, (context,))
                ((reply, tally),) = await ticket.run([task], rate.of(len(raw), 1), limit)
        if job is jobs.DETOKENIZE:
            call.counts.decoded += tally
        else:
            call.counts.encoded += tally
        return bytes(reply)

    def _guess_model(self, raw: bytes) -> str:
        names = self._catalog.names
        if len(names) > 1 and (found := _MODEL.match(raw, max(raw.rfind(b'"model"'), 0))):
            return name if (name := found[1].decode(errors="replace")) in names else ""
        return ""

    async def _list_models(self, *_: object) -> bytes:
        facts = {"object": "model", "created": self._created, "owned_by": "tokenwire"}
        catalog, models = self._catalog, []
        for asked, name in catalog.names.items():
            length = max_model_len(
                catalog.find(name).tokenizer, catalog.options[name].max_model_len
            )
            parent = {} if asked == name else {"parent": name}
            models.append({"id": asked, **facts, **parent, "max_model_len": length.tokens})
        return msgspec.json.encode({"object": "list", "data": models})
