"""The front end's routes: each admits a call, prepares its request and runs its generation."""

from functools import partial
from typing import Any, NamedTuple

from tokenwire.server.core import costs
from tokenwire.server.core.call import Call, serve_unary
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.gate import Gate
from tokenwire.server.core.ledger import Ledger
from tokenwire.server.core.routes import Outcome, Route, run_for_model
from tokenwire.server.core.scheduler import Scheduler
from tokenwire.server.core.sequences import Sequences
from tokenwire.server.core.tasks import Job
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.frontend import jobs
from tokenwire.server.frontend.apis.chat_completions.response import ChatWriter
from tokenwire.server.frontend.apis.messages.response import MessagesWriter
from tokenwire.server.frontend.apis.responses.response import ResponsesWriter
from tokenwire.server.frontend.apis.writer import Writer
from tokenwire.server.frontend.errors import UpstreamError
from tokenwire.server.frontend.generation import EventSink, Generation
from tokenwire.server.frontend.upstreams.client import UpstreamClient


class _Api(NamedTuple):
    path: str
    job: Job[Any, Any]
    writer: type[Writer]


_APIS = (
    _Api("/v1/chat/completions", jobs.CHAT_COMPLETIONS, ChatWriter),
    _Api("/v1/messages", jobs.MESSAGES, MessagesWriter),
    _Api("/v1/responses", jobs.RESPONSES, ResponsesWriter),
)
_COUNT_TOKENS = "/v1/messages/count_tokens"
_NO_UPSTREAM = "this model has no inference server: the operator can give it one with --upstream"


class FrontEnd:
    """Holds the routes of the three APIs, in `by_path`."""

    def __init__(
        self,
        gate: Gate,
        catalog: Catalog,
        scheduler: Scheduler,
        ledger: Ledger,
        client: UpstreamClient,
    ) -> None:
        self._gate, self._catalog, self._scheduler = gate, catalog, scheduler
        self._ledger, self._client = ledger, client
        self.by_path = {
            api.path: Route("POST", partial(self._answer, api), api.writer.error_body)
            for api in _APIS
        }
        count = partial(serve_unary, gate, _COUNT_TOKENS, self._count)
        self.by_path[_COUNT_TOKENS] = Route("POST", count, MessagesWriter.error_body)
        gate.metrics.add_methods(self.by_path)

    async def _answer(self, api: _Api, caller: EventSink) -> bytes:
        """Return a whole response, or else the last events of one that has been streamed."""
        try:
            with Call(self._gate, api.path, caller) as call:
                outcome = await self._run(api.job, call, await self._gate.receive(caller))
                writer = api.writer(outcome.value)
                return await self._generate(call, outcome, writer, caller)
        except StatusError as error:
            if not caller.is_streaming:
                raise
            writer.fail(error)
            return writer.take()

    async def _generate(
        self, call: Call, outcome: Outcome, writer: Writer, caller: EventSink
    ) -> bytes:
        prompt, request, entry, options = outcome
        if not options.upstream:
            raise StatusError(Code.FAILED_PRECONDITION, _NO_UPSTREAM)
        call.counts.encoded += request.prompt_tokens
        if request.options.stream:
            writer.start()
        # A reload changes nothing for a request in flight, and a drain lets it finish if it can.
        with (
            Sequences(self._ledger, lambda: entry, call) as sequences,
            self._gate.waiting(idles=False, drains=False),
        ):
            generation = Generation(
                request,
                bytes(prompt),
                entry.tokenizer,
                sequences,
                self._client,
                options.upstream,
                writer,
                caller,
            )
            try:
                replies = await generation.run()
            except UpstreamError as error:
                call.counts.upstream_failures[error.cause] += 1
                raise
        if not request.options.stream:
            call.hold(body := writer.whole(replies))
            return body
        if not caller.is_streaming:
            await caller.start_events()
        writer.end(replies)
        call.hold(events := writer.take())
        return events

    async def _count(self, call: Call, raw: bytes) -> bytes:
        outcome = await self._run(jobs.COUNT_TOKENS, call, raw)
        call.counts.encoded += outcome.value
        return bytes(outcome.body)

    async def _run(self, job: Job[Any, Any], call: Call, raw: bytes) -> Outcome:
        catalog, scheduler, limit = self._catalog, self._scheduler, self._scheduler.chat_timeout
        return await run_for_model(catalog, scheduler, job, costs.PARSING, limit, call, raw)
