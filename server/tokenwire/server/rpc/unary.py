"""The calls that answer one request with one reply, from serialized request to serialized reply."""

import math
import random
from collections.abc import Sequence

from tokenwire.server.core.plan import PYTHON_BYTE_COST, Extent, Plan
from tokenwire.server.core.pool import Timeout
from tokenwire.server.core.scheduler import LOOP_COST, Scheduler, Ticket
from tokenwire.server.errors import check_reply_size
from tokenwire.server.rpc import jobs
from tokenwire.server.rpc.jobs import Result, Task
from tokenwire.server.rpc.messages import optional, tokenizer_info
from tokenwire.server.rpc.wire import Outline, outline
from tokenwire.server.telemetry.metrics import Metrics
from tokenwire.v1 import tokenizer_pb2 as pb

# Rough microseconds, erring high, for a byte of request and for a sequence.
_DECODE_BYTE_COST, _SEQUENCE_COST = 0.2, 5.0
_LOOKUP_BYTE_COST = 2.0
_NOTHING_YET = Extent(0, 0, 0)


class Service:
    def __init__(self, scheduler: Scheduler, metrics: Metrics) -> None:
        self.scheduler, self._metrics = scheduler, metrics
        self._catalog = scheduler.catalog
        self._limits = scheduler.catalog.limits
        self._infos = {
            name: tokenizer_info(name, tokenizer)
            for name, tokenizer in self._catalog.tokenizers.items()
        }

    async def encode(self, raw: bytes) -> bytes:
        with Ticket(self.scheduler, raw) as ticket:
            request = await self._outline(raw)
            head = pb.EncodeRequest.FromString(request.head)
            key = head.tokenizer, head.options.SerializeToString()
            cost = _encoding_cost(self._catalog.plan(*key), request)
            return self._encoded(await ticket.run([Task(jobs.encode_one, raw, key)], cost))

    async def encode_batch(self, raw: bytes, name: str | None = None) -> bytes:
        """`name` overrides the request's tokenizer."""
        with Ticket(self.scheduler, raw) as ticket:
            request = await self._outline(raw)
            head = pb.EncodeBatchRequest.FromString(request.head)
            name = name or head.tokenizer
            options = head.options.SerializeToString()
            plan = self._catalog.plan(name, options)
            plan.check_size(len(request.ends), _NOTHING_YET)
            cost = _encoding_cost(plan, request)
            parts = self.scheduler.cut(request, plan.byte_cost, plan.item_cost)

            longest = 0
            if len(parts) > 1 and (plan.pads_to_longest or plan.overflows):
                # No part can know the whole reply's size or padding, so all are measured first.
                # Dropout must then fall the same way twice.
                head.options.dropout_seed = optional(
                    head.options, "dropout_seed", random.getrandbits(64)
                )
                options = head.options.SerializeToString()
                tasks = [Task(jobs.measure, data, (first, name, options)) for data, first in parts]
                extents = [extent for _, extent in await ticket.run(tasks, cost)]
                lengths, windows, tokens = zip(*extents, strict=True)
                longest = max(lengths)
                plan.check_size(len(request.ends), Extent(longest, sum(windows), sum(tokens)))

            tasks = [
                Task(jobs.encode, data, (first, name, options, longest)) for data, first in parts
            ]
            return self._encoded(await ticket.run(tasks, cost))

    async def count_tokens(self, raw: bytes) -> bytes:
        with Ticket(self.scheduler, raw) as ticket:
            request = await self._outline(raw)
            head = pb.CountTokensRequest.FromString(request.head)
            options = pb.EncodeOptions(add_special_tokens=optional(head, "add_special_tokens"))
            key = head.tokenizer, options.SerializeToString()
            plan = self._catalog.plan(*key)
            parts = self.scheduler.cut(request, plan.byte_cost, plan.item_cost)
            tasks = [Task(jobs.count, data, (first, *key)) for data, first in parts]
            return self._encoded(await ticket.run(tasks, _encoding_cost(plan, request)))

    async def encode_chat(self, raw: bytes) -> bytes:
        # A template is a program, so however small the request, only a worker may run it.
        timeout = Timeout(self._limits.chat_timeout, "--chat-timeout")
        with Ticket(self.scheduler, raw) as ticket:
            return self._encoded(await ticket.run([Task(jobs.chat, raw)], math.inf, timeout))

    async def decode(self, raw: bytes) -> bytes:
        with Ticket(self.scheduler, raw) as ticket:
            tasks = [Task(jobs.decode_one, raw)]
            return self._decoded(await ticket.run(tasks, len(raw) * _DECODE_BYTE_COST))

    async def decode_batch(self, raw: bytes) -> bytes:
        with Ticket(self.scheduler, raw) as ticket:
            request = await self._outline(raw)
            head = pb.DecodeBatchRequest.FromString(request.head)
            how = self._catalog.name(head.tokenizer), optional(head, "skip_special_tokens", True)
            parts = self.scheduler.cut(request, _DECODE_BYTE_COST, _SEQUENCE_COST)
            tasks = [Task(jobs.decode, data, (first, *how)) for data, first in parts]
            cost = len(raw) * _DECODE_BYTE_COST + len(request.ends) * _SEQUENCE_COST
            return self._decoded(await ticket.run(tasks, cost))

    async def look_up_tokens(self, raw: bytes) -> bytes:
        with Ticket(self.scheduler, raw) as ticket:
            tasks = [Task(jobs.look_up, raw)]
            return self._join(await ticket.run(tasks, len(raw) * _LOOKUP_BYTE_COST))

    async def get_tokenizer(self, raw: bytes) -> bytes:
        name = self._catalog.name(pb.GetTokenizerRequest.FromString(raw).tokenizer)
        return pb.GetTokenizerResponse(info=self._infos[name]).SerializeToString()

    async def list_tokenizers(self, raw: bytes) -> bytes:
        return pb.ListTokenizersResponse(tokenizers=self._infos.values()).SerializeToString()

    async def tokenizer_of(self, raw: bytes) -> str:
        """The configured name that a batch asks for."""
        head = (await self._outline(raw)).head
        return self._catalog.name(pb.EncodeBatchRequest.FromString(head).tokenizer)

    async def _outline(self, raw: bytes) -> Outline:
        return await outline(raw, self._limits.max_batch_inputs)

    def _encoded(self, results: Sequence[Result]) -> bytes:
        for _, tokens in results:
            self._metrics.encoded_tokens += tokens
        return self._join(results)

    def _decoded(self, results: Sequence[Result]) -> bytes:
        for _, tokens in results:
            self._metrics.decoded_tokens += tokens
        return self._join(results)

    def _join(self, results: Sequence[Result]) -> bytes:
        reply = b"".join([piece for piece, _ in results])
        check_reply_size(len(reply), self._limits.max_reply_bytes)
        return reply


def _encoding_cost(plan: Plan, request: Outline) -> float:
    if plan.overflows:  # the windows of two short texts can multiply into millions
        return math.inf
    size, count = len(request.raw), len(request.ends) or 1
    # A text has about as many tokens as bytes at most.
    fixed = count * plan.item_cost + plan.padding_cost(count, size)
    cost, cost_as_words = fixed + size * plan.byte_cost, fixed + size * PYTHON_BYTE_COST
    if cost <= LOOP_COST < cost_as_words and _has_words(request):
        return cost_as_words
    return cost


def _has_words(request: Outline) -> bool:
    """Words are encoded one at a time, and so at Python's speed on either path."""
    inputs = pb.EncodeBatchRequest.FromString(request.raw).inputs
    return any(each.HasField("words") or each.HasField("pair_words") for each in inputs)
