"""Defines the values that callers pass as options, and the functions that check them."""

import operator
from dataclasses import KW_ONLY, dataclass
from math import inf
from typing import Any, Literal, get_args

from tokenwire.engine._errors import InputError

Direction = Literal["right", "left"]
Strategy = Literal["longest_first", "only_first", "only_second"]
OffsetUnit = Literal["char", "byte", "utf16"]

# An id may be negative or outside the vocabulary, because some models use such ids as placeholders.
_ID_BOUNDS = -(2**31), 2**31 - 1
LONGEST_PADDING = 2**32 - 1


def check_choice(name: str, value: object, choices: object) -> None:
    """Raise InputError unless the value is one of `choices`, which is a `Literal` type."""
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {get_args(choices)}, not {value!r}")


def check_kind(name: str, value: object, kind: type) -> None:
    """Raise InputError unless the value is None or an instance of `kind`."""
    if not (value is None or isinstance(value, kind)):
        raise InputError(f"{name} must be a {kind.__name__} or None, not {value!r}")


def integer(name: str, value: Any, least: float = -inf, most: float = inf) -> int:
    """Return an integer of any class, such as NumPy's, as an int.

    Raise InputError, naming the option, if the value is not an integer or is out of bounds.
    """
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{name} must be an integer, not {value!r}") from None
    if not least <= number <= most:
        bound = f"at least {least:,}" if number < least else f"at most {most:,}"
        raise InputError(f"{name} must be an integer of {bound}, not {number}")
    return number


def optional_id(name: str, value: int | None) -> int | None:
    """Return None as it is, and any other value as an int that is checked to fit in 32 bits."""
    return None if value is None else integer(name, value, *_ID_BOUNDS)


def check_integer_field(options: object, name: str, least: int, most: float = inf) -> None:
    """Check an integer field of a frozen dataclass, and replace it with a plain int.

    `name` is what an error shows, such as "padding.length", and its last part is the field.
    """
    field = name.rpartition(".")[2]
    object.__setattr__(options, field, integer(name, getattr(options, field), least, most))


@dataclass(frozen=True)
class Truncation:
    """How to truncate an encoding that is too long.

    With BERT's uncased tokenizer, `Truncation(4)` makes "Green tea is ready"
    `[CLS] green tea [SEP]`. The encoding's `overflowing` then holds `[CLS] is ready [SEP]`.

    Attributes:
        max_length: The most tokens that an encoding may have, special ones included.
        stride: How many tokens each overflow window repeats from the window before it.
        strategy: Which text of a pair loses tokens. "longest_first" takes them from whichever text
            is longer, and "only_first" and "only_second" from that text alone.
        direction: The end that loses tokens. None means the model's `truncation_side`.
    """

    max_length: int
    stride: int = 0
    strategy: Strategy = "longest_first"
    direction: Direction | None = None

    def __post_init__(self) -> None:
        check_integer_field(self, "truncation.max_length", 0)
        check_integer_field(self, "truncation.stride", 0)
        check_choice("truncation.strategy", self.strategy, Strategy)
        if self.direction is not None:
            check_choice("truncation.direction", self.direction, Direction)


@dataclass(frozen=True)
class Padding:
    """How to pad encodings to the same length. Padding never shortens an encoding.

    With BERT's uncased tokenizer, `Padding(5)` makes "Tea" `[CLS] tea [SEP] [PAD] [PAD]`.

    Attributes:
        length: The length to pad to. None means the length of the batch's longest encoding.
        pad_to_multiple_of: Rounds that length up to a multiple of this number, unless it is 0.
        direction: The end that gets the padding. None means the model's `padding_side`.
        pad_id: The id of the padding. None means the tokenizer's own padding token.
        pad_type_id: The type id of the padding.
        pad_token: The padding's string in `Encoding.tokens`. None means the token of `pad_id`.
    """

    length: int | None = None
    pad_to_multiple_of: int = 0
    direction: Direction | None = None
    pad_id: int | None = None
    pad_type_id: int = 0
    pad_token: str | None = None

    def __post_init__(self) -> None:
        if self.length is not None:
            check_integer_field(self, "padding.length", 0, LONGEST_PADDING)
        check_integer_field(self, "padding.pad_to_multiple_of", 0, LONGEST_PADDING)
        if self.direction is not None:
            check_choice("padding.direction", self.direction, Direction)
        if self.pad_id is not None:
            check_integer_field(self, "padding.pad_id", *_ID_BOUNDS)
        check_integer_field(self, "padding.pad_type_id", *_ID_BOUNDS)
        check_kind("padding.pad_token", self.pad_token, str)


@dataclass(frozen=True)
class AddedToken:
    """A token that is found in the text as a whole, before the model splits the rest.

    For example, `AddedToken("<mask>", lstrip=True)` makes " <mask>" in "a <mask>" one token.

    Attributes:
        content: The token's text.
        special: Whether it is a special token. Decoding can skip special tokens, and
            `split_special_tokens` encodes their text as ordinary text.
        single_word: Whether it matches only where no word character is directly before or after it.
        lstrip: Whether a match includes the whitespace before it.
        rstrip: Whether a match includes the whitespace after it.
        normalized: Whether it is matched in the normalized text instead of the original text. None
            means `not special`.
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
