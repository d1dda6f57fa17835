"""Converting the protocol's messages to the core's values, and back."""

from dataclasses import asdict
from typing import Any

from tokenwire.engine import (
    ChatDelta,
    Direction,
    InputError,
    OffsetUnit,
    Padding,
    Strategy,
    Tokenizer,
    Truncation,
)
from tokenwire.engine.unstable import Column
from tokenwire.server.core.operations import ChunkOptions
from tokenwire.server.core.plan import Fields, PlanOptions
from tokenwire.server.core.sequences import SequenceConfig, SequenceFailed, SequenceFinished
from tokenwire.v1 import tokenizer_pb2 as pb

# The unspecified value comes first in each table, so that the inverted table has the explicit one.
_DIRECTIONS: dict[pb.Direction.ValueType, Direction | None] = {
    pb.DIRECTION_UNSPECIFIED: None,
    pb.DIRECTION_RIGHT: "right",
    pb.DIRECTION_LEFT: "left",
}
_STRATEGIES: dict[pb.TruncationStrategy.ValueType, Strategy] = {
    pb.TRUNCATION_STRATEGY_UNSPECIFIED: "longest_first",
    pb.TRUNCATION_STRATEGY_LONGEST_FIRST: "longest_first",
    pb.TRUNCATION_STRATEGY_ONLY_FIRST: "only_first",
    pb.TRUNCATION_STRATEGY_ONLY_SECOND: "only_second",
}
_UNITS: dict[pb.OffsetUnit.ValueType, OffsetUnit] = {
    pb.OFFSET_UNIT_UNSPECIFIED: "byte",
    pb.OFFSET_UNIT_BYTE: "byte",
    pb.OFFSET_UNIT_CHAR: "char",
    pb.OFFSET_UNIT_UTF16: "utf16",
}
_COLUMNS: dict[pb.Field.ValueType, tuple[Column, ...]] = {
    pb.FIELD_TOKENS: (),
    pb.FIELD_OFFSETS: ("offset_starts", "offset_ends"),
    pb.FIELD_TYPE_IDS: ("type_ids",),
    pb.FIELD_WORD_IDS: ("word_ids",),
    pb.FIELD_SEQUENCE_IDS: ("sequence_ids",),
    pb.FIELD_SPECIAL_TOKENS_MASK: ("special_tokens_mask",),
    pb.FIELD_ATTENTION_MASK: ("attention_mask",),
    pb.FIELD_OVERFLOWING: (),
}
_PART_KINDS = {
    "reasoning": pb.CHAT_PART_KIND_REASONING,
    "content": pb.CHAT_PART_KIND_CONTENT,
    "tool_call": pb.CHAT_PART_KIND_TOOL_CALL,
}
_REASONS = {
    "closed": pb.FINISH_REASON_CLOSED,
    "stop_string": pb.FINISH_REASON_STOP_STRING,
    "stop_id": pb.FINISH_REASON_STOP_ID,
}


def optional(message: Any, field: str, default: Any = None) -> Any:
    """Return a message's optional field, or `default` if the field is not set."""
    return getattr(message, field) if message.HasField(field) else default


def _choice(table: dict[Any, Any], value: int, field: str) -> Any:
    """Return what an enum's value means, or refuse it. Protobuf itself accepts any number."""
    if value not in table:
        raise InputError(f"{field} cannot be {value}")
    return table[value]


def chunk_options(message: pb.ChunkOptions) -> ChunkOptions:
    """Convert the options of a Chunk request."""
    unit = _choice(_UNITS, message.offset_unit, "offset_unit")
    splits = optional(message, "split_special_tokens")
    return ChunkOptions(message.max_tokens, message.overlap, unit, splits)


def count_options(message: pb.CountTokensRequest) -> PlanOptions:
    """Return the options with which a CountTokens request's inputs are encoded."""
    return PlanOptions(
        add_special_tokens=optional(message, "add_special_tokens", True),
        split_special_tokens=optional(message, "split_special_tokens"),
    )


def plan_options(message: pb.EncodeOptions) -> PlanOptions:
    """Convert the options of an Encode request, with the protocol's defaults for unset fields."""
    truncation, padding = optional(message, "truncation"), optional(message, "padding")
    return PlanOptions(
        add_special_tokens=optional(message, "add_special_tokens", True),
        split_special_tokens=optional(message, "split_special_tokens"),
        bos_id=optional(message, "bos_id"),
        eos_id=optional(message, "eos_id"),
        truncation=truncation and _truncation(truncation),
        padding=padding and _padding(padding),
        use_file_settings=message.use_file_settings,
        offset_unit=_choice(_UNITS, message.offset_unit, "offset_unit"),
        dropout_seed=optional(message, "dropout_seed"),
        fields=_fields(set(message.fields)),
    )


