"""The protocol's messages in the engine's terms, and back."""

from typing import Any

from tokenwire.engine import Finish, InputError, Padding, Tokenizer, Truncation
from tokenwire.engine.unstable import Direction, OffsetUnit, Strategy
from tokenwire.server.errors import StatusError
from tokenwire.v1 import tokenizer_pb2 as pb

# In each table the zero value comes first, so that inverting it keeps the explicit name.
_DIRECTIONS: dict[pb.Direction.ValueType, Direction] = {
    pb.DIRECTION_UNSPECIFIED: "right",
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
_REASONS = {
    "closed": pb.FINISH_REASON_CLOSED,
    "stop_string": pb.FINISH_REASON_STOP_STRING,
    "stop_id": pb.FINISH_REASON_STOP_ID,
}


def optional(message: Any, field: str, default: Any = None) -> Any:
    return getattr(message, field) if message.HasField(field) else default


def choice(table: dict[Any, Any], value: int, field: str) -> Any:
    """What an enum value means. Protobuf lets any number through."""
    if value not in table:
        raise InputError(f"{field} cannot be {value}")
    return table[value]


def encode_keywords(options: pb.EncodeOptions) -> dict[str, Any]:
    truncation, padding = optional(options, "truncation"), optional(options, "padding")
    return {
        "add_special_tokens": optional(options, "add_special_tokens", True),
        "split_special_tokens": options.split_special_tokens,
        "bos_id": optional(options, "bos_id"),
        "eos_id": optional(options, "eos_id"),
        "truncation": truncation and _truncation(truncation),
        "padding": padding and _padding(padding),
        "use_file_settings": options.use_file_settings,
        "offset_unit": choice(_UNITS, options.offset_unit, "offset_unit"),
        "dropout_seed": optional(options, "dropout_seed"),
    }


def _truncation(message: pb.Truncation) -> Truncation:
    strategy = choice(_STRATEGIES, message.strategy, "truncation.strategy")
    direction = choice(_DIRECTIONS, message.direction, "truncation.direction")
    return Truncation(message.max_length, message.stride, strategy, direction)


def _padding(message: pb.Padding) -> Padding:
    return Padding(
        optional(message, "length"),
        message.pad_to_multiple_of,
        choice(_DIRECTIONS, message.direction, "padding.direction"),
        optional(message, "pad_id"),
        message.pad_type_id,
    )


def sides(message: pb.Input) -> tuple[str | list[str], str | list[str] | None]:
    first = message.text or (message.words.words[:] if message.HasField("words") else "")
    match message.WhichOneof("second"):
        case "pair":
            return first, message.pair
        case "pair_words":
            return first, message.pair_words.words[:]
    return first, None


def finish_message(finish: Finish, sequence_id: int = 0, text: str = "") -> pb.Finish:
    return pb.Finish(
        sequence_id=sequence_id,
        reason=_REASONS[finish.reason],
        stop_string=finish.stop_string or "",
        stop_id=finish.stop_id or 0,
        token_count=finish.token_count,
        text=text,
    )


def failure_message(error: StatusError, sequence_id: int = 0, token_count: int = 0) -> pb.Finish:
    return pb.Finish(
        sequence_id=sequence_id,
        reason=pb.FINISH_REASON_ERROR,
        token_count=token_count,
        error=pb.Error(code=error.code, message=error.message),
    )


def tokenizer_info(name: str, tokenizer: Tokenizer) -> pb.TokenizerInfo:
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
    )
    directions = {name: value for value, name in _DIRECTIONS.items()}
    strategies = {name: value for value, name in _STRATEGIES.items()}
    if truncation := tokenizer.truncation:
        info.truncation.max_length = min(truncation.max_length, 2**32 - 1)  # "no limit"
        info.truncation.stride = truncation.stride
        info.truncation.strategy = strategies[truncation.strategy]
        info.truncation.direction = directions[truncation.direction]
    if padding := tokenizer.padding:
        info.padding.CopyFrom(pb.Padding(length=padding.length, pad_id=padding.pad_id))
        info.padding.pad_to_multiple_of = padding.pad_to_multiple_of
        info.padding.direction = directions[padding.direction]
        info.padding.pad_type_id = padding.pad_type_id
    return info
