"""The DecodeStream and DecodeBatchStream methods, which run wholly on the event loop."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tokenwire.engine import ChatDelta, InputError
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.duplex import Duplex
from tokenwire.server.core.sequence_limits import SequenceLimits
from tokenwire.server.core.sequences import SequenceFailed, SequenceFinished, Sequences, as_delta
from tokenwire.server.errors import over_limit
from tokenwire.server.rpc.batch_step import BatchStep, OneIdSteps
from tokenwire.server.rpc.messages import add_calls_and_parts, finish_message, sequence_config
from tokenwire.server.rpc.wire import has_more_values, header, parse
from tokenwire.v1 import tokenizer_pb2 as pb

_Request = TypeVar("_Request", pb.DecodeStreamRequest, pb.DecodeBatchStreamRequest)

# The key of DecodeStream's one sequence.
_ONLY = 0
# Roughly the memory needed to parse and answer one value of a request, such as an open, a stop
# string, a sequence's key or a close.
_VALUE_BYTES = 128
# A smaller message cannot hold enough values to be worth counting before it is parsed.
_LARGE_MESSAGE = 2**18
_ONE_ID = header(pb.DecodeStreamRequest.IDS_FIELD_NUMBER, 4)
_TEXT = pb.DecodeStreamResponse.TEXT_FIELD_NUMBER


class DecodeStreams:
    """The two streaming decode methods of one serving process."""

    def __init__(self, catalog: Catalog, limits: SequenceLimits) -> None:
        self._catalog, self._limits = catalog, limits

    async def single(self, duplex: Duplex) -> None:
        """Serve a DecodeStream call, which has one sequence and answers every message."""
        request = await self._read(duplex, pb.DecodeStreamRequest)
        with self._sequences(duplex, request.tokenizer if request else "") as sequences:
            config = sequence_config(request.config if request else pb.DecodeConfig())
            fingerprint, end = await sequences.open(_ONLY, config)
            del config  # An idle stream should not keep its prompt in memory.
            opening = pb.DecodeStreamResponse(fingerprint=fingerprint).SerializeToString()
            fast_path = partial(self._one_id, sequences)
            while request:
                response = (
                    _response(as_delta(""), end) if end else await self._advance(sequences, request)
                )
                await duplex.write(response + opening)
                end, request, opening, response = None, None, b"", b""
                request = await self._read(duplex, pb.DecodeStreamRequest, fast_path)
                if request and request.HasField("config"):
                    raise InputError("config may be sent only in a stream's first message")
            if sequences.streams:
                end = sequences.close(_ONLY)
                await duplex.write(_response(end.held, end))

    def _one_id(self, sequences: Sequences, raw: bytes) -> bytes | None:
        """Answer the usual message, which holds one id alone. Return None for any other."""
        stream = sequences.streams.get(_ONLY)
        if raw[:-4] != _ONE_ID or not stream:
            return None
        sequences.call.counts.decoded += 1
        release = stream.step(int.from_bytes(raw[-4:], "little", signed=True))
        if type(release) is str and not stream.finish:
            return _text_response(release)
        return _response(as_delta(release), sequences.settle(_ONLY))

    async def _advance(self, sequences: Sequences, request: pb.DecodeStreamRequest) -> bytes:
        """Feed a message's ids and return the response, which is empty once the sequence ended."""
        if not sequences.streams:
            return b""
        count = len(request.ids)
        sequences.call.counts.decoded += count
        return _response(
            await sequences.feed(_ONLY, request.ids, 0, count), sequences.settle(_ONLY)
        )

    async def batch(self, duplex: Duplex) -> None:
        """Serve a DecodeBatchStream call, in which each message is a step for many sequences."""
        if not (request := await self._read(duplex, pb.DecodeBatchStreamRequest)):
            return
        with self._sequences(duplex, request.tokenizer) as sequences:
            fast_path = OneIdSteps(sequences)
            while request:
                await duplex.write(await self._step(sequences, request))
                del request  # An idle stream should not keep its prompts in memory.
                request = await self._read(duplex, pb.DecodeBatchStreamRequest, fast_path)
            if sequences.streams:
                closing = pb.DecodeBatchStreamRequest(closes=sequences.streams)
                await duplex.write(await self._step(sequences, closing))

    def _sequences(self, duplex: Duplex, name: str) -> Sequences:
        duplex.call.choose(self._catalog, name)
        find_entry = partial(self._catalog.find, duplex.call.counts.name)
        return Sequences(self._limits, find_entry, duplex.call)

    async def _read(
        self,
        duplex: Duplex,
        kind: type[_Request],
        fast_path: Callable[[bytes], bytes | None] | None = None,
    ) -> _Request | None:
        """Return the next parsed request, refusing one that would take too much memory to parse."""
        if (raw := await duplex.read(fast_path)) is None:
            return None
        if len(raw) > _LARGE_MESSAGE:
            limit = self._limits.settings.max_reply_bytes
            if await has_more_values(raw, kind.DESCRIPTOR, limit // _VALUE_BYTES):
                what = f"the message has too many values, at {_VALUE_BYTES} bytes each"
                raise over_limit(what, limit, "--max-reply-bytes", "split it")
        return parse(kind, raw)

    async def _step(self, sequences: Sequences, request: pb.DecodeBatchStreamRequest) -> bytes:
        response = await BatchStep(sequences, request).apply()
        sequences.call.counts.decoded += len(request.ids)
        return response


def _response(delta: ChatDelta, end: SequenceFinished | SequenceFailed | None) -> bytes:
    response = pb.DecodeStreamResponse(
        text=delta.content, reasoning=delta.reasoning, finish=end and finish_message(end)
    )
    add_calls_and_parts(response, _ONLY, delta)
    return response.SerializeToString()


def _text_response(text: str) -> bytes:
    content = text.encode()
    return header(_TEXT, len(content)) + content
