"""The unary methods of tokenwire.v1, which answer one request with one response.

On the event loop, each method reads only enough of its request to find the entry and the cost. The
job parses the rest, wherever it runs. A large batch is split into one task for each part.
"""

import random
from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

from tokenwire.server.core import costs
from tokenwire.server.core.call import RpcCall
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.plan import PlanOptions, RowSizes
from tokenwire.server.core.pool import Timeout
from tokenwire.server.core.scheduler import QueueSlot, Scheduler
from tokenwire.server.core.tasks import Bytes, Job, Result, Task
from tokenwire.server.rpc import jobs
from tokenwire.server.rpc.messages import (
    chunk_options,
    count_options,
    optional,
    plan_options,
    tokenizer_info,
)
from tokenwire.server.rpc.wire import RequestOutline, choice_in, outline, parse
from tokenwire.server.settings import Settings
from tokenwire.v1 import tokenizer_pb2 as pb

_piece = itemgetter(0)


class UnaryCalls:
    """The unary methods. Each takes a call and a serialized request, and returns the response."""

    def __init__(self, settings: Settings, catalog: Catalog, scheduler: Scheduler) -> None:
        self._settings, self._catalog, self._scheduler = settings, catalog, scheduler

    async def encode(self, call: RpcCall, raw: bytes) -> bytes:
        """Answer Encode, which encodes one input."""
        with QueueSlot(self._scheduler, len(raw), call.trace) as slot:
            request = await outline(raw, self._settings.max_batch_inputs)
            name, pinned, options = _encode_head(request.head)
            entry = call.choose(self._catalog, name, pinned)
            cost = entry.plan(options).cost(len(raw), 1, request.has_words)
            task = Task(jobs.ENCODE, entry, raw, (None, options, 0))
            return self._encoded(call, await slot.run([task], cost))

    async def encode_batch(
        self, call: RpcCall, raw: bytes, stream_name: str | None = None
    ) -> bytes:
        """Answer EncodeBatch, or one message of EncodeStream.

        `stream_name` is the stream's tokenizer, which overrides the one that the message names.
        """
        with QueueSlot(self._scheduler, len(raw), call.trace) as slot:
            request = await outline(raw, self._settings.max_batch_inputs)
            name, pinned, options = _encode_head(request.head)
            entry = call.choose(self._catalog, stream_name or name, pinned)
            plan, count = entry.plan(options), len(request.starts)
            plan.check_size(count, RowSizes())
            cost = plan.cost(len(raw), count, request.has_words)
            parts = self._split(request, plan.rate)

            longest = 0
            if len(parts) > 1 and plan.needs_measuring:
                # The batch is encoded twice, and BPE dropout must give the same tokens both times.
                if options.dropout_seed is None:
                    options = options._replace(dropout_seed=random.getrandbits(64))
                tasks = [Task(jobs.MEASURE, entry, data, (first, options)) for data, first in parts]
                sizes = [each for _, each in await slot.run(tasks, cost)]
                lengths, windows, tokens = zip(*sizes, strict=True)
                longest = max(lengths)
                plan.check_size(count, RowSizes(longest, sum(windows), sum(tokens)))

            tasks = [
                Task(jobs.ENCODE_BATCH, entry, data, (first, options, longest))
                for data, first in parts
            ]
            return self._encoded(call, await slot.run(tasks, cost))

    async def count_tokens(self, call: RpcCall, raw: bytes) -> bytes:
        """Answer CountTokens, which returns only the number of tokens in each input."""
        with QueueSlot(self._scheduler, len(raw), call.trace) as slot:
            request = await outline(raw, self._settings.max_batch_inputs)
            head = parse(pb.CountTokensRequest, request.head)
            entry = call.choose(self._catalog, head.tokenizer, head.fingerprint)
            options = count_options(head)
            plan = entry.plan(options)
            cost = plan.cost(len(raw), len(request.starts), request.has_words)
            parts = self._split(request, plan.rate)
            tasks = [Task(jobs.COUNT, entry, data, (first, options)) for data, first in parts]
            return self._encoded(call, await slot.run(tasks, cost))

    async def chunk(self, call: RpcCall, raw: bytes) -> bytes:
        """Answer Chunk, which splits texts into pieces of at most so many tokens."""
        with QueueSlot(self._scheduler, len(raw), call.trace) as slot:
            request = await outline(raw, self._settings.max_batch_inputs)
            head = parse(pb.ChunkRequest, request.head)
            entry = call.choose(self._catalog, head.tokenizer, head.fingerprint)
            options, parts = chunk_options(head.options), self._split(request, costs.CHUNKING)
            tasks = [Task(jobs.CHUNK, entry, data, (first, options)) for data, first in parts]
            cost = costs.CHUNKING.of(len(raw), len(request.starts))
            return self._encoded(call, await slot.run(tasks, cost))

    async def encode_chat(self, call: RpcCall, raw: bytes) -> bytes:
        """Answer EncodeChat. It runs a chat template, so `--chat-timeout` limits it."""
        limit = self._scheduler.chat_timeout
        return self._encoded(call, await self._run_unsplit(call, raw, jobs.CHAT, costs.CHAT, limit))

    async def decode(self, call: RpcCall, raw: bytes) -> bytes:
        """Answer Decode, which returns the text of one sequence of ids."""
        return self._decoded(call, await self._run_unsplit(call, raw, jobs.DECODE, costs.DECODING))

    async def decode_batch(self, call: RpcCall, raw: bytes) -> bytes:
        """Answer DecodeBatch, which returns the text of each sequence."""
        with QueueSlot(self._scheduler, len(raw), call.trace) as slot:
            request = await outline(raw, self._settings.max_batch_inputs)
            head = parse(pb.DecodeBatchRequest, request.head)
            entry = call.choose(self._catalog, head.tokenizer, head.fingerprint)
            skip = optional(head, "skip_special_tokens", True)
            parts = self._split(request, costs.DECODING)
            tasks = [Task(jobs.DECODE_BATCH, entry, data, (skip,)) for data, _ in parts]
            cost = costs.DECODING.of(len(raw), len(request.starts))
            return self._decoded(call, await slot.run(tasks, cost))

    async def decode_chat(self, call: RpcCall, raw: bytes) -> bytes:
        """Answer DecodeChat, which reads generated ids as an assistant's message."""
        return self._decoded(
            call, await self._run_unsplit(call, raw, jobs.DECODE_CHAT, costs.READING)
        )

    async def look_up_tokens(self, call: RpcCall, raw: bytes) -> bytes:
        """Answer LookupTokens, which finds ids and tokens in the vocabulary."""
        return _joined(await self._run_unsplit(call, raw, jobs.LOOK_UP, costs.LOOKING_UP))

    async def get_tokenizer(self, call: RpcCall, raw: bytes) -> bytes:
        """Answer GetTokenizer, which describes one tokenizer."""
        entry = call.choose(self._catalog, *choice_in(raw))
        info = tokenizer_info(
            call.counts.name, entry.tokenizer, call.gate.settings.max_request_bytes
        )
        return pb.GetTokenizerResponse(info=info).SerializeToString()

    async def list_tokenizers(self, call: RpcCall, raw: bytes) -> bytes:
        """Answer ListTokenizers, which describes all of them, starting with the default."""
        entries, limit = self._catalog.by_name.items(), call.gate.settings.max_request_bytes
        infos = [tokenizer_info(name, entry.tokenizer, limit) for name, entry in entries]
        return pb.ListTokenizersResponse(tokenizers=infos).SerializeToString()

    def name_of(self, raw: bytes) -> str:
        """Return the configured name of the tokenizer that a request asks for."""
        return self._catalog.name(choice_in(raw)[0])

    def _split(self, request: RequestOutline, rate: costs.Rate) -> list[tuple[Bytes, int]]:
        cost = rate.of(len(request.raw), len(request.starts))
        return request.split(costs.part_count(cost, self._scheduler.pool.size), rate)

    async def _run_unsplit(
        self,
        call: RpcCall,
        raw: bytes,
        job: Job[Any, Any],
        rate: costs.Rate,
        limit: Timeout | None = None,
    ) -> list[Result]:
        """Run a job as one task, for a request that cannot be split into parts."""
        with QueueSlot(self._scheduler, len(raw), call.trace) as slot:
            task = Task(job, call.choose(self._catalog, *choice_in(raw)), raw)
            return await slot.run([task], rate.of(len(raw), 1), limit)

    def _encoded(self, call: RpcCall, results: Sequence[Result]) -> bytes:
        """Count the results' tokens as encoded, and return the whole response."""
        for _, tokens in results:
            call.counts.encoded += tokens
        return _joined(results)

    def _decoded(self, call: RpcCall, results: Sequence[Result]) -> bytes:
        """Count the results' tokens as decoded, and return the whole response."""
        for _, tokens in results:
            call.counts.decoded += tokens
        return _joined(results)


def _joined(results: Sequence[Result]) -> bytes:
    return b"".join(map(_piece, results))


@lru_cache(maxsize=256)
def _encode_head(head: bytes) -> tuple[str, str, PlanOptions]:
    """Return the tokenizer's name, the pinned fingerprint and the options in a request's head.

    The result is cached, because callers send the same few heads again and again.
    """
    message = parse(pb.EncodeBatchRequest, head)
    return message.tokenizer, message.fingerprint, plan_options(message.options)
