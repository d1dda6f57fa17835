"""Truncation and padding settings."""

from dataclasses import dataclass
from typing import Literal, get_args

from tokenwire.engine._errors import InputError

Direction = Literal["right", "left"]
Strategy = Literal["longest_first", "only_first", "only_second"]
OffsetUnit = Literal["char", "byte", "utf16"]

_INT32 = 2**31
LONGEST_PADDING = 2**32 - 1


def check_choice(name: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {get_args(choices)}, not {value!r}")


def check_id(name: str, value: int | None) -> None:
    """An id may be negative or outside the vocabulary: some placeholders are."""
    if value is not None and not (isinstance(value, int) and -_INT32 <= value < _INT32):
        raise InputError(f"{name} must be an integer that fits in 32 bits, not {value!r}")


def _check_count(name: str, value: int) -> None:
    if not (isinstance(value, int) and value >= 0):
        raise InputError(f"{name} must be an integer of at least 0, not {value!r}")


@dataclass(frozen=True)
class Truncation:
    """How to cut an encoding that is too long.

    Attributes:
        max_length: The most tokens in an encoding, special ones included.
        stride: How many tokens each overflow window repeats from the one before.
        strategy: Which side of a pair gives up tokens.
        direction: The end that is cut off.
    """

    max_length: int
    stride: int = 0
    strategy: Strategy = "longest_first"
    direction: Direction = "right"

    def __post_init__(self) -> None:
        _check_count("truncation.max_length", self.max_length)
        _check_count("truncation.stride", self.stride)
        check_choice("truncation.strategy", self.strategy, Strategy)
        check_choice("truncation.direction", self.direction, Direction)


@dataclass(frozen=True)
class Padding:
    """How to lengthen encodings. Padding never shortens one.

    Attributes:
        length: The length to reach. None means that of the batch's longest.
        pad_to_multiple_of: Rounds that length up, unless it is 0.
        direction: The end that is padded.
        pad_id: None means the tokenizer's own padding token.
        pad_type_id: The type id of the padding.
        pad_token: How `Encoding.tokens` spells the padding. None means as `pad_id` is spelt.
    """

    length: int | None = None
    pad_to_multiple_of: int = 0
    direction: Direction = "right"
    pad_id: int | None = None
    pad_type_id: int = 0
    pad_token: str | None = None

    def __post_init__(self) -> None:
        _check_count("padding.length", self.length or 0)
        _check_count("padding.pad_to_multiple_of", self.pad_to_multiple_of)
        if max(self.length or 0, self.pad_to_multiple_of) > LONGEST_PADDING:
            raise InputError(f"padding can be to at most {LONGEST_PADDING:,} tokens")
        check_choice("padding.direction", self.direction, Direction)
        check_id("padding.pad_id", self.pad_id)
        check_id("padding.pad_type_id", self.pad_type_id)
