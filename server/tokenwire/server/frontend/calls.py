"""Handles one call to an API: admits it, prepares its prompt, and writes its response."""

from typing import Any, NamedTuple

from tokenwire.server.core import costs
from tokenwire.server.core.call import RpcCall
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.gate import Gate
from tokenwire.server.core.routes import ModelResult, run_for_model
from tokenwire.server.core.scheduler import Scheduler
from tokenwire.server.core.sequence_limits import SequenceLimits
from tokenwire.server.core.sequences import Sequences
from tokenwire.server.core.tasks import Job
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.frontend import jobs
from tokenwire.server.frontend.apis.table import Api
from tokenwire.server.frontend.apis.writer import ApiWriter
from tokenwire.server.frontend.choice import Choice
from tokenwire.server.frontend.errors import UpstreamError
from tokenwire.server.frontend.generation import EventSink, GenerationLoop
from tokenwire.server.frontend.replies import Reply
from tokenwire.server.frontend.upstreams.client import UpstreamClient

_NO_UPSTREAM = "this model has no inference server: the operator can give it one with --upstream"


class FrontendServices(NamedTuple):
    """The parts of a serving process that all its API calls share."""

    gate: Gate
    catalog: Catalog
    scheduler: Scheduler
    limits: SequenceLimits
    client: UpstreamClient

    async def run(
        self, job: Job[Any, Any], rate: costs.Rate, call: RpcCall, raw: bytes, *more: object
    ) -> ModelResult:
        """Run a job that renders a chat for the model that its request names."""
        limit = self.scheduler.chat_timeout
        return await run_for_model(self.catalog, self.scheduler, job, rate, limit, call, raw, *more)

    async def count_tokens(
        self, job: Job[Any, Any], rate: costs.Rate, call: RpcCall, raw: bytes, *more: object
    ) -> bytes:
        """Run a job that counts a prompt's tokens, and return its response."""
        outcome = await self.run(job, rate, call, raw, *more)
        call.counts.encoded += outcome.value
        return bytes(outcome.body)


class ApiCall:
    """One call to a chat API, from its request's body to the end of its response.

    The subclass for rollouts overrides `prepare` and `replies`.
    """

    def __init__(self, services: FrontendServices, api: Api, caller: EventSink) -> None:
        self.services, self.api, self.caller = services, api, caller

    async def answer(self, method: str) -> bytes:
        """Return the whole response or, if it is streamed, its last events.

        `method` names the route in metrics and logs. Once a stream has begun, its status has been
        sent, so an error is returned as an event and is not raised.
        """
        gate, caller = self.services.gate, self.caller
        try:
            with RpcCall(gate, method, caller) as call:
                outcome = await self.prepare(call, await gate.receive(caller))
                writer = self.api.writer(outcome.value)
                return await self._respond(call, outcome, writer)
        except StatusError as error:
            if not caller.is_streaming:
                raise
            writer.fail(error)
            return writer.take()

    async def prepare(self, call: RpcCall, raw: bytes) -> ModelResult:
        """Render the prompt. The outcome's body is its ids, and its value a `PreparedRequest`."""
        return await self.services.run(jobs.PREPARE[self.api.path], costs.PARSING, call, raw)

    async def replies(self, call: RpcCall, outcome: ModelResult, writer: ApiWriter) -> list[Reply]:
        """Return the finished replies. If the response is streamed, the writer has seen them."""
        return [choice.reply for choice in await self.generate(call, outcome, writer)]

    async def generate(
        self, call: RpcCall, outcome: ModelResult, writer: ApiWriter
    ) -> list[Choice]:
        """Generate the request's choices with the model's upstream, and return them finished."""
        services, (prompt, request, entry, options) = self.services, outcome
        if not options.upstream:
            raise StatusError(Code.FAILED_PRECONDITION, _NO_UPSTREAM)
        call.counts.encoded += request.prompt_tokens
        # The request keeps its tokenizer across a reload, and may finish during a drain.
        with (
            Sequences(services.limits, lambda: entry, call) as sequences,
            services.gate.waiting(idles=False, drains=False),
        ):
            generation = GenerationLoop(
                request,
                bytes(prompt),
                entry.tokenizer,
                sequences,
                services.client,
                options.upstream,
                writer,
                self.caller,
            )
            try:
                return await generation.run()
            except UpstreamError as error:
                call.counts.upstream_failures[error.cause] += 1
                raise

    async def _respond(self, call: RpcCall, outcome: ModelResult, writer: ApiWriter) -> bytes:
        if not writer.request.options.stream:
            call.hold(body := writer.whole(await self.replies(call, outcome, writer)))
            return body
        writer.start()
        replies = await self.replies(call, outcome, writer)
        if not self.caller.is_streaming:
            await self.caller.start_events()
        writer.end(replies)
        call.hold(events := writer.take())
        return events
