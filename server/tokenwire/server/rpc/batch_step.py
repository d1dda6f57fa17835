"""One message of DecodeBatchStream, applied a slice at a time."""

from tokenwire.engine import InputError
from tokenwire.engine.unstable import step_each
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.sequences import SEQUENCE_EFFORT, SLICE, Sequences
from tokenwire.server.errors import check_reply_size
from tokenwire.server.rpc.messages import finish_message, sequence_config
from tokenwire.v1 import tokenizer_pb2 as pb


class BatchStep:
    def __init__(
        self, sequences: Sequences, entry: Entry, request: pb.DecodeBatchStreamRequest
    ) -> None:
        self._sequences, self._entry, self._request = sequences, entry, request
        self.reply = pb.DecodeBatchStreamResponse()
        self._unknown: set[int] = set()
        # The reply so far. It is serialized as it grows, so that its size is known.
        self._serialized = bytearray()

    async def apply(self) -> bytes:
        sequences, request = self._sequences, self._request
        await self._check_columns()
        for opening in request.opens:
            config = sequence_config(opening.config)
            if end := await sequences.open(opening.sequence_id, self._entry, config):
                self.reply.finishes.append(finish_message(end))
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
            self.reply.finishes.append(finish_message(self._sequences.close(key)))
        elif key not in self._unknown:
            self._unknown.add(key)
            self.reply.unknown_sequence_ids.append(key)

    def _flush(self) -> None:
        self._serialized += self.reply.SerializeToString()
        self.reply = pb.DecodeBatchStreamResponse()
        check_reply_size(len(self._serialized), self._entry.max_reply_bytes)
