"""The plain values that a client's methods take and return."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, SupportsIndex, TypedDict

from ._errors import ClientError

if TYPE_CHECKING:
    from numpy import int64
    from numpy.typing import NDArray

Text = str | list[str]
"""A text, or a list of words that are already split."""
Input = Text | tuple[Text, Text]
"""One text, or a tuple for a pair."""
Ids = SupportsIndex | Iterable[int]
"""One id, or several."""
Tools = Sequence[Mapping[str, Any]]
"""Tool definitions in OpenAI's format."""
Direction = Literal["right", "left"]
Field = Literal[
    "tokens",
    "offsets",
    "type_ids",
    "word_ids",
    "sequence_ids",
    "special_tokens_mask",
    "attention_mask",
    "overflowing",
]


@dataclass(frozen=True, slots=True)
class Truncation:
    """How to truncate an encoding that is too long.

    - `max_length` is the most tokens to keep, including the special tokens.
    - `stride` is how many tokens each overflow window shares with the previous one.
    - `strategy` says which side of a pair loses tokens.
    - `direction` is the end that is removed. None means the model's `truncation_side`.
    """

    max_length: int
    stride: int = 0
    strategy: Literal["longest_first", "only_first", "only_second"] = "longest_first"
    direction: Direction | None = None


@dataclass(frozen=True, slots=True)
class Padding:
    """How to pad encodings to one length. Padding never shortens an encoding.

    - `length` is the length to reach. None means that of the batch's longest encoding.
    - `pad_to_multiple_of` rounds the length up. With 8, a length of 13 becomes 16.
    - `direction` is the end that is padded. None means the model's `padding_side`.
    - `pad_id` is the id to pad with. None means the tokenizer's own.
    - `pad_type_id` is the type id of the padding.
    """

    length: int | None = None
    pad_to_multiple_of: int = 0
    direction: Direction | None = None
    pad_id: int | None = None
    pad_type_id: int = 0


class CallOptions(TypedDict, total=False):
    """The keywords that every method of the tokenizer service takes.

    `tokenizer` names one in place of the client's default. With `fingerprint`, the call fails
    unless a replica has exactly that version of the tokenizer. `timeout` is in seconds, and None
    means no limit.
    """

    tokenizer: str
    fingerprint: str
    timeout: float | None


class EncodeOptions(CallOptions, total=False):
    """The keywords of the methods that encode. `Client.encode` describes them."""

    add_special_tokens: bool
    split_special_tokens: bool | None
    bos_id: int | None
    eos_id: int | None
    truncation: Truncation | None
    padding: Padding | None
    use_file_settings: bool
    offset_unit: Literal["char", "byte", "utf16"]
    dropout_seed: int | None


class ChatOptions(CallOptions, total=False):
    """The keywords of `Client.encode_chat`, which describes them."""

    tools: Sequence[Mapping[str, Any]] | None
    template_kwargs: Mapping[str, Any] | None
    add_generation_prompt: bool | None
    continue_final_message: bool | str
    sanitize_control_tokens: bool | None
    split_special_tokens: bool | None
    strict: bool | None
    max_tokens: int | None
    after_ids: Iterable[int] | None
    history: Sequence[Mapping[str, Any]] | None
    return_spans: bool
    return_text: bool


class DecodeConfig(TypedDict, total=False):
    """The keywords for decoding one sequence. `Client.decode_stream` describes them."""

    prompt_ids: Iterable[int]
    resume_ids: Iterable[int]
    skip_special_tokens: bool
    stop_strings: Sequence[str]
    stop_ids: Iterable[int]
    include_stop: bool
    min_tokens: int
    fingerprint: str


class ChatConfig(DecodeConfig, total=False):
    """The keywords for reading one reply. `Client.decode_chat_stream` describes them."""

    return_parts: bool


class StreamOptions(CallOptions, DecodeConfig, total=False):
    """All the keywords of `decode_stream` and `stream_text`."""


class ChatStreamOptions(CallOptions, ChatConfig, total=False):
    """All the keywords of `decode_chat_stream`, except `tools`."""


@dataclass(frozen=True, slots=True)
class Encoding:
    """One encoded input: its `ids`, and whether it was `truncated`.

    Each other field is None unless the call named it in `fields`. All except `overflowing` have an
    item for each token.

    - `tokens` has each token as the vocabulary writes it, such as `Ġworld`.
    - `offsets` has each token's start and end in the text, by default in characters.
    - `type_ids` has each token's segment id, such as 1 for the second text of a BERT pair.
    - `word_ids` has the index of each token's word, or None if it belongs to no word.
    - `sequence_ids` has the side of a pair that each token is from: 0, 1 or None.
    - `special_tokens_mask` is 1 for a token that post-processing or padding added, and otherwise 0.
    - `attention_mask` is 0 for padding, and otherwise 1.
    - `overflowing` has what truncation removed, as further encodings.
    """

    ids: list[int]
    truncated: bool = False
    tokens: list[str] | None = None
    offsets: list[tuple[int, int]] | None = None
    type_ids: list[int] | None = None
    word_ids: list[int | None] | None = None
    sequence_ids: list[int | None] | None = None
    special_tokens_mask: list[int] | None = None
    attention_mask: list[int] | None = None
    overflowing: "list[Encoding] | None" = None


class Chunk(NamedTuple):
    """One chunk of a text, which is `text[start:end]`.

    `token_count` is the length of the chunk when it is encoded alone, including special tokens.
    """

    start: int
    end: int
    token_count: int


