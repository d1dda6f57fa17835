"""The unary methods, and the start of each stream. Both clients take their methods from here."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from google.protobuf.message import Message
from grpc import StatusCode

from tokenwire.v1 import tokenizer_pb2 as pb

from ._errors import ClientError, InvalidArgumentError
from ._messages import (
    chat_request,
    checking,
    config_message,
    encoding_of,
    encodings_of,
    info_of,
    input_message,
    input_messages,
    json_text,
    options_message,
    reply_config_message,
    several,
    token_of,
)
from ._script import Budget, Script, Search, Unary
from ._streams import Batch, Encoder, Reply, Single
from ._values import (
    CallOptions,
    ChatOptions,
    ChatPrompt,
    ChatStreamOptions,
    Chunk,
    EncodeOptions,
    Encoding,
    Field,
    Input,
    PaddedBatch,
    Padding,
    StreamOptions,
    Text,
    TimeoutOption,
    TokenInfo,
    TokenizerInfo,
    Tools,
)

# A server that stops cancels the calls it had queued but not begun. No script sees the caller's
# own cancellation, so here CANCELLED is one more way to lose a replica.
_LOST = (StatusCode.UNAVAILABLE, StatusCode.CANCELLED)
# The number of SERVING in gRPC's health protocol.
_SERVING = 1


@dataclass(frozen=True, slots=True)
class Calls:
    """A client's defaults. Each method's `options` may replace `tokenizer` and `timeout`."""

    tokenizer: str
    timeout: float | None
    retry_for: float

    def encode(
        self,
        text: Text,
        pair: Text | None = None,
        *,
        fields: Collection[Field] = (),
        **options: Unpack[EncodeOptions],
    ) -> Script[Encoding]:
        """Encode a text, or a list of pre-split words, and optionally its pair."""
        with checking():
            request = pb.EncodeRequest(
                input=input_message(text if pair is None else (text, pair)),
                options=options_message(fields, _own(options)),
            )
        reply = yield from self._call("Encode", request, options)
        return encoding_of(reply.encoding, fields)

    def encode_batch(
        self,
        inputs: Iterable[Input],
        *,
        fields: Collection[Field] = (),
        **options: Unpack[EncodeOptions],
    ) -> Script[list[Encoding]]:
        """Encode many inputs across the server's workers. A tuple is a pair."""
        encodings = yield from self._encode_batch(inputs, fields, options)
        return encodings_of(encodings, fields)

    def encode_padded(
        self, inputs: Iterable[Input], **options: Unpack[EncodeOptions]
    ) -> Script[PaddedBatch]:
        """Encode a batch into NumPy arrays, by default padded to its longest. Needs NumPy."""
        import numpy

        _refuse_unknown(options.keys() & {"fields"})
        options["padding"] = options.get("padding") or Padding()
        encodings = yield from self._encode_batch(inputs, ("attention_mask", "type_ids"), options)
        lengths = {len(encoding.ids) for encoding in encodings}
        if len(lengths) > 1:
            raise InvalidArgumentError(
                f"an input has {max(lengths)} tokens, and padding never shortens: add a truncation"
            )
        columns = numpy.empty((3, len(encodings), max(lengths, default=0)), numpy.int64)
        for row, encoding in enumerate(encodings):
            columns[:, row] = [getattr(encoding, name) for name in PaddedBatch._fields]
        return PaddedBatch(*columns)

    def count_tokens(
        self,
        inputs: Iterable[Input],
        *,
        add_special_tokens: bool = True,
        split_special_tokens: bool | None = None,
        **options: Unpack[CallOptions],
    ) -> Script[list[int]]:
        """The number of tokens in each input."""
        with checking():
            request = pb.CountTokensRequest(
                inputs=input_messages(inputs),
                add_special_tokens=add_special_tokens,
                split_special_tokens=split_special_tokens,
            )
        reply = yield from self._call("CountTokens", request, _only_call(options))
        return list(reply.counts)

    def chunk(
        self,
        text: str,
        max_tokens: int,
        *,
        overlap: int = 0,
        split_special_tokens: bool | None = None,
        **options: Unpack[CallOptions],
    ) -> Script[list[Chunk]]:
        """Cut a text at its best boundaries into chunks that each fit when encoded alone."""
        [chunks] = yield from self.chunk_batch(
            [text],
            max_tokens,
            overlap=overlap,
            split_special_tokens=split_special_tokens,
            **options,
        )
        return chunks

    def chunk_batch(
        self,
        texts: Iterable[str],
        max_tokens: int,
        *,
        overlap: int = 0,
        split_special_tokens: bool | None = None,
        **options: Unpack[CallOptions],
    ) -> Script[list[list[Chunk]]]:
        """The chunks of each text, cut across the server's workers."""
        with checking():
            how = pb.ChunkOptions(
                max_tokens=max_tokens,
                overlap=overlap,
                offset_unit=pb.OFFSET_UNIT_CHAR,
                split_special_tokens=split_special_tokens,
            )
            request = pb.ChunkRequest(texts=several("texts", texts), options=how)
        reply = yield from self._call("Chunk", request, _only_call(options))
        return [
            list(map(Chunk, each.starts, each.ends, each.token_counts)) for each in reply.chunks
        ]

    def encode_chat(
        self, messages: Sequence[Mapping[str, Any]], **options: Unpack[ChatOptions]
    ) -> Script[ChatPrompt]:
        """Render a conversation with the tokenizer's chat template, and encode it."""
        with checking():
            request = chat_request(messages, _own(options))
        reply = yield from self._call("EncodeChat", request, options)
        text = reply.text if request.return_text else None
        spans = [(span.start, span.end) for span in reply.spans] if request.return_spans else None
        return ChatPrompt(reply.ids[:], text, reply.omitted[:], reply.dropped, spans)

    def decode(
        self,
        ids: Iterable[int],
        *,
        skip_special_tokens: bool = True,
        **options: Unpack[CallOptions],
    ) -> Script[str]:
        """The text of some ids."""
        with checking():
            request = pb.DecodeRequest(ids=ids, skip_special_tokens=skip_special_tokens)
        reply = yield from self._call("Decode", request, _only_call(options))
        return str(reply.text)

    def decode_batch(
        self,
        sequences: Iterable[Iterable[int]],
        *,
        skip_special_tokens: bool = True,
        **options: Unpack[CallOptions],
    ) -> Script[list[str]]:
        """The text of each sequence of ids."""
        with checking():
            request = pb.DecodeBatchRequest(skip_special_tokens=skip_special_tokens)
            for ids in sequences:
                request.sequences.add(ids=ids)
        reply = yield from self._call("DecodeBatch", request, _only_call(options))
        return list(reply.texts)

    def decode_chat(
        self,
        ids: Iterable[int],
        *,
        prompt_ids: Iterable[int] = (),
        tools: Tools | None = None,
        **options: Unpack[CallOptions],
    ) -> Script[dict[str, Any]]:
        """A reply as OpenAI's message, with its reasoning and its calls to any of `tools`."""
        with checking():
            request = pb.DecodeChatRequest(
                ids=ids, prompt_ids=prompt_ids, tools_json=json_text(tools)
            )
        reply = yield from self._call("DecodeChat", request, _only_call(options))
        return dict(json.loads(reply.message_json))

    def lookup_tokens(
        self, keys: Iterable[int | str], **options: Unpack[CallOptions]
    ) -> Script[list[TokenInfo | None]]:
        """The vocabulary's entry for each id or token text, or None where it has none."""
        with checking():
            keys = several("keys", keys)
            request = pb.LookupTokensRequest(
                ids=[key for key in keys if not isinstance(key, str)],
                tokens=[key for key in keys if isinstance(key, str)],
            )
        reply = yield from self._call("LookupTokens", request, _only_call(options))
        by_id, by_token = iter(reply.by_id), iter(reply.by_token)
        return [token_of(next(by_token if isinstance(k, str) else by_id)) for k in keys]

    def get_tokenizer(self, **options: Unpack[CallOptions]) -> Script[TokenizerInfo]:
        """Describe the tokenizer."""
        reply = yield from self._call("GetTokenizer", pb.GetTokenizerRequest(), _only_call(options))
        return info_of(reply.info)

    def list_tokenizers(self, **options: Unpack[TimeoutOption]) -> Script[list[TokenizerInfo]]:
        """Describe every tokenizer that the server holds, its default first."""
        _refuse_unknown(options.keys() - {"timeout"})
        request = pb.ListTokenizersRequest()
        reply = yield from self._send("ListTokenizers", request, CallOptions(**options))
        return [info_of(info) for info in reply.tokenizers]

    def is_serving(self, *, timeout: float | None = 5) -> bool:
        """Return True if the server's health check says SERVING, and False if it says NOT_SERVING.

        The check needs no token. It asks one replica once, without retrying, so it raises
        `UnavailableError` if no replica can be reached.
        """
        time_left = Budget(timeout, retry_for=0).left()
        status = yield Unary("Check", b"", time_left, anywhere=True)
        return bool(status.value == _SERVING)

    def single(self, options: StreamOptions) -> Single:
        with checking():
            return Single(*self._stream(options), config_message(_own(options)))

    def reply(self, tools: Tools | None, options: ChatStreamOptions) -> Reply:
        with checking():
            return Reply(*self._stream(options), reply_config_message(tools, _own(options)))

    def batch(self, options: CallOptions) -> Batch:
        return Batch(*self._stream(_only_call(options)))

    def encoder(self, fields: Collection[Field], options: EncodeOptions) -> Encoder:
        with checking():
            message = options_message(fields, _own(options))
        return Encoder(*self._stream(options), message, fields)

    def _stream(self, options: CallOptions) -> tuple[str, str, Budget]:
        # A generation may rightly take minutes, so a stream has no deadline unless given its own.
        budget = Budget(options.get("timeout"), self.retry_for)
        return options.get("tokenizer", self.tokenizer), options.get("fingerprint", ""), budget

    def _encode_batch(
        self, inputs: Iterable[Input], fields: Collection[Field], options: EncodeOptions
    ) -> Script[Any]:
        with checking():
            request = pb.EncodeBatchRequest(
                inputs=input_messages(inputs),
                options=options_message(fields, _own(options)),
            )
        reply = yield from self._call("EncodeBatch", request, options)
        return reply.encodings

    def _call(self, method: str, request: Any, options: CallOptions) -> Script[Any]:
        with checking():
            request.tokenizer = options.get("tokenizer", self.tokenizer)
            request.fingerprint = options.get("fingerprint", "")
        return self._send(method, request, options)

    def _send(self, method: str, request: Message, options: CallOptions) -> Script[Any]:
        budget = Budget(options.get("timeout", self.timeout), self.retry_for)
        search = Search(budget)

        def attempt() -> Script[Any]:
            while True:
                try:
                    return (yield Unary(method, request, budget.left(), budget.anywhere))
                except ClientError as error:
                    if not (options.get("fingerprint") and search.goes_on(error.code)):
                        raise
                yield from search.pause()

        return budget.retrying(attempt, *_LOST)


def _own(options: Mapping[str, object]) -> dict[str, Any]:
    """The options that are the method's own, and not every call's."""
    return {k: v for k, v in options.items() if k not in CallOptions.__annotations__}


def _only_call(options: CallOptions) -> CallOptions:
    _refuse_unknown(_own(options))
    return options


def _refuse_unknown(names: Collection[str]) -> None:
    if names:
        raise InvalidArgumentError(f"unknown option: {', '.join(sorted(names))}")
