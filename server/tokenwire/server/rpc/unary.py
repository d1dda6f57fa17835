"""The calls that answer one request with one reply.

Each reads only its request's head on the loop, to find the entry and the cost. The rest is parsed
by its job, wherever that runs.
"""

import random
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache

from tokenwire.server.core import costs
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.plan import Extent, PlanOptions
from tokenwire.server.core.scheduler import Scheduler, Ticket
from tokenwire.server.core.tasks import Bytes, Result, Task
from tokenwire.server.errors import check_reply_size
from tokenwire.server.rpc import jobs
from tokenwire.server.rpc.messages import optional, plan_options, tokenizer_info
from tokenwire.server.rpc.wire import Outline, name_in, outline, parse
from tokenwire.server.settings import Settings
from tokenwire.server.telemetry.metrics import Direction, Metrics
from tokenwire.v1 import tokenizer_pb2 as pb

Answer = Callable[[bytes], Awaitable[bytes]]


class UnaryCalls:
    def __init__(
        self, settings: Settings, catalog: Catalog, scheduler: Scheduler, metrics: Metrics
    ) -> None:
        self._settings, self._catalog = settings, catalog
        self._scheduler, self._metrics = scheduler, metrics

    async def encode(self, raw: bytes) -> bytes:
        with Ticket(self._scheduler, len(raw)) as ticket:
            request = await outline(raw, self._settings.max_batch_inputs)
            name, options = _encode_head(request.head)
            entry = self._catalog.find(name)
            cost = entry.plan(options).cost(len(raw), 1, request.has_words)
            task = Task(jobs.ENCODE, entry, raw, (None, options, 0))
            return self._reply(await ticket.run([task], cost), "encode")

    async def encode_batch(self, raw: bytes, stream_name: str | None = None) -> bytes:
        """`stream_name` overrides the request's tokenizer."""
        with Ticket(self._scheduler, len(raw)) as ticket:
            request = await outline(raw, self._settings.max_batch_inputs)
            name, options = _encode_head(request.head)
            entry, count = self._catalog.find(stream_name or name), len(request.starts)
            plan = entry.plan(options)
            plan.check_size(count, Extent())
            cost = plan.cost(len(raw), count, request.has_words)
            parts = self._cut(request, plan.rate)

            longest = 0
            if len(parts) > 1 and plan.needs_measuring:
                if options.dropout_seed is None:  # it must fall the same way twice
                    options = options._replace(dropout_seed=random.getrandbits(64))
                tasks = [Task(jobs.MEASURE, entry, data, (first, options)) for data, first in parts]
                extents = [extent for _, extent in await ticket.run(tasks, cost)]
                lengths, windows, tokens = zip(*extents, strict=True)
                longest = max(lengths)
                plan.check_size(count, Extent(longest, sum(windows), sum(tokens)))

            tasks = [
                Task(jobs.ENCODE_BATCH, entry, data, (first, options, longest))
                for data, first in parts
            ]
            return self._reply(await ticket.run(tasks, cost), "encode")

    async def count_tokens(self, raw: bytes) -> bytes:
        with Ticket(self._scheduler, len(raw)) as ticket:
            request = await outline(raw, self._settings.max_batch_inputs)
            head = parse(pb.CountTokensRequest, request.head)
            entry = self._catalog.find(head.tokenizer)
            options = PlanOptions(add_special_tokens=optional(head, "add_special_tokens", True))
            plan = entry.plan(options)
            cost = plan.cost(len(raw), len(request.starts), request.has_words)
            parts = self._cut(request, plan.rate)
            tasks = [Task(jobs.COUNT, entry, data, (first, options)) for data, first in parts]
            return self._reply(await ticket.run(tasks, cost), "encode")

    async def encode_chat(self, raw: bytes) -> bytes:
        timeout = self._scheduler.chat_timeout
        with Ticket(self._scheduler, len(raw)) as ticket:
            task = Task(jobs.CHAT, self._catalog.find(name_in(raw)), raw)
            return self._reply(
                await ticket.run([task], costs.CHAT.of(len(raw), 1), timeout), "encode"
            )

    async def decode(self, raw: bytes) -> bytes:
        with Ticket(self._scheduler, len(raw)) as ticket:
            task = Task(jobs.DECODE, self._catalog.find(name_in(raw)), raw)
            return self._reply(await ticket.run([task], costs.DECODING.of(len(raw), 1)), "decode")

    async def decode_batch(self, raw: bytes) -> bytes:
        with Ticket(self._scheduler, len(raw)) as ticket:
            request = await outline(raw, self._settings.max_batch_inputs)
            head = parse(pb.DecodeBatchRequest, request.head)
            entry = self._catalog.find(head.tokenizer)
            skip = optional(head, "skip_special_tokens", True)
            parts = self._cut(request, costs.DECODING)
            tasks = [Task(jobs.DECODE_BATCH, entry, data, (skip,)) for data, _ in parts]
            cost = costs.DECODING.of(len(raw), len(request.starts))
            return self._reply(await ticket.run(tasks, cost), "decode")

    async def decode_chat(self, raw: bytes) -> bytes:
        with Ticket(self._scheduler, len(raw)) as ticket:
            task = Task(jobs.DECODE_CHAT, self._catalog.find(name_in(raw)), raw)
            return self._reply(await ticket.run([task], costs.READING.of(len(raw), 1)), "decode")

    async def look_up_tokens(self, raw: bytes) -> bytes:
        with Ticket(self._scheduler, len(raw)) as ticket:
            task = Task(jobs.LOOK_UP, self._catalog.find(name_in(raw)), raw)
            return self._reply(await ticket.run([task], costs.LOOKING_UP.of(len(raw), 0)))

    async def get_tokenizer(self, raw: bytes) -> bytes:
        name = self.name_of(raw)
        info = tokenizer_info(name, self._catalog.find(name).tokenizer)
        return pb.GetTokenizerResponse(info=info).SerializeToString()

    async def list_tokenizers(self, raw: bytes) -> bytes:
        entries = self._catalog.by_name.items()
        infos = [tokenizer_info(name, entry.tokenizer) for name, entry in entries]
        return pb.ListTokenizersResponse(tokenizers=infos).SerializeToString()

    def name_of(self, raw: bytes) -> str:
        """The configured name that a request asks for."""
        return self._catalog.name(name_in(raw))

    def _cut(self, request: Outline, rate: costs.Rate) -> list[tuple[Bytes, int]]:
        cost = rate.of(len(request.raw), len(request.starts))
        return request.cut(costs.part_count(cost, self._scheduler.pool.size), rate)

    def _reply(self, results: Sequence[Result], direction: Direction | None = None) -> bytes:
        """`direction` is how the results' tokens count, if their tallies are of tokens."""
        pieces = []
        for piece, tally in results:
            pieces.append(piece)
            if direction:
                self._metrics.tokens[direction] += tally
        reply = b"".join(pieces)
        check_reply_size(len(reply), self._settings.max_reply_bytes)
        return reply


@lru_cache(maxsize=256)
def _encode_head(head: bytes) -> tuple[str, PlanOptions]:
    """Callers send the same few again and again."""
    message = parse(pb.EncodeBatchRequest, head)
    return message.tokenizer, plan_options(message.options)
