"""The logic of the unary methods, and the start of each stream, for both clients.

The docstrings of the unary methods are the ones that the clients' users see.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from google.protobuf.message import Message
from grpc import StatusCode

from tokenwire.v1 import tokenizer_pb2 as pb

from ._errors import ClientError, InvalidArgumentError, ResourceExhaustedError
from ._messages import (
    as_list,
    chat_config_message,
    chat_request,
    checking_arguments,
    config_message,
    encoding_of,
    encodings_of,
    info_of,
    input_message,
    input_messages,
    json_text,
    options_message,
    token_of,
)
from ._script import RetryPolicy, Script, UnaryCall, VersionSearch
from ._streams import ChatSequence, PipelinedEncoder, SequenceBatch, TextSequence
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
    TokenInfo,
    TokenizerInfo,
    Tools,
)

# A server that stops cancels the calls it had queued but not begun. No script sees the caller's
# own cancellation, so here CANCELLED is one more way to lose a replica.
_REPLICA_LOST = (StatusCode.UNAVAILABLE, StatusCode.CANCELLED)
# The number of SERVING in gRPC's health protocol.
_SERVING = 1


@dataclass(frozen=True, slots=True)
class ClientCore:
    """A client's defaults, and its methods as scripts."""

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
        """Encode one text, or a pair of texts, and return its `Encoding`.

            encode("Hello world").ids  # [15496, 995] with gpt2

        A text may also be a list of words that are already split. The server computes only the ids,
        unless `fields` names more of the `Encoding`, as in `fields=["tokens", "offsets"]`. The
        options are:

        - `add_special_tokens=False` leaves out the tokens that the model puts around a text.
        - `bos_id` and `eos_id` are ids to put first and last, in place of those tokens.
        - `split_special_tokens=True` encodes the text of a special token as plain text. The default
          is the model's own setting.
        - `truncation` and `padding` take a `Truncation` and a `Padding`. `use_file_settings=True`
          applies the ones in the tokenizer's file, where the call gives none.
        - `offset_unit` is what offsets count: "char" (the default), "byte" or "utf16".
        - `dropout_seed` makes a BPE model's dropout repeatable.
        - `tokenizer`, `fingerprint` and `timeout` are described in `Client`.
        """
        with checking_arguments():
            request = pb.EncodeRequest(
                input=input_message(text if pair is None else (text, pair)),
                options=options_message(fields, _method_options(options)),
            )
        response = yield from self._call("Encode", request, options)
        return encoding_of(response.encoding, fields)

    def encode_batch(
        self,
        inputs: Iterable[Input],
        *,
        fields: Collection[Field] = (),
        **options: Unpack[EncodeOptions],
    ) -> Script[list[Encoding]]:
        """Encode many inputs across the server's workers, and return an `Encoding` for each.

        An input is a text, a list of words, or a tuple of two for a pair. `fields` and the options
        are those of `encode`. One bad input fails the whole call, and the error gives its index.
        """
        encodings = yield from self._encode_batch(inputs, fields, options)
        return encodings_of(encodings, fields)

    def encode_padded(
        self, inputs: Iterable[Input], **options: Unpack[EncodeOptions]
    ) -> Script[PaddedBatch]:
        """Encode many inputs, and return their ids, attention mask and type ids as NumPy arrays.

        The rows are padded to the longest one unless `padding` says otherwise. The options are
        those of `encode`. This method needs NumPy.
        """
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
        """Return the number of tokens in each input, with no truncation or padding.

        count_tokens(["Hello world", "Hello"])  # [2, 1] with gpt2
        """
        with checking_arguments():
            request = pb.CountTokensRequest(
                inputs=input_messages(inputs),
                add_special_tokens=add_special_tokens,
                split_special_tokens=split_special_tokens,
            )
        response = yield from self._call("CountTokens", request, _checked_call_options(options))
        return list(response.counts)

    def chunk(
        self,
        text: str,
        max_tokens: int,
        *,
        overlap: int = 0,
        split_special_tokens: bool | None = None,
        **options: Unpack[CallOptions],
    ) -> Script[list[Chunk]]:
        """Split a text into chunks that each have at most `max_tokens` tokens when encoded alone.

            chunk("Boil the water. Warm the pot.", 6)  # [(0, 15, 5), (16, 29, 5)] with gpt2

        Each `Chunk` has its start and end in the text, and its number of tokens. Chunks end at the
        best boundaries that fit, such as those of paragraphs or sentences. Each chunk repeats up to
        `overlap` tokens from the end of the previous one.
        """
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
        """Split many texts as `chunk` does, and return a list of chunks for each text."""
        with checking_arguments():
            how = pb.ChunkOptions(
                max_tokens=max_tokens,
                overlap=overlap,
                offset_unit=pb.OFFSET_UNIT_CHAR,
                split_special_tokens=split_special_tokens,
            )
            request = pb.ChunkRequest(texts=as_list("texts", texts), options=how)
        response = yield from self._call("Chunk", request, _checked_call_options(options))
        return [
            list(map(Chunk, each.starts, each.ends, each.token_counts)) for each in response.chunks
        ]

    def encode_chat(
        self, messages: Sequence[Mapping[str, Any]], **options: Unpack[ChatOptions]
    ) -> Script[ChatPrompt]:
        """Render a conversation with the tokenizer's chat template, and return the encoded prompt.

            encode_chat([{"role": "user", "content": "Hi"}]).ids

        The messages are in OpenAI's format. The options are:

        - `tools` has tool definitions, and `template_kwargs` has further template variables.
        - `add_generation_prompt=False` leaves out the opening of the assistant's turn.
        - `continue_final_message=True` leaves the last message open for the model to continue. A
          string names the key to continue, such as "reasoning_content".
        - `sanitize_control_tokens=False` lets control tokens in the messages become real tokens. By
          default they are encoded as plain text.
        - `split_special_tokens` is as in `encode`, but applies only to the messages and tools.
        - `strict` says which omissions by the template are errors. True means all, False means
          none, and the default means a tool, a call, a result or a whole message.
        - `max_tokens` drops the oldest turns until the prompt fits.
        - `after_ids` is an earlier prompt and the ids sampled after it, which the new messages
          follow. Some templates also need the earlier messages, as `history`.
        - `return_text` and `return_spans` fill in those fields of the `ChatPrompt`.
        """
        with checking_arguments():
            request = chat_request(messages, _method_options(options))
        response = yield from self._call("EncodeChat", request, options)
        text = response.text if request.return_text else None
        spans = (
            [(span.start, span.end) for span in response.spans] if request.return_spans else None
        )
        return ChatPrompt(response.ids[:], text, response.omitted[:], response.dropped, spans)

    def decode(
        self,
        ids: Iterable[int],
        *,
        skip_special_tokens: bool = True,
        **options: Unpack[CallOptions],
    ) -> Script[str]:
        """Return the text of a complete sequence of ids.

            decode([15496, 995])  # "Hello world" with gpt2

        For ids that arrive one by one, use `stream_text` or `decode_stream`.
        """
        with checking_arguments():
            request = pb.DecodeRequest(ids=ids, skip_special_tokens=skip_special_tokens)
        response = yield from self._call("Decode", request, _checked_call_options(options))
        return str(response.text)

    def decode_batch(
        self,
        sequences: Iterable[Iterable[int]],
        *,
        skip_special_tokens: bool = True,
        **options: Unpack[CallOptions],
    ) -> Script[list[str]]:
        """Return the text of each sequence of ids."""
        with checking_arguments():
            request = pb.DecodeBatchRequest(skip_special_tokens=skip_special_tokens)
            for ids in sequences:
                request.sequences.add(ids=ids)
        response = yield from self._call("DecodeBatch", request, _checked_call_options(options))
        return list(response.texts)

    def decode_chat(
        self,
        ids: Iterable[int],
        *,
        prompt_ids: Iterable[int] = (),
        tools: Tools | None = None,
        **options: Unpack[CallOptions],
    ) -> Script[dict[str, Any]]:
        """Read a model's complete reply, and return it as an assistant message in OpenAI's format.

        The message has the content, the reasoning and the tool calls. Without `tools`, no text is
        read as a call. Pass the prompt as `prompt_ids`, since some prompts open the reasoning.
        """
        with checking_arguments():
            request = pb.DecodeChatRequest(
                ids=ids, prompt_ids=prompt_ids, tools_json=json_text(tools)
            )
        response = yield from self._call("DecodeChat", request, _checked_call_options(options))
        return dict(json.loads(response.message_json))

    def lookup_tokens(
        self, keys: Iterable[int | str], **options: Unpack[CallOptions]
    ) -> Script[list[TokenInfo | None]]:
        """Return the vocabulary's entry for each id or token, or None where there is no such entry.

        lookup_tokens([995])[0].token  # "Ġworld" with gpt2
        """
        with checking_arguments():
            keys = as_list("keys", keys)
            request = pb.LookupTokensRequest(
                ids=[key for key in keys if not isinstance(key, str)],
                tokens=[key for key in keys if isinstance(key, str)],
            )
        response = yield from self._call("LookupTokens", request, _checked_call_options(options))
        by_id, by_token = iter(response.by_id), iter(response.by_token)
        return [token_of(next(by_token if isinstance(k, str) else by_id)) for k in keys]

    def get_tokenizer(self, **options: Unpack[CallOptions]) -> Script[TokenizerInfo]:
        """Return a description of the tokenizer, such as its special tokens and its fingerprint."""
        response = yield from self._call(
            "GetTokenizer", pb.GetTokenizerRequest(), _checked_call_options(options)
        )
        return info_of(response.info)

    def list_tokenizers(self, **options: Unpack[CallOptions]) -> Script[list[TokenizerInfo]]:
        """Return a description of every tokenizer that the server holds, with its default first."""
        request, options = pb.ListTokenizersRequest(), _checked_call_options(options)
        response = yield from self._send("ListTokenizers", request, options)
        return [info_of(info) for info in response.tokenizers]

    def is_serving(self, *, timeout: float | None = 5) -> Script[bool]:
        """Return True if the server's health check says SERVING, and False if it says NOT_SERVING.

        The check needs no token. It asks one replica once, without retrying, so it raises
        `UnavailableError` if no replica can be reached. That can last for about a second after a
        server comes back, until the client has reconnected.
        """
        time_left = RetryPolicy(timeout, retry_for=0).time_left()
        status = yield UnaryCall("Check", b"", time_left, ignores_health=True)
        return bool(status.value == _SERVING)

    def new_text_stream(self, options: StreamOptions) -> TextSequence:
        """Return the state of a new `decode_stream`."""
        with checking_arguments():
            return TextSequence(*self._stream(options), config_message(_method_options(options)))

    def new_chat_stream(self, tools: Tools | None, options: ChatStreamOptions) -> ChatSequence:
        """Return the state of a new `decode_chat_stream`."""
        with checking_arguments():
            return ChatSequence(
                *self._stream(options), chat_config_message(tools, _method_options(options))
            )

    def new_batch_stream(self, options: CallOptions) -> SequenceBatch:
        """Return the state of a new `decode_batch_stream` or multiplexer."""
        return SequenceBatch(*self._stream(_checked_call_options(options)))

    def new_encode_stream(
        self, fields: Collection[Field], options: EncodeOptions
    ) -> PipelinedEncoder:
        """Return the state of a new `encode_stream`."""
        with checking_arguments():
            message = options_message(fields, _method_options(options))
        return PipelinedEncoder(*self._stream(options), message, fields)

    def _stream(self, options: CallOptions) -> tuple[str, str, RetryPolicy]:
        """Return the tokenizer, the fingerprint and the retry policy for a new stream."""
        # A generation may rightly take minutes, so a stream has no deadline unless given its own.
        policy = RetryPolicy(options.get("timeout"), self.retry_for)
        return options.get("tokenizer", self.tokenizer), options.get("fingerprint", ""), policy

    def _encode_batch(
        self, inputs: Iterable[Input], fields: Collection[Field], options: EncodeOptions
    ) -> Script[Any]:
        with checking_arguments():
            request = pb.EncodeBatchRequest(
                inputs=input_messages(inputs),
                options=options_message(fields, _method_options(options)),
            )
        response = yield from self._call("EncodeBatch", request, options)
        return response.encodings

    def _call(self, method: str, request: Any, options: CallOptions) -> Script[Any]:
        """Put the tokenizer and its fingerprint into the request, and send it."""
        with checking_arguments():
            request.tokenizer = options.get("tokenizer", self.tokenizer)
            request.fingerprint = options.get("fingerprint", "")
        return self._send(method, request, options)

    def _send(self, method: str, request: Message, options: CallOptions) -> Script[Any]:
        """Send a unary request, moving on if a replica is lost or lacks the pinned version."""
        policy = RetryPolicy(options.get("timeout", self.timeout), self.retry_for)
        search = VersionSearch(policy)

        def attempt() -> Script[Any]:
            while True:
                try:
                    return (
                        yield UnaryCall(method, request, policy.time_left(), policy.ignores_health)
                    )
                except ResourceExhaustedError as error:
                    error.request_bytes = request.ByteSize()
                    raise
                except ClientError as error:
                    if not (options.get("fingerprint") and search.tries_again(error.code)):
                        raise
                yield from search.pause()

        return policy.retrying(attempt, *_REPLICA_LOST)


def _method_options(options: Mapping[str, object]) -> dict[str, Any]:
    """Return the options other than `tokenizer`, `fingerprint` and `timeout`."""
    return {k: v for k, v in options.items() if k not in CallOptions.__annotations__}


def _checked_call_options(options: CallOptions) -> CallOptions:
    """Return the options of a method that takes only the keywords of `CallOptions`."""
    _refuse_unknown(_method_options(options))
    return options


def _refuse_unknown(names: Collection[str]) -> None:
    if names:
        raise InvalidArgumentError(f"unknown option: {', '.join(sorted(names))}")