class PaddedBatch(NamedTuple):
    """A padded batch, as three NumPy arrays of int64 with the shape (inputs, tokens)."""

    ids: "NDArray[int64]"
    attention_mask: "NDArray[int64]"
    type_ids: "NDArray[int64]"


@dataclass(frozen=True, slots=True)
class ChatPrompt:
    """A conversation, encoded as the model reads it.

    - `ids` is the prompt.
    - `text` is the rendered prompt, or None without `return_text`.
    - `omitted` names what the template left out of the prompt, such as `messages[1].content`.
    - `dropped` is how many messages were removed to fit `max_tokens`.
    - `spans` has each message's start and end in `ids`, or is None without `return_spans`.
    """

    ids: list[int]
    text: str | None
    omitted: list[str] = field(default_factory=list)
    dropped: int = 0
    spans: list[tuple[int, int]] | None = None


@dataclass(frozen=True, slots=True)
class ChatFeatures:
    """Which parts of a conversation a chat template can write into a prompt.

    `tools` is the definitions of tools, `tool_calls` is an assistant's calls, `system` is a system
    message, and `reasoning` is an assistant's reasoning, at least in the latest turn.
    """

    tools: bool
    tool_calls: bool
    system: bool
    reasoning: bool


@dataclass(frozen=True, slots=True)
class ToolCallDelta:
    """The next piece of a tool call. `index` is the call's position in the reply, from 0.

    Only a call's first delta has an `id` and a `name`. If its last delta is `complete`, the
    `arguments` of all its deltas join into a JSON object. Otherwise the call is invalid, and the
    last delta's `invalid_text` has all that the model wrote for it.

    In the last delta, `written_id` is the id that the model itself wrote, if it wrote one.
    """

    index: int
    id: str | None = None
    name: str | None = None
    arguments: str = ""
    complete: bool = False
    invalid_text: str | None = None
    written_id: str | None = None


@dataclass(frozen=True, slots=True)
class ChatPart:
    """A piece of a reply that is all reasoning, all content, or all of one tool call.

    `text` is the text that the piece adds, and `token_count` is how many of the reply's ids it
    adds. For a tool call, `index` is the call's position in the reply.
    """

    kind: Literal["reasoning", "content", "tool_call"]
    text: str
    token_count: int
    index: int = 0


@dataclass(frozen=True, slots=True)
class ChatDelta:
    """The new content, reasoning and tool calls from one step of a reply. Each may be empty.

    With `return_parts`, `parts` has the same text in the order in which the model wrote it.
    """

    content: str
    reasoning: str
    tool_calls: list[ToolCallDelta]
    parts: Sequence[ChatPart] = ()


@dataclass(frozen=True, slots=True)
class Finish:
    """Why a decoded sequence ended.

    - `reason` is "closed" if the caller ended it. Otherwise `reason` names the field that says
      more: `stop_string`, `stop_id` or `error`.
    - `token_count` is the number of generated ids, including the one that stopped the sequence.
    - `complete_calls` is the number of complete tool calls in a reply.
    """

    reason: Literal["closed", "stop_string", "stop_id", "error"]
    token_count: int
    stop_string: str | None = None
    stop_id: int | None = None
    error: ClientError | None = None
    complete_calls: int = field(default=0, repr=False)


@dataclass(frozen=True, slots=True)
class Step:
    """The result of one step of a batch stream. Each dict is keyed by sequence id.

    - `texts` has the new text, including the last text of a sequence that ended. For a reply, this
      is only the content.
    - `finishes` has a `Finish` for each sequence that ended.
    - `unknown` lists the sequences that the step named but that were not open, which is normal just
      after a stop.
    - `reasonings`, `tool_calls` and `parts` have an entry for each reply that produced any.
    """

    texts: dict[int, str]
    finishes: dict[int, Finish]
    unknown: list[int]
    reasonings: dict[int, str] = field(default_factory=dict)
    tool_calls: dict[int, list[ToolCallDelta]] = field(default_factory=dict)
    parts: dict[int, list[ChatPart]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class TokenInfo:
    """An entry of the vocabulary.

    `token` is how the vocabulary writes it, such as `Ġworld`. `raw_bytes` is what it decodes to in
    the middle of a text, such as `b" world"`, and may be only part of a character. `special` says
    whether `skip_special_tokens` leaves it out.
    """

    id: int
    token: str
    raw_bytes: bytes
    special: bool


@dataclass(frozen=True, slots=True)
class TokenizerInfo:
    """A description of a tokenizer that the server holds.

    - `name` is what a call passes as `tokenizer`.
    - `fingerprint` is a hash of its files, so replicas with the same files report the same one.
    - `model_type` is "BPE", "WordPiece", "WordLevel", "Unigram" or "Canine".
    - `vocab_size` includes the added tokens, and `special_tokens` has each special token's id.
    - `eos_ids` has the ids that end a generation.
    - `max_length` is the longest input that the model takes, if its config says.
    - `truncation` and `padding` are those stored in its file, which `use_file_settings` applies.
    - `has_chat_template` says whether it has a chat template, and `chat_features` says what the
      template can write.
    - `compiled` says whether encoding runs in the C kernel, and not in much slower Python.
    - `max_request_bytes` is the largest request that the server accepts, or 0 if it does not say.
    """

    name: str
    fingerprint: str
    model_type: str
    vocab_size: int
    special_tokens: Mapping[str, int]
    eos_ids: list[int]
    max_length: int | None
    truncation: Truncation | None
    padding: Padding | None
    has_chat_template: bool
    compiled: bool
    chat_features: ChatFeatures | None = None
    max_request_bytes: int = 0
