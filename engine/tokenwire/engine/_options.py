"""The values that callers pass as options, and the checks that they go through."""

import operator
from dataclasses import KW_ONLY, dataclass
from math import inf
from typing import Any, Literal, get_args

from tokenwire.engine._errors import InputError

Direction = Literal["right", "left"]
Strategy = Literal["longest_first", "only_first", "only_second"]
OffsetUnit = Literal["char", "byte", "utf16"]

# An id may be negative or outside the vocabulary: some placeholders are.
_ID_BOUNDS = -(2**31), 2**31 - 1
LONGEST_PADDING = 2**32 - 1


def check_choice(name: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {get_args(choices)}, not {value!r}")


def check_kind(name: str, value: object, kind: type) -> None:
    if not (value is None or isinstance(value, kind)):
        raise InputError(f"{name} must be a {kind.__name__} or None, not {value!r}")


def integer(name: str, value: Any, least: float = -inf, most: float = inf) -> int:
    """An integer of any class, such as NumPy's, as an int."""
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{name} must be an integer, not {value!r}") from None
    if not least <= number <= most:
        bound = f"at least {least:,}" if number < least else f"at most {most:,}"
        raise InputError(f"{name} must be an integer of {bound}, not {number}")
    return number


def optional_id(name: str, value: int | None) -> int | None:
    return None if value is None else integer(name, value, *_ID_BOUNDS)


def settle_integer(options: object, name: str, least: int, most: float = inf) -> None:
    """Check a frozen dataclass's field, which is the last part of `name`, and make it an int."""
    field = name.rpartition(".")[2]
    object.__setattr__(options, field, integer(name, getattr(options, field), least, most))


@dataclass(frozen=True)
class Truncation:
    """How to cut an encoding that is too long.

    Attributes:
        max_length: The most tokens in an encoding, special ones included.
        stride: How many tokens each overflow window repeats from the one before.
        strategy: Which side of a pair gives up tokens.
        direction: The end that is cut off. None means the model's `truncation_side`.
    """

    max_length: int
    stride: int = 0
    strategy: Strategy = "longest_first"
    direction: Direction | None = None

    def __post_init__(self) -> None:
        settle_integer(self, "truncation.max_length", 0)
        settle_integer(self, "truncation.stride", 0)
        check_choice("truncation.strategy", self.strategy, Strategy)
        if self.direction is not None:
            check_choice("truncation.direction", self.direction, Direction)


@dataclass(frozen=True)
class Padding:
    """How to lengthen encodings. Padding never shortens one.

    Attributes:
        length: The length to reach. None means that of the batch's longest.
        pad_to_multiple_of: Rounds that length up, unless it is 0.
        direction: The end that is padded. None means the model's `padding_side`.
        pad_id: None means the tokenizer's own padding token.
        pad_type_id: The type id of the padding.
        pad_token: How `Encoding.tokens` spells the padding. None means as `pad_id` is spelt.
    """

    length: int | None = None
    pad_to_multiple_of: int = 0
    direction: Direction | None = None
    pad_id: int | None = None
    pad_type_id: int = 0
    pad_token: str | None = None

    def __post_init__(self) -> None:
        if self.length is not None:
            settle_integer(self, "padding.length", 0, LONGEST_PADDING)
        settle_integer(self, "padding.pad_to_multiple_of", 0, LONGEST_PADDING)
        if self.direction is not None:
            check_choice("padding.direction", self.direction, Direction)
        if self.pad_id is not None:
            settle_integer(self, "padding.pad_id", *_ID_BOUNDS)
        settle_integer(self, "padding.pad_type_id", *_ID_BOUNDS)
        check_kind("padding.pad_token", self.pad_token, str)


@dataclass(frozen=True)
class AddedToken:
    """A token that is matched in the text as a whole.

    Attributes:
        special: Decoding can skip it, and encoding can treat its text as plain text.
        single_word: It does not match beside a word character.
        lstrip: It takes in the whitespace before it.
        rstrip: It takes in the whitespace after it.
        normalized: It is matched after the normalizer has run. None means `not special`.
    """

    content: str
    _: KW_ONLY
    special: bool = False
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool | None = None

    def __post_init__(self) -> None:
        if self.normalized is None:
            object.__setattr__(self, "normalized", not self.special)
