"""Answering one message of DecodeBatchStream, which is one *step* for many sequences."""

from array import array
from collections.abc import Sequence

from tokenwire.engine import ChatDelta, InputError
from tokenwire.engine.unstable import REASONING, Lockstep, Release
from tokenwire.server.core.sequences import (
    SEQUENCE_EFFORT,
    SLICE,
    SequenceFailed,
    SequenceFinished,
    Sequences,
)
from tokenwire.server.errors import check_response_size
from tokenwire.server.rpc.messages import add_calls_and_parts, finish_message, sequence_config
from tokenwire.server.rpc.wire import header, parse
from tokenwire.v1 import tokenizer_pb2 as pb

_TEXTS_TAG = header(pb.DecodeBatchStreamResponse.TEXTS_FIELD_NUMBER, 0)[0]
_NO_REQUEST = pb.DecodeBatchStreamRequest()
# The fast path parses no step with more bytes than this, which is enough for a slice of ids and
# their keys.
_SMALL_STEP = 16 * SLICE


class OneIdSteps:
    """The fast path for a small step that gives each sequence one id, and opens and closes none.

    Calling it with a request returns the response, or None if the step needs a `BatchStep`.
    """

    def __init__(self, sequences: Sequences) -> None:
        self._sequences = sequences
        # The last step's keys, and all of its bytes before the ids. Most steps repeat those bytes,
        # and then need no parsing.
        self._keys: list[int] = []
        self._head: bytes | None = None
        # The streams with those keys, if they are plain and none has opened or closed since.
        self._lockstep: Lockstep | None = None

    def __call__(self, raw: bytes) -> bytes | None:
        sequences, lockstep, self._lockstep = self._sequences, self._lockstep, None
        if sequences.has_replies and sequences.has_backlog:
            return None
        start = len(raw) - 4 * len(self._keys)
        if start > 0 and raw[:start] == self._head:
            ids = raw[start:]
        elif (read := self._read(raw)) is None:
            return None
        else:
            ids, lockstep = read, None
        sequences.call.counts.decoded += len(self._keys)
        if sequences.has_replies:
            step = BatchStep(sequences, _NO_REQUEST)
            step.feed_each(self._keys, ids)
            return step.finished()
        lockstep = lockstep or Lockstep(map(sequences.streams.get, self._keys))
        texts = lockstep.step_texts(ids, _TEXTS_TAG)
        if not lockstep.ended:
            self._lockstep = lockstep
            return texts
        step = BatchStep(sequences, _NO_REQUEST)
        for index in lockstep.ended:
            step.settle(self._keys[index])
        return texts + step.finished()

    def _read(self, raw: bytes) -> bytes | None:
        """Keep a step's keys and return its packed ids, or None if the fast path cannot take it."""
        if len(raw) > _SMALL_STEP:
            return None
        request = parse(pb.DecodeBatchStreamRequest, raw)
        count = len(request.ids)
        if request.opens or request.closes or request.counts:
            return None
        if not len(request.sequence_ids) == count <= SLICE:
            return None
        # The ids are known to be the last bytes only if the caller serializes a step as we do.
        request.DiscardUnknownFields()
        is_usual = request.SerializeToString() == raw
        self._keys = request.sequence_ids[:]
        self._head = raw[: len(raw) - 4 * count] if is_usual else None
        return array("i", request.ids[:]).tobytes()


