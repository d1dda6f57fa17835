"""Converts plain Python values to protobuf messages, and back."""

import dataclasses
import json
import operator
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from grpc import StatusCode

from tokenwire.v1 import tokenizer_pb2 as pb

from ._errors import InvalidArgumentError, error_of
from ._values import (
    ChatFeatures,
    ChatOptions,
    ChatPart,
    Encoding,
    Field,
    Finish,
    Ids,
    Input,
    Padding,
    TokenInfo,
    TokenizerInfo,
    ToolCallDelta,
    Tools,
    Truncation,
)

_STATUSES = {status.value[0]: status for status in StatusCode}


class _Choices:
    """The values of a protobuf enum under their short names, such as "left" for DIRECTION_LEFT."""

    def __init__(self, enum: Any, prefix: str) -> None:
        self._what = prefix.lower()
        self._numbers = {name[len(prefix) + 1 :].lower(): n for name, n in enum.items() if n}
        self._names = {number: name for name, number in self._numbers.items()}

    def number(self, name: str) -> Any:
        """Return the enum's number for a short name, or raise an error that lists the names."""
        if name not in self._numbers:
            raise ValueError(f"{self._what} is one of {', '.join(self._numbers)}, not {name!r}")
        return self._numbers[name]

    def name(self, number: int) -> Any:
        """Return the short name for the enum's number."""
        # In a response, an enum's zero means what its first named value does.
        return self._names[number or 1]


_DIRECTIONS = _Choices(pb.Direction, "DIRECTION")
_FIELDS = _Choices(pb.Field, "FIELD")
_PART_KINDS = _Choices(pb.ChatPartKind, "CHAT_PART_KIND")
_REASONS = _Choices(pb.FinishReason, "FINISH_REASON")
_STRATEGIES = _Choices(pb.TruncationStrategy, "TRUNCATION_STRATEGY")
_UNITS = _Choices(pb.OffsetUnit, "OFFSET_UNIT")


@contextmanager
def checking_arguments() -> Iterator[None]:
    """Raise `InvalidArgumentError` for a value that a message cannot hold, as the server would."""
    try:
        yield
    except UnicodeError:
        raise InvalidArgumentError("a text holds a lone surrogate, which is not Unicode") from None
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(str(error)) from None


def as_list(what: str, values: Iterable[Any]) -> list[Any]:
    """Return the values as a list. A string is refused, as it would be split into characters."""
    if isinstance(values, str | bytes):
        raise TypeError(f"{what} must be a list, not one string")
    return list(values)


def id_list(ids: Ids) -> list[int]:
    """Return one id or several as a list: `7` and `(7,)` both give `[7]`."""
    return list(ids) if isinstance(ids, Iterable) else [operator.index(ids)]


def input_message(value: Input) -> pb.Input:
    """Return the message for a text, a list of words, or a tuple that is a pair of those."""
    if isinstance(value, tuple) and len(value) != 2:
        raise ValueError("a tuple is a pair of two texts; give pre-split words as a list")
    sides = value if isinstance(value, tuple) else (value,)
    fields: dict[str, Any] = {}
    for side, text, words in zip(sides, ("text", "pair"), ("words", "pair_words"), strict=False):
        if isinstance(side, str):
            fields[text] = side
        elif isinstance(side, list):
            fields[words] = pb.Words(words=side)
        else:
            raise TypeError(f"an input is a str or a list of words, not {type(side).__name__}")
    return pb.Input(**fields)


def input_messages(values: Iterable[Input]) -> list[pb.Input]:
    """Return the messages for a batch of inputs."""
    return [input_message(value) for value in as_list("inputs", values)]


def options_message(fields: Collection[Field], options: Mapping[str, Any]) -> pb.EncodeOptions:
    """Return the message for the keywords of `encode`. Offsets count characters by default."""
    given = dict(options)
    given["offset_unit"] = _UNITS.number(given.get("offset_unit", "char"))
    if not isinstance(fields, Collection):  # It is read again when the response arrives.
        raise TypeError("fields must be a list")
    given["fields"] = [_FIELDS.number(field) for field in as_list("fields", fields)]
    for name in ("truncation", "padding"):
        if given.get(name) is not None:
            given[name] = setting = dataclasses.asdict(given[name])
            if setting["direction"] is not None:
                setting["direction"] = _DIRECTIONS.number(setting["direction"])
            if "strategy" in setting:
                setting["strategy"] = _STRATEGIES.number(setting["strategy"])
    return pb.EncodeOptions(**given)


def config_message(config: Mapping[str, Any]) -> pb.DecodeConfig:
    """Return the message for the keywords of `decode_stream`."""
    stops = as_list("stop_strings", config.get("stop_strings") or ())
    return pb.DecodeConfig(**{**config, "stop_strings": stops})


def chat_config_message(tools: Tools | None, config: Mapping[str, Any]) -> pb.DecodeConfig:
    """Return the message for the keywords of `decode_chat_stream`."""
    rest = dict(config)
    chat = pb.ChatConfig(tools_json=json_text(tools), return_parts=rest.pop("return_parts", False))
    return config_message(rest | {"chat": chat})


