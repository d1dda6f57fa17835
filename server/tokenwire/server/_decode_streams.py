"""DecodeStream and DecodeBatchStream. They run on the loop, where their sequences live."""

from typing import TypeVar

from tokenwire.engine import InputError
from tokenwire.engine._decoding import step_each
from tokenwire.server._calls import Duplex
from tokenwire.server._catalog import Catalog
from tokenwire.server._errors import check_reply_size, over_limit
from tokenwire.server._metrics import Metrics
from tokenwire.server._sequences import SEQUENCE_EFFORT, SLICE, Ledger, Sequences
from tokenwire.server._wire import has_more_entries
from tokenwire.v1 import tokenizer_pb2 as pb

_Request = TypeVar("_Request", pb.DecodeStreamRequest, pb.DecodeBatchStreamRequest)

# The key of DecodeStream's one sequence.
_ONLY = 0
# About what it takes to hold an open, a stop string, an entry or a close, and to answer it.
_ENTRY_BYTES = 128
# A smaller message cannot hold enough of them to be worth counting before it is parsed.
_LARGE_MESSAGE = 2**18


class DecodeStreams:
    def __init__(self, catalog: Catalog, metrics: Metrics) -> None:
        self._catalog, self._metrics = catalog, metrics
        self.ledger = Ledger(catalog.limits)

    async def single(self, call: Duplex) -> None:
        request = await self._read(call, pb.DecodeStreamRequest)
        name = request.tokenizer if request else ""
        with Sequences(self._catalog.find(name), self.ledger) as sequences:
            finish = await sequences.open(_ONLY, request.config if request else pb.DecodeConfig())
            while request:
                if finish:
                    await call.write(pb.DecodeStreamResponse(finish=finish).SerializeToString())
                    finish = None
                else:
                    await call.write(await self._advance(sequences, request))
                del request  # an idle stream should not keep its prompt
                request = await self._read(call, pb.DecodeStreamRequest)
                if request and request.HasField("config"):
                    raise InputError("config may be sent only in a stream's first message")
            if sequences.streams:
                finish = sequences.close(_ONLY)
                text, finish.text = finish.text, ""
                reply = pb.DecodeStreamResponse(text=text, finish=finish)
                await call.write(reply.SerializeToString())

    async def _advance(self, sequences: Sequences, request: pb.DecodeStreamRequest) -> bytes:
        if not (stream := sequences.streams.get(_ONLY)):
            return b""
        ids = request.ids
        count = len(ids)
        self._metrics.decoded_tokens += count
        text = stream.step(ids[0]) if count == 1 else await sequences.feed(stream, ids, 0, count)
        finish = sequences.close(_ONLY) if stream.finish else None
        return pb.DecodeStreamResponse(text=text, finish=finish).SerializeToString()

    async def batch(self, call: Duplex) -> None:
        if not (request := await self._read(call, pb.DecodeBatchStreamRequest)):
            return
        with Sequences(self._catalog.find(request.tokenizer), self.ledger) as sequences:
            while request:
                await call.write(await self._step(sequences, request))
                del request  # an idle stream should not keep its prompts
                request = await self._read(call, pb.DecodeBatchStreamRequest)
            if sequences.streams:
                closing = pb.DecodeBatchStreamRequest(closes=sequences.streams)
                await call.write(await self._step(sequences, closing))

    async def _read(self, call: Duplex, kind: type[_Request]) -> _Request | None:
        if (raw := await call.read()) is None:
            return None
        if len(raw) > _LARGE_MESSAGE:
            limit = self._catalog.limits.max_reply_bytes
            if await has_more_entries(raw, kind.DESCRIPTOR, limit // _ENTRY_BYTES):
                what = f"the message has too many entries, at {_ENTRY_BYTES} bytes each"
                raise over_limit(what, limit, "--max-reply-bytes", "split it")
        return kind.FromString(raw)

    async def _step(self, sequences: Sequences, request: pb.DecodeBatchStreamRequest) -> bytes:
        step = _Step(sequences, request, self._catalog.limits.max_reply_bytes)
        reply = await step.apply()
        self._metrics.decoded_tokens += len(request.ids)
        return reply


class _Step:
    """One DecodeBatchStream message, applied a slice at a time."""

    def __init__(
        self, sequences: Sequences, request: pb.DecodeBatchStreamRequest, max_reply: int
    ) -> None:
        self._sequences, self._request, self._max_reply = sequences, request, max_reply
        self._reply = pb.DecodeBatchStreamResponse()
        self._unknown: set[int] = set()
        # The reply so far. It is serialized as it grows, so that its size is known.
        self._serialized = bytearray()

    async def apply(self) -> bytes:
        sequences, request = self._sequences, self._request
        await self._check_columns()
        for opening in request.opens:
            if finish := await sequences.open(opening.sequence_id, opening.config):
                self._reply.finishes.append(finish)
                self._flush()
        if request.counts:
            await self._feed_runs()
        else:
            await self._feed_singles()
        for key in request.closes:
            self._end(key)
            self._flush()
            await sequences.pace(SEQUENCE_EFFORT)
        return bytes(self._serialized)

    async def _check_columns(self) -> None:
        request = self._request
        entries, counts = len(request.sequence_ids), request.counts
        if counts and len(counts) != entries:
            raise InputError(f"counts has {len(counts)} entries, and sequence_ids has {entries}")
        expected = 0 if counts else entries
        for start in range(0, len(counts), 16 * SLICE):
            some = counts[start : start + 16 * SLICE]
            expected += sum(some)
            await self._sequences.pace(len(some) // 16)
        if expected != len(request.ids):
            source = "counts" if counts else "sequence_ids, with no counts,"
            raise InputError(f"ids has {len(request.ids)} entries, and {source} needs {expected}")

    async def _feed_singles(self) -> None:
        sequences, request = self._sequences, self._request
        for start in range(0, len(request.ids), SLICE):
            if start:
                await sequences.pace(SLICE)
            keys = request.sequence_ids[start : start + SLICE]
            texts, notable = step_each(sequences.streams, keys, request.ids[start : start + SLICE])
            self._reply.texts.extend(texts)
            for index in notable:
                self._end(keys[index])
            self._flush()

    async def _feed_runs(self) -> None:
        sequences, request = self._sequences, self._request
        start = 0
        for key, count in zip(request.sequence_ids, request.counts, strict=True):
            stream = sequences.streams.get(key)
            text = await sequences.feed(stream, request.ids, start, start + count) if stream else ""
            start += count
            self._reply.texts.append(text)
            if not stream or stream.finish:
                self._end(key)
            self._flush()
            await sequences.pace(1)

    def _end(self, key: int) -> None:
        """Report a sequence's Finish, or that there is no such sequence."""
        if key in self._sequences.streams:
            self._reply.finishes.append(self._sequences.close(key))
        elif key not in self._unknown:
            self._unknown.add(key)
            self._reply.unknown_sequence_ids.append(key)

    def _flush(self) -> None:
        self._serialized += self._reply.SerializeToString()
        self._reply = pb.DecodeBatchStreamResponse()
        check_reply_size(len(self._serialized), self._max_reply)
