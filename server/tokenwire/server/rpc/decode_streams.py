"""DecodeStream and DecodeBatchStream. They run on the loop, where their sequences live."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tokenwire.engine import ChatDelta, InputError
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.duplex import Duplex
from tokenwire.server.core.sequence_limits import SequenceLimits
from tokenwire.server.core.sequences import Failed, Finished, Sequences, as_delta
from tokenwire.server.errors import over_limit
from tokenwire.server.rpc.batch_step import BatchStep, UsualSteps
from tokenwire.server.rpc.messages import add_calls_and_parts, finish_message, sequence_config
from tokenwire.server.rpc.wire import has_more_values, header, parse
from tokenwire.v1 import tokenizer_pb2 as pb

_Request = TypeVar("_Request", pb.DecodeStreamRequest, pb.DecodeBatchStreamRequest)

# The key of DecodeStream's one sequence.
_ONLY = 0
# About what it takes to hold an open, a stop string, a sequence's key or a close, and to answer it.
_VALUE_BYTES = 128
# A smaller message cannot hold enough of them to be worth counting before it is parsed.
_LARGE_MESSAGE = 2**18
_ONE_ID = header(pb.DecodeStreamRequest.IDS_FIELD_NUMBER, 4)
_TEXT = pb.DecodeStreamResponse.TEXT_FIELD_NUMBER


class DecodeStreams:
    def __init__(self, catalog: Catalog, limits: SequenceLimits) -> None:
        self._catalog, self._limits = catalog, limits

    async def single(self, duplex: Duplex) -> None:
        request = await self._read(duplex, pb.DecodeStreamRequest)
        with self._sequences(duplex, request.tokenizer if request else "") as sequences:
            config = sequence_config(request.config if request else pb.DecodeConfig())
            fingerprint, end = await sequences.open(_ONLY, config)
            del config  # an idle stream should not keep its prompt
            opening = pb.DecodeStreamResponse(fingerprint=fingerprint).SerializeToString()
            at_once = partial(self._one_id, sequences)
            while request:
                reply = (
                    _reply(as_delta(""), end) if end else await self._advance(sequences, request)
                )
                await duplex.write(reply + opening)
                end, request, opening, reply = None, None, b"", b""
                request = await self._read(duplex, pb.DecodeStreamRequest, at_once)
                if request and request.HasField("config"):
                    raise InputError("config may be sent only in a stream's first message")
            if sequences.streams:
                end = sequences.close(_ONLY)
                await duplex.write(_reply(end.held, end))

    def _one_id(self, sequences: Sequences, raw: bytes) -> bytes | None:
        """The reply to the usual message, which is one id and nothing else."""
        stream = sequences.streams.get(_ONLY)
        if raw[:-4] != _ONE_ID or not stream:
            return None
        sequences.call.counts.decoded += 1
        release = stream.step(int.from_bytes(raw[-4:], "little", signed=True))
        if type(release) is str and not stream.finish:
            return _text_reply(release)
        return _reply(as_delta(release), sequences.settle(_ONLY))

    async def _advance(self, sequences: Sequences, request: pb.DecodeStreamRequest) -> bytes:
        if not sequences.streams:
            return b""
        count = len(request.ids)
        sequences.call.counts.decoded += count
        return _reply(await sequences.feed(_ONLY, request.ids, 0, count), sequences.settle(_ONLY))

    async def batch(self, duplex: Duplex) -> None:
        if not (request := await self._read(duplex, pb.DecodeBatchStreamRequest)):
            return
        with self._sequences(duplex, request.tokenizer) as sequences:
            at_once = UsualSteps(sequences)
            while request:
                await duplex.write(await self._step(sequences, request))
                del request  # an idle stream should not keep its prompts
                request = await self._read(duplex, pb.DecodeBatchStreamRequest, at_once)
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
        at_once: Callable[[bytes], bytes | None] | None = None,
    ) -> _Request | None:
        if (raw := await duplex.read(at_once)) is None:
            return None
        if len(raw) > _LARGE_MESSAGE:
            limit = self._limits.settings.max_reply_bytes
            if await has_more_values(raw, kind.DESCRIPTOR, limit // _VALUE_BYTES):
                what = f"the message has too many values, at {_VALUE_BYTES} bytes each"
                raise over_limit(what, limit, "--max-reply-bytes", "split it")
        return parse(kind, raw)

    async def _step(self, sequences: Sequences, request: pb.DecodeBatchStreamRequest) -> bytes:
        reply = await BatchStep(sequences, request).apply()
        sequences.call.counts.decoded += len(request.ids)
        return reply


def _reply(delta: ChatDelta, end: Finished | Failed | None) -> bytes:
    response = pb.DecodeStreamResponse(
        text=delta.content, reasoning=delta.reasoning, finish=end and finish_message(end)
    )
    add_calls_and_parts(response, _ONLY, delta)
    return response.SerializeToString()


def _text_reply(text: str) -> bytes:
    content = text.encode()
    return header(_TEXT, len(content)) + content