def encoding_of(message: pb.Encoding, fields: Collection[Field]) -> Encoding:
    """Return the `Encoding` in a message, with only the fields that the call asked for."""
    named = {field: _column(message, field, fields) for field in fields}
    return Encoding(message.ids[:], message.truncated, **named)


def encodings_of(messages: Sequence[pb.Encoding], fields: Collection[Field]) -> list[Encoding]:
    """Return the `Encoding` in each message."""
    return [encoding_of(message, fields) for message in messages]


def _column(message: pb.Encoding, field: Field, fields: Collection[Field]) -> Any:
    match field:
        case "offsets":
            return list(zip(message.offset_starts, message.offset_ends, strict=True))
        case "word_ids" | "sequence_ids":
            return [None if index < 0 else index for index in getattr(message, field)]
        case "overflowing":
            return encodings_of(message.overflowing, fields)
    return getattr(message, field)[:]


def finish_of(message: pb.Finish) -> Finish:
    """Return the `Finish` in a message, with None in the fields that its reason does not use."""
    reason = _REASONS.name(message.reason)
    error = message.error
    return Finish(
        reason,
        message.token_count,
        stop_string=message.stop_string if reason == "stop_string" else None,
        stop_id=message.stop_id if reason == "stop_id" else None,
        error=error_of(_STATUSES[error.code], error.message) if reason == "error" else None,
        complete_calls=message.complete_calls,
    )


def call_of(message: pb.ToolCallDelta) -> ToolCallDelta:
    """Return the `ToolCallDelta` in a message, with None for its empty optional fields."""
    id, name = message.id or None, message.name or None
    ending = message.complete, message.invalid_text or None, message.written_id or None
    return ToolCallDelta(message.index, id, name, message.arguments, *ending)


def part_of(message: pb.ChatPart) -> ChatPart:
    """Return the `ChatPart` in a message."""
    kind = _PART_KINDS.name(message.kind)
    return ChatPart(kind, message.text, message.token_count, message.index)


def token_of(message: pb.TokenInfo) -> TokenInfo | None:
    """Return the `TokenInfo` in a message, or None if the token was not found."""
    if not message.found:
        return None
    return TokenInfo(message.id, message.token, message.raw_bytes, message.special)


def info_of(message: pb.TokenizerInfo) -> TokenizerInfo:
    """Return the `TokenizerInfo` in a message."""
    return TokenizerInfo(
        name=message.name,
        fingerprint=message.fingerprint,
        model_type=message.model_type,
        vocab_size=message.vocab_size,
        special_tokens=dict(message.special_tokens),
        eos_ids=message.eos_ids[:],
        max_length=_optional(message, "max_length"),
        truncation=_truncation_of(message.truncation) if message.HasField("truncation") else None,
        padding=_padding_of(message.padding) if message.HasField("padding") else None,
        has_chat_template=message.has_chat_template,
        compiled=message.compiled,
        max_request_bytes=message.max_request_bytes,
        chat_features=_features_of(message.chat_features)
        if message.HasField("chat_features")
        else None,
    )


def _features_of(message: pb.ChatFeatures) -> ChatFeatures:
    return ChatFeatures(message.tools, message.tool_calls, message.system, message.reasoning)


def _truncation_of(message: pb.Truncation) -> Truncation:
    strategy, direction = _STRATEGIES.name(message.strategy), _DIRECTIONS.name(message.direction)
    return Truncation(message.max_length, message.stride, strategy, direction)


def _padding_of(message: pb.Padding) -> Padding:
    return Padding(
        length=_optional(message, "length"),
        pad_to_multiple_of=message.pad_to_multiple_of,
        direction=_DIRECTIONS.name(message.direction),
        pad_id=_optional(message, "pad_id"),
        pad_type_id=message.pad_type_id,
    )


def _optional(message: Any, field: str) -> int | None:
    return getattr(message, field) if message.HasField(field) else None


def chat_request(messages: object, options: Mapping[str, Any]) -> pb.EncodeChatRequest:
    """Return the request for the arguments of `encode_chat`.

    Each option goes into the field of the same name. If the field's name adds `_json`, as in
    `tools_json`, the option goes into it as JSON text.
    """
    fields = {"messages_json": json_text(messages)}
    for name, value in options.items():
        if name not in ChatOptions.__annotations__:
            raise InvalidArgumentError(f"unknown option: {name}")
        if f"{name}_json" in pb.EncodeChatRequest.DESCRIPTOR.fields_by_name:
            fields[f"{name}_json"] = json_text(value)
        elif name == "continue_final_message" and isinstance(value, str):
            fields["continue_final_field"] = value
        else:
            fields[name] = value
    return pb.EncodeChatRequest(**fields)  # type: ignore[arg-type]


def json_text(value: object) -> str:
    """Return a value as JSON text, or "" for None, which is how a request leaves a field out."""
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=_as_data)


def _as_data(value: Any) -> Any:
    """Return JSON data for an object that `json` does not know.

    The OpenAI SDK's messages are Pydantic models, and callers append them to a chat as they are.
    """
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} is not JSON")