class BatchStep:
    """One step of any kind, and the response that is being built for it."""

    def __init__(self, sequences: Sequences, request: pb.DecodeBatchStreamRequest) -> None:
        self._sequences, self._request = sequences, request
        self._response = pb.DecodeBatchStreamResponse()
        self._unknown: set[int] = set()
        # The response so far. It is serialized as it grows, so that its size is known.
        self._serialized = bytearray()
        # The `reasonings` column is sent only if some entry has reasoning, which is not known until
        # the end.
        self._reasonings: list[str] = []
        self._reasoning_size = 0

    async def apply(self) -> bytes:
        """Open, feed and close the step's sequences, in that order, and return the response."""
        sequences, request = self._sequences, self._request
        await self._check_columns()
        for opening in request.opens:
            config = sequence_config(opening.config)
            fingerprint, end = await sequences.open(opening.sequence_id, config)
            self._response.fingerprints.append(fingerprint)
            if end:
                self._report(end)
                self._flush()
        if request.counts:
            await self._feed_runs(request.sequence_ids, request.counts, 0)
        else:
            await self._feed_singles()
        for key in request.closes:
            if key in sequences.streams:
                await sequences.pace_backlog(key)
                self._report(sequences.close(key))
            else:
                self._report_unknown(key)
            self._flush()
            await sequences.pace(SEQUENCE_EFFORT)
        return self.finished()

    def finished(self) -> bytes:
        """Return the whole serialized response."""
        if any(self._reasonings):
            self._response.reasonings.extend(self._reasonings)
        return bytes(self._serialized) + self._response.SerializeToString()

    async def _check_columns(self) -> None:
        """Refuse a step whose `sequence_ids`, `counts` and `ids` disagree in length."""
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
        """Feed a step that has no `counts`, and so has one id for each entry."""
        sequences, request = self._sequences, self._request
        for start in range(0, len(request.ids), SLICE):
            if start:
                await sequences.pace(SLICE)
            some = slice(start, start + SLICE)
            keys = request.sequence_ids[some]
            if sequences.has_backlog:
                await self._feed_runs(keys, [1] * len(keys), start)
            else:
                self.feed_each(keys, array("i", request.ids[some]).tobytes())
                self._flush()

    def feed_each(self, keys: list[int], ids: bytes) -> None:
        """Give each sequence in `keys` one id from the packed array `ids`, without a pause."""
        streams = self._sequences.streams
        lockstep = Lockstep(map(streams.get, keys))
        if self._sequences.has_replies:
            self._add_mixed(keys, lockstep.step(ids))
        else:
            self._serialized += lockstep.step_texts(ids, _TEXTS_TAG)
        for index in lockstep.ended:
            self.settle(keys[index])
        for index in lockstep.deltas:
            if keys[index] in streams:
                self.settle(keys[index])

    def _add_mixed(self, keys: list[int], releases: list[Release]) -> None:
        """Add what sequences released, which may be text, reasoning or parts of tool calls."""
        texts = [each if type(each) is str else "" for each in releases]
        reasonings, add_call = [""] * len(texts), self._response.tool_calls.add
        for index, release in enumerate(releases):
            if type(release) is tuple:
                label, text = release
                if label == REASONING:
                    reasonings[index] = text
                else:
                    add_call(sequence_id=keys[index], index=label, arguments=text)
            elif type(release) is ChatDelta:
                texts[index], reasonings[index] = release.content, release.reasoning
                add_calls_and_parts(self._response, keys[index], release)
        self._add(texts, reasonings)

    def _add(self, texts: list[str], reasonings: list[str]) -> None:
        self._response.texts.extend(texts)
        self._reasonings += reasonings
        self._reasoning_size += len("".join(reasonings))

    async def _feed_runs(self, keys: Sequence[int], counts: Sequence[int], start: int) -> None:
        """Feed each entry its count of ids, with pauses. The first id is at index `start`."""
        sequences, request = self._sequences, self._request
        for key, count in zip(keys, counts, strict=True):
            delta = ChatDelta("", "", [])
            if key in sequences.streams:
                delta = await sequences.feed(key, request.ids, start, start + count)
            start += count
            self._add([delta.content], [delta.reasoning])
            add_calls_and_parts(self._response, key, delta)
            self.settle(key)
            self._flush()
            await sequences.pace(1)

    def settle(self, key: int) -> None:
        """Report a sequence in the response if its step has ended it, or if it is not open."""
        if key not in self._sequences.streams:
            self._report_unknown(key)
        elif end := self._sequences.settle(key):
            self._report(end)

    def _report(self, end: SequenceFinished | SequenceFailed) -> None:
        finish = finish_message(end)
        if isinstance(end, SequenceFinished):
            finish.text, finish.reasoning = end.held.content, end.held.reasoning
            add_calls_and_parts(self._response, end.key, end.held)
        self._response.finishes.append(finish)

    def _report_unknown(self, key: int) -> None:
        if key not in self._unknown:
            self._unknown.add(key)
            self._response.unknown_sequence_ids.append(key)

    def _flush(self) -> None:
        """Serialize the response so far, and refuse it if it has grown too large."""
        self._serialized += self._response.SerializeToString()
        self._response = pb.DecodeBatchStreamResponse()
        limit = self._sequences.call.gate.settings.max_reply_bytes
        check_response_size(len(self._serialized) + self._reasoning_size, limit)