def _fields(asked: set[pb.Field.ValueType]) -> Fields:
    columns: list[Column] = ["ids"]
    for field in sorted(asked):
        columns += _choice(_COLUMNS, field, "an entry of fields")
    return Fields(tuple(columns), pb.FIELD_TOKENS in asked, pb.FIELD_OVERFLOWING in asked)


def _truncation(message: pb.Truncation) -> Truncation:
    strategy = _choice(_STRATEGIES, message.strategy, "truncation.strategy")
    direction = _choice(_DIRECTIONS, message.direction, "truncation.direction")
    return Truncation(message.max_length, message.stride, strategy, direction)


def _padding(message: pb.Padding) -> Padding:
    return Padding(
        optional(message, "length"),
        message.pad_to_multiple_of,
        _choice(_DIRECTIONS, message.direction, "padding.direction"),
        optional(message, "pad_id"),
        message.pad_type_id,
    )


def sequence_config(message: pb.DecodeConfig) -> SequenceConfig:
    """Convert the config that opens a sequence. The ids are not copied out of the message."""
    return SequenceConfig(
        prompt_ids=message.prompt_ids,
        resume_ids=message.resume_ids,
        skip_special_tokens=optional(message, "skip_special_tokens", True),
        stop_strings=message.stop_strings,
        stop_ids=message.stop_ids,
        include_stop=message.include_stop,
        min_tokens=message.min_tokens,
        tools_json=message.chat.tools_json if message.HasField("chat") else None,
        return_parts=message.chat.return_parts,
        fingerprint=message.fingerprint,
    )


def finish_message(end: SequenceFinished | SequenceFailed) -> pb.Finish:
    """Return the Finish for a sequence's end.

    It lacks the text that was held back, which the two decode streams send in different fields.
    """
    if isinstance(end, SequenceFailed):
        return pb.Finish(
            sequence_id=end.key,
            reason=pb.FINISH_REASON_ERROR,
            token_count=end.token_count,
            error=pb.Error(code=end.code, message=end.message),
        )
    return pb.Finish(
        sequence_id=end.key,
        reason=_REASONS[end.finish.reason],
        stop_string=end.finish.stop_string or "",
        stop_id=end.finish.stop_id or 0,
        token_count=end.finish.token_count,
        complete_calls=end.complete_calls,
    )


def add_calls_and_parts(
    response: pb.DecodeStreamResponse | pb.DecodeBatchStreamResponse, key: int, delta: ChatDelta
) -> None:
    """Append a delta's tool calls and parts to a response, for the sequence with that key."""
    for call in delta.tool_calls:
        response.tool_calls.add(
            sequence_id=key,
            index=call.index,
            id=call.id,
            name=call.name,
            arguments=call.arguments,
            complete=call.complete,
            invalid_text=call.invalid_text,
            written_id=call.written_id,
        )
    for part in delta.parts:
        response.parts.add(
            sequence_id=key,
            kind=_PART_KINDS[part.kind],
            text=part.text,
            token_count=part.token_count,
            index=part.index,
        )


def tokenizer_info(name: str, tokenizer: Tokenizer, max_request_bytes: int) -> pb.TokenizerInfo:
    """Describe a tokenizer, as GetTokenizer and ListTokenizers return it."""
    info = pb.TokenizerInfo(
        name=name,
        fingerprint=tokenizer.fingerprint,
        model_type=type(tokenizer.model).__name__,
        vocab_size=tokenizer.vocab_size,
        special_tokens=tokenizer.special_tokens,
        eos_ids=tokenizer.eos_ids,
        max_length=tokenizer.max_length,
        has_chat_template=tokenizer.has_chat_template,
        compiled=tokenizer.compiled,
        max_request_bytes=max_request_bytes,
    )
    if features := tokenizer.chat_features:
        info.chat_features.CopyFrom(pb.ChatFeatures(**asdict(features)))
    directions = {name: value for value, name in _DIRECTIONS.items()}
    strategies = {name: value for value, name in _STRATEGIES.items()}
    if truncation := tokenizer.truncation:
        # A file may have a larger number to mean "no limit", but the field has only 32 bits.
        info.truncation.max_length = min(truncation.max_length, 2**32 - 1)
        info.truncation.stride = truncation.stride
        info.truncation.strategy = strategies[truncation.strategy]
        info.truncation.direction = directions[truncation.direction]
    if padding := tokenizer.padding:
        info.padding.CopyFrom(pb.Padding(length=padding.length, pad_id=padding.pad_id))
        info.padding.pad_to_multiple_of = padding.pad_to_multiple_of
        info.padding.direction = directions[padding.direction]
        info.padding.pad_type_id = padding.pad_type_id
    return info
