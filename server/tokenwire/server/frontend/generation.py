"""The generation loop, which takes one request from its prompt to its finished replies."""

import asyncio
from collections.abc import Awaitable
from time import monotonic
from typing import Protocol

import msgspec
from msgspec import Raw

from tokenwire.engine import ChatStream, Tokenizer
from tokenwire.server.core.gate import Caller
from tokenwire.server.core.sequences import SequenceConfig, SequenceFailed, Sequences
from tokenwire.server.errors import StatusError, over_limit
from tokenwire.server.frontend.apis.writer import ApiWriter
from tokenwire.server.frontend.choice import Choice
from tokenwire.server.frontend.errors import PromptTooLongError
from tokenwire.server.frontend.replies import ReplyListener
from tokenwire.server.frontend.requests import Json, PreparedRequest
from tokenwire.server.frontend.upstreams.client import UpstreamClient
from tokenwire.server.frontend.upstreams.protocol import UpstreamRequest
from tokenwire.server.sources import Upstream

# A stream that has been quiet for this many seconds gets an event, so that no proxy closes it.
KEEP_ALIVE = 15.0
# After this many ids, a reply's memory is counted again and other calls may get a turn to run.
_CHECK_EVERY = 32


class EventSink(Caller, Protocol):
    """A caller that can be sent server-sent events."""

    is_streaming: bool

    async def start_events(self) -> None:
        """Send the status 200 and the headers of an event stream."""

    def write_stream(self, data: bytes) -> Awaitable[None]:
        """Send more of the response's body. Raises OSError if the caller has gone."""

    def gone(self) -> StatusError:
        """Return the error that ends a call whose caller has gone."""


