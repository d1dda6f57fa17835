"""DecodeStream and DecodeBatchStream. They run on the loop, where their sequences live."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tokenwire.engine import InputError
from tokenwire.engine.unstable import step_each
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.gate import Duplex
from tokenwire.server.core.sequences import SEQUENCE_EFFORT, SLICE, Ledger, Sequences
from tokenwire.server.errors import check_reply_size, over_limit
from tokenwire.server.rpc.wire import has_more_entries, header
from tokenwire.server.telemetry.metrics import Metrics
from tokenwire.v1 import tokenizer_pb2 as pb

_Request = TypeVar("_Request", pb.DecodeStreamRequest, pb.DecodeBatchStreamRequest)

# The key of DecodeStream's one sequence.
_ONLY = 0
# About what it takes to hold an open, a stop string, an entry or a close, and to answer it.
_ENTRY_BYTES = 128
# A smaller message cannot hold enough of them to be worth counting before it is parsed.
_LARGE_MESSAGE = 2**18
# The most that a slice of ids takes, each with its sequence's key.
_SMALL_STEP = 16 * SLICE
_ONE_ID = header(pb.DecodeStreamRequest.IDS_FIELD_NUMBER, 4)
_TEXT = pb.DecodeStreamResponse.TEXT_FIELD_NUMBER


class DecodeStreams:
    def __init__(self, catalog: Catalog, metrics: Metrics) -> None:
        self._catalog, self._metrics = catalog, metrics
        self.ledger = Ledger(catalog.limits)

    async def single(self, call: Duplex) -> None:
        request = await self._read(call, pb.DecodeStreamRequest)
        name = request.tokenizer if request else ""
        with Sequences(self._catalog.find(name), self.ledger) as sequences:
            finish = await sequences.open(_ONLY, request.config if request else pb.DecodeConfig())
            at_once = partial(self._one_id, sequences)
            while request:
                if finish:
                    await call.write(pb.DecodeStreamResponse(finish=finish).SerializeToString())
                    finish = None
                else:
                    await call.write(await self._advance(sequences, request))
                del request  # an idle stream should not keep its prompt
                request = await self._read(call, pb.DecodeStreamRequest, at_once)
                if request and request.HasField("config"):
                    raise InputError("config may be sent only in a stream's first message")
            if sequences.streams:
                finish = sequences.close(_ONLY)
                text, finish.text = finish.text, ""
                reply = pb.DecodeStreamResponse(text=text, finish=finish)
                await call.write(reply.SerializeToString())

    def _one_id(self, sequences: Sequences, raw: bytes) -> bytes | None:
        """The reply to the usual message, which is one id and nothing else."""
        stream = sequences.streams.get(_ONLY)
        if raw[:-4] != _ONE_ID or not stream:
            return None
        self._metrics.decoded_tokens += 1
        return _single_reply(
            sequences, stream.step(int.from_bytes(raw[-4:], "little", signed=True))
        )

    async def _advance(self, sequences: Sequences, request: pb.DecodeStreamRequest) -> bytes:
        if not (stream := sequences.streams.get(_ONLY)):
            return b""
        count = len(request.ids)
        self._metrics.decoded_tokens += count
        return _single_reply(sequences, await sequences.feed(stream, request.ids, 0, count))

    async def batch(self, call: Duplex) -> None:
        if not (request := await self._read(call, pb.DecodeBatchStreamRequest)):
            return
        with Sequences(self._catalog.find(request.tokenizer), self.ledger) as sequences:
            at_once = partial(self._one_id_each, sequences)
            while request:
                await call.write(await self._step(sequences, request))
                del request  # an idle stream should not keep its prompts
                request = await self._read(call, pb.DecodeBatchStreamRequest, at_once)
            if sequences.streams:
                closing = pb.DecodeBatchStreamRequest(closes=sequences.streams)
                await call.write(await self._step(sequences, closing))

    def _one_id_each(self, sequences: Sequences, raw: bytes) -> bytes | None:
        """The reply to the usual step, in which no sequence opens or closes."""
        if len(raw) > _SMALL_STEP:
            return None
        request = pb.DecodeBatchStreamRequest.FromString(raw)
        keys, ids = request.sequence_ids[:], request.ids[:]
        if request.opens or request.closes or request.counts or not len(keys) == len(ids) <= SLICE:
            return None
        self._metrics.decoded_tokens += len(ids)
        step = _Step(sequences, request, self._catalog.limits.max_reply_bytes)
        step.feed_each(keys, ids)
        return step.reply.SerializeToString()

    async def _read(
        self,
        call: Duplex,
        kind: type[_Request],
        at_once: Callable[[bytes], bytes | None] | None = None,
    ) -> _Request | None:
        if (raw := await call.read(at_once)) is None:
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


def _single_reply(sequences: Sequences, text: str) -> bytes:
    if sequences.streams[_ONLY].finish:
        return pb.DecodeStreamResponse(text=text, finish=sequences.close(_ONLY)).SerializeToString()
    content = text.encode()
    return header(_TEXT, len(content)) + content


class _Step:
    """One DecodeBatchStream message, applied a slice at a time."""

    def __init__(
        self, sequences: Sequences, request: pb.DecodeBatchStreamRequest, max_reply: int
    ) -> None:
        self._sequences, self._request, self._max_reply = sequences, request, max_reply
        self.reply = pb.DecodeBatchStreamResponse()
        self._unknown: set[int] = set()
        # The reply so far. It is serialized as it grows, so that its size is known.
        self._serialized = bytearray()

    async def apply(self) -> bytes:
        sequences, request = self._sequences, self._request
        await self._check_columns()
        for opening in request.opens:
            if finish := await sequences.open(opening.sequence_id, opening.config):
                self.reply.finishes.append(finish)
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
            some = slice(start, start + SLICE)
            self.feed_each(request.sequence_ids[some], request.ids[some])
            self._flush()

    def feed_each(self, keys: list[int], ids: list[int]) -> None:
        texts, notable = step_each(self._sequences.streams, keys, ids)
        self.reply.texts.extend(texts)
        for index in notable:
            self._end(keys[index])

    async def _feed_runs(self) -> None:
        sequences, request = self._sequences, self._request
        start = 0
        for key, count in zip(request.sequence_ids, request.counts, strict=True):
            stream = sequences.streams.get(key)
            text = await sequences.feed(stream, request.ids, start, start + count) if stream else ""
            start += count
            self.reply.texts.append(text)
            if not stream or stream.finish:
                self._end(key)
            self._flush()
            await sequences.pace(1)

    def _end(self, key: int) -> None:
        """Report a sequence's Finish, or that there is no such sequence."""
        if key in self._sequences.streams:
            self.reply.finishes.append(self._sequences.close(key))
        elif key not in self._unknown:
            self._unknown.add(key)
            self.reply.unknown_sequence_ids.append(key)

    def _flush(self) -> None:
        self._serialized += self.reply.SerializeToString()
        self.reply = pb.DecodeBatchStreamResponse()
        check_reply_size(len(self._serialized), self._max_reply)
