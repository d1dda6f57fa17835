"""The plain values that go into and come out of a client."""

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
"""OpenAI's tools."""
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
    """Cut encodings to `max_length` tokens. Overflow windows overlap by `stride`.

    With no `direction`, the end that is cut off is the model's `truncation_side`.
    """

    max_length: int
    stride: int = 0
    strategy: Literal["longest_first", "only_first", "only_second"] = "longest_first"
    direction: Direction | None = None


@dataclass(frozen=True, slots=True)
class Padding:
    """Pad to `length`, or to the batch's longest, with `pad_id` or the tokenizer's own.

    With no `direction`, the end that is padded is the model's `padding_side`.
    """

    length: int | None = None
    pad_to_multiple_of: int = 0
    direction: Direction | None = None
    pad_id: int | None = None
    pad_type_id: int = 0


class TimeoutOption(TypedDict, total=False):
    timeout: float | None


class CallOptions(TimeoutOption, total=False):
    tokenizer: str
    fingerprint: str


class EncodeOptions(CallOptions, total=False):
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
    prompt_ids: Iterable[int]
    resume_ids: Iterable[int]
    skip_special_tokens: bool
    stop_strings: Sequence[str]
    stop_ids: Iterable[int]
    include_stop: bool
    min_tokens: int
    fingerprint: str


class ChatConfig(DecodeConfig, total=False):
    return_parts: bool


class StreamOptions(CallOptions, DecodeConfig, total=False):
    pass


class ChatStreamOptions(CallOptions, ChatConfig, total=False):
    pass


@dataclass(frozen=True, slots=True)
class Encoding:
    """One encoded input. A field that the call did not name in `fields` is None."""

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
    """`text[start:end]`, and how many tokens that is alone, special ones included."""

    start: int
    end: int
    token_count: int


class PaddedBatch(NamedTuple):
    """Three arrays of shape (inputs, tokens)."""

    ids: "NDArray[int64]"
    attention_mask: "NDArray[int64]"
    type_ids: "NDArray[int64]"


@dataclass(frozen=True, slots=True)
class ChatPrompt:
    """A conversation as the model reads it. `text` and `spans` are None unless asked for.

    `omitted` names what did not reach it, and `dropped` counts the messages that `max_tokens` took
    out. `spans` has a range of ids for each message sent.
    """

    ids: list[int]
    text: str | None
    omitted: list[str] = field(default_factory=list)
    dropped: int = 0
    spans: list[tuple[int, int]] | None = None


@dataclass(frozen=True, slots=True)
class ChatFeatures:
    """What a chat template puts in a prompt when it is given it."""

    tools: bool
    tool_calls: bool
    system: bool
    reasoning: bool


@dataclass(frozen=True, slots=True)
class ToolCallDelta:
    """More of the call at `index`. Only its first delta has an `id` and a `name`.

    If its last delta is `complete`, the `arguments` of its deltas join to a JSON object. If not,
    the last one has in `invalid_text` all that the model wrote for the call.
    """

    index: int
    id: str | None = None
    name: str | None = None
    arguments: str = ""
    complete: bool = False
    invalid_text: str | None = None
    # In the last delta, the id that the model itself wrote, if any.
    written_id: str | None = None


@dataclass(frozen=True, slots=True)
class ChatPart:
    """A stretch of a reply that is all reasoning, all content or all of the call at `index`.

    `text` is what it adds, and `token_count` is how many more of the reply's ids belong to it.
    """

    kind: Literal["reasoning", "content", "tool_call"]
    text: str
    token_count: int
    index: int = 0


@dataclass(frozen=True, slots=True)
class ChatDelta:
    """What some ids of a reply released. Any of it may be empty.

    With `return_parts`, `parts` has the same in the order in which the model wrote it.
    """

    content: str
    reasoning: str
    tool_calls: list[ToolCallDelta]
    parts: Sequence[ChatPart] = ()


@dataclass(frozen=True, slots=True)
class Finish:
    """Why a sequence ended. `token_count` includes the id that stopped it."""

    reason: Literal["closed", "stop_string", "stop_id", "error"]
    token_count: int
    stop_string: str | None = None
    stop_id: int | None = None
    error: ClientError | None = None
    complete_calls: int = field(default=0, repr=False)


@dataclass(frozen=True, slots=True)
class Step:
    """What one turn of a batch stream brought, by sequence id.

    `texts` has all the text released, a stop's or a close's last text included. `unknown` lists
    the sequences that were named but not open, which is normal just after a stop. A reply's text
    is its content, and `reasonings`, `tool_calls` and `parts` have the replies that released any.
    """

    texts: dict[int, str]
    finishes: dict[int, Finish]
    unknown: list[int]
    reasonings: dict[int, str] = field(default_factory=dict)
    tool_calls: dict[int, list[ToolCallDelta]] = field(default_factory=dict)
    parts: dict[int, list[ChatPart]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class TokenInfo:
    """A vocabulary entry. `raw_bytes` is what it adds in mid-text, leading space included."""

    id: int
    token: str
    raw_bytes: bytes
    special: bool


@dataclass(frozen=True, slots=True)
class TokenizerInfo:
    """A tokenizer that the server holds. Replicas with the same files have one `fingerprint`."""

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