class GenerationLoop:
    """Runs a task for each of a request's choices, and sends their events if it is streamed."""

    def __init__(
        self,
        request: PreparedRequest,
        prompt: bytes,
        tokenizer: Tokenizer,
        sequences: Sequences,
        client: UpstreamClient,
        upstream: Upstream,
        writer: ApiWriter,
        caller: EventSink,
    ) -> None:
        """`prompt` is a JSON array of ids."""
        self._request, self._prompt, self._tokenizer = request, prompt, tokenizer
        self._sequences, self._client, self._upstream = sequences, client, upstream
        self._writer, self._caller = writer, caller
        self._stop_ids = [*tokenizer.eos_ids, *request.options.stop_ids]
        # Whether the upstream has sent any id for any choice.
        self._has_ids = False
        self._sent_at = monotonic()
        # The choices take turns to write, so that their events stay whole and in order.
        self._is_writing, self._written = False, asyncio.Event()

    async def run(self) -> list[Choice]:
        """Generate every choice. If one fails, the others are stopped."""
        options, settings = self._request.options, self._sequences.call.gate.settings
        listener = self._writer if options.stream else ReplyListener()
        choices = [
            Choice(index, self._tokenizer, self._request, listener, settings.max_reply_bytes)
            for index in range(options.n)
        ]
        if (size := len(options.schema) + len(options.logit_bias)) > settings.max_tools_bytes:
            what = f"the JSON schema and logit_bias have {size:,} bytes"
            raise over_limit(what, settings.max_tools_bytes, "--max-tools-bytes", "send less")
        tasks: list[asyncio.Task[None]] = []
        try:
            for choice in choices:
                # Each task copies the prompt as it starts, so other calls run in between.
                if tasks:
                    await asyncio.sleep(0)
                tasks.append(asyncio.create_task(self._generate(choice)))
            await self._supervise(set(tasks))
        finally:
            for task in tasks:
                task.cancel()
            self._sequences.call.counts.decoded += sum(each.reply.token_count for each in choices)
            await asyncio.gather(*tasks, return_exceptions=True)
        return choices

    async def _supervise(self, running: set[asyncio.Task[None]]) -> None:
        """Wait for the choices, and meanwhile keep a quiet stream alive."""
        is_streamed = self._request.options.stream
        while running:
            wait = self._sent_at + KEEP_ALIVE - monotonic() if is_streamed else None
            if wait is not None and wait <= 0:
                self._sent_at = monotonic()
                if not self._is_writing:
                    self._writer.keep_alive()
                    await self._flush()
                continue
            done, running = await asyncio.wait(
                running, timeout=wait, return_when=asyncio.FIRST_EXCEPTION
            )
            for task in done:
                task.result()

    async def _generate(self, choice: Choice) -> None:
        """Make upstream requests for one choice until its reply is finished."""
        while True:
            choice.begin(await self._open_stream(choice))
            is_limited = self._request.options.max_tokens is not None
            try:
                await self._feed(choice, choice.remaining_tokens if is_limited else None)
            except PromptTooLongError:
                if not is_limited:
                    raise
                # SGLang also says this if the prompt fits but `max_tokens` does not. The choice
                # enforces the limit itself, so the upstream can do without it.
                await self._feed(choice, None)
            self._sequences.close(choice.reply.index)
            if choice.reply.finish:
                break
            choice.steer()
        # The last events of the last choice go out with the end of the response.
        if self._sequences.streams and self._writer.events:
            await self._flush()

    async def _open_stream(self, choice: Choice) -> ChatStream:
        """Open the chat stream that reads the ids of one upstream request."""
        request, key = self._request, choice.reply.index
        config = SequenceConfig(
            prompt_ids=choice.context,
            stop_strings=request.options.stop_strings,
            stop_ids=self._stop_ids,
            # JSON that looks like a call is still the content.
            tools_json="" if choice.follows_schema else request.tools_json,
            return_parts=True,
            extra_bytes=request.size,
        )
        _raise_if_failed((await self._sequences.open(key, config))[1])
        stream = self._sequences.streams[key]
        assert isinstance(stream, ChatStream)
        return stream

    def _upstream_request(self, choice: Choice, max_tokens: int | None) -> UpstreamRequest:
        """Return the request that continues a choice: its prompt, followed by its ids so far."""
        options, prompt = self._request.options, self._prompt
        if choice.ids:
            prompt = b"%b,%b" % (prompt[:-1], msgspec.json.encode(choice.ids.tolist())[1:])
        sampling: Json = options.sampling
        if options.logit_bias:
            sampling = sampling | {"logit_bias": Raw(options.logit_bias)}
        # With one seed, all the choices would be the same.
        if "seed" in sampling:
            sampling = sampling | {"seed": sampling["seed"] ^ choice.reply.index}
        # A rollout needs each sampled id's logprob, even if the caller does not.
        top_logprobs = (options.top_logprobs or 0) if options.is_recorded else options.top_logprobs
        return UpstreamRequest(
            prompt=Raw(prompt),
            sampling=sampling,
            max_tokens=max_tokens,
            stop_ids=self._stop_ids,
            top_logprobs=top_logprobs,
            needs_every_id=options.is_recorded,
            schema=Raw(options.schema) if choice.follows_schema else None,
        )

    async def _feed(self, choice: Choice, max_tokens: int | None) -> None:
        """Make one upstream request, and feed its ids to the choice until the choice halts.

        The inner loop runs for every token.
        """
        if choice.halt:
            return
        asked, events, checked = (
            self._upstream_request(choice, max_tokens),
            self._writer.events,
            len(choice.ids),
        )
        async with self._client.ask(self._upstream, self._tokenizer, asked) as response:
            while True:
                for step in response.steps(await response.read()):
                    if not self._has_ids and step.ids:
                        self._has_ids, call = True, self._sequences.call
                        call.counts.first_token.add(monotonic() - call.started)
                    choice.add(step)
                    if choice.halt:
                        # Hang up at once, since the upstream generates until then.
                        return
                    if (unchecked := len(choice.ids) - checked) >= _CHECK_EVERY:
                        checked += unchecked
                        _raise_if_failed(self._sequences.settle(choice.reply.index))
                        await self._sequences.pace(unchecked)
                # Some errors come as a stream's first event, so the status waits for an id.
                if events and self._has_ids:
                    # Yielding first makes the streams that the upstream stepped together write
                    # together, which wakes the HTTP host's thread once for them all.
                    await asyncio.sleep(0)
                    await self._flush()

    async def _flush(self) -> None:
        """Send the writer's events. A slow caller holds up the choice, and so its upstream."""
        while self._is_writing:
            self._written.clear()
            await self._written.wait()
        self._is_writing = True
        try:
            if not self._caller.is_streaming:
                await self._caller.start_events()
            if events := self._writer.take():
                await self._caller.write_stream(events)
        except OSError:
            raise self._caller.gone() from None
        finally:
            self._is_writing, self._sent_at = False, monotonic()
            self._written.set()


def _raise_if_failed(end: object) -> None:
    if isinstance(end, SequenceFailed):
        raise StatusError(end.code, end.message)
