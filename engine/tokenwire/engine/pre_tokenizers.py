"""Pre-tokenizers, which split text into the words that a model encodes one by one."""

from __future__ import annotations

from typing import Literal, get_args

from msgspec import UNSET, UnsetType
from msgspec.structs import force_setattr

from tokenwire.engine._errors import LoadError
from tokenwire.engine._schema import Character, Stage
from tokenwire.engine._text import ops
from tokenwire.engine._text.byte_level import BYTE_CHARS
from tokenwire.engine._text.pattern import Pattern, PatternSpec
from tokenwire.engine._text.tree import ANY, Chars, Node, Repeat, either, run_of
from tokenwire.engine._text.unicode import charset

__all__ = [
    "BertPreTokenizer",
    "ByteLevel",
    "CharDelimiterSplit",
    "Digits",
    "FixedLength",
    "Metaspace",
    "PreTokenizer",
    "Punctuation",
    "Sequence",
    "Split",
    "UnicodeScripts",
    "Whitespace",
    "WhitespaceSplit",
]

_PrependScheme = Literal["always", "first", "never"]

_GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LONGEST_TEXT = 2**31 - 1


def _keep_matches(tree: Node) -> list[ops.Op]:
    return [ops.Split(Pattern(tree), "Removed", invert=True)]


def _check_choice(name: str, value: object, choices: object) -> None:
    """Files are checked against the annotations, but a stage that is built in code is not."""
    if value not in get_args(choices):
        raise LoadError(f"{name} is {value!r}, but must be one of {', '.join(get_args(choices))}")


def _check_character(name: str, value: str) -> None:
    if len(value) != 1:
        raise LoadError(f"{name} is {value!r}, but must be one character")


class ByteLevel(Stage, frozen=True):
    """Splits as GPT-2 does, then spells each word as its UTF-8 bytes.

    `trim_offsets` is kept for the file's sake. Only the post-processor's has an effect.
    """

    add_prefix_space: bool = True
    trim_offsets: bool = True
    use_regex: bool = True

    @staticmethod
    def alphabet() -> list[str]:
        """The 256 characters that stand for bytes, in the order of the bytes."""
        return list(BYTE_CHARS)

    def _ops(self) -> list[ops.Op]:
        result: list[ops.Op] = []
        if self.add_prefix_space:
            result.append(ops.Prefix(" ", unless_present=True))
        if self.use_regex:
            result.append(ops.Split(Pattern.regex(_GPT2_WORDS), "Isolated"))
        return [*result, ops.ToBytes()]


class BertPreTokenizer(Stage, frozen=True):
    """Splits at whitespace, and makes a word of each punctuation mark."""

    def _ops(self) -> list[ops.Op]:
        marks = charset("punctuation")
        return _keep_matches(either(run_of(~(marks | charset("whitespace"))), Chars(marks)))


class Whitespace(Stage, frozen=True):
    r"""Keeps the matches of `\w+|[^\w\s]+`."""

    def _ops(self) -> list[ops.Op]:
        word = charset("word")
        return _keep_matches(either(run_of(word), run_of(~(word | charset("whitespace")))))


class WhitespaceSplit(Stage, frozen=True):
    """Splits at whitespace."""

    def _ops(self) -> list[ops.Op]:
        return _keep_matches(run_of(~charset("whitespace")))


class Metaspace(Stage, frozen=True):
    """Writes spaces as `replacement` and, with `split`, starts a word at each.

    `prepend_scheme` says which pieces get one in front: "always" (the default), "first" or
    "never". Old files have `add_prefix_space` instead, which is read into it.
    """

    replacement: Character = "▁"
    prepend_scheme: _PrependScheme | UnsetType = UNSET
    split: bool | None = True
    add_prefix_space: bool | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        never = self.add_prefix_space is False
        if self.prepend_scheme is UNSET:
            force_setattr(self, "prepend_scheme", "never" if never else "always")
        elif never and self.prepend_scheme != "never":
            raise LoadError("add_prefix_space is false, so prepend_scheme must be never")
        force_setattr(self, "add_prefix_space", UNSET)
        force_setattr(self, "split", self.split is not False)
        _check_choice("prepend_scheme", self.prepend_scheme, _PrependScheme)
        _check_character("replacement", self.replacement)

    def _ops(self) -> list[ops.Op]:
        result: list[ops.Op] = []
        if self.replacement != " ":
            result.append(ops.Replace(Pattern.literal(" "), self.replacement))
        if self.prepend_scheme != "never":
            first_only = self.prepend_scheme == "first"
            result.append(ops.Prefix(self.replacement, unless_present=True, first_only=first_only))
        if self.split:
            result.append(ops.Split(Pattern.literal(self.replacement), "MergedWithNext"))
        return result


class Split(Stage, frozen=True):
    """Splits at the matches of `{"String": text}` or `{"Regex": source}`.

    `behavior` says what becomes of a delimiter: "Removed", "Isolated", "MergedWithPrevious",
    "MergedWithNext" or "Contiguous". With `invert`, the delimiters are what does not match.
    """

    pattern: PatternSpec
    behavior: ops.Behavior = "Isolated"
    invert: bool = False

    def __post_init__(self) -> None:
        _check_choice("behavior", self.behavior, ops.Behavior)
        Pattern.of(self.pattern)

    def _ops(self) -> list[ops.Op]:
        return [ops.Split(Pattern.of(self.pattern), self.behavior, self.invert)]


class Punctuation(Stage, frozen=True):
    """Splits at each punctuation mark. `behavior` is as for `Split`."""

    behavior: ops.Behavior = "Isolated"

    def __post_init__(self) -> None:
        _check_choice("behavior", self.behavior, ops.Behavior)

    def _ops(self) -> list[ops.Op]:
        return [ops.Split(Pattern(Chars(charset("punctuation"))), self.behavior)]


class Digits(Stage, frozen=True):
    """Makes a word of each run of numeric characters, or of each one."""

    individual_digits: bool = False

    def _ops(self) -> list[ops.Op]:
        digits = charset("numeric")
        tree = Chars(digits) if self.individual_digits else run_of(digits)
        return [ops.Split(Pattern(tree), "Isolated")]


class CharDelimiterSplit(Stage, frozen=True):
    """Splits at one character, and drops it."""

    delimiter: Character

    def __post_init__(self) -> None:
        _check_character("delimiter", self.delimiter)

    def _ops(self) -> list[ops.Op]:
        return [ops.Split(Pattern.literal(self.delimiter), "Removed")]


class UnicodeScripts(Stage, frozen=True):
    """Splits where the script changes. Kana count as Han."""

    def _ops(self) -> list[ops.Op]:
        return [ops.SplitScripts()]


class FixedLength(Stage, frozen=True):
    """Splits after every `length` characters."""

    length: int = 5

    def __post_init__(self) -> None:
        if self.length < 1:
            raise LoadError(f"length is {self.length}, but must be at least 1")

    def _ops(self) -> list[ops.Op]:
        most = self.length if self.length < _LONGEST_TEXT else None
        return [ops.Split(Pattern(Repeat(ANY, 1, most)), "Isolated")]


class Sequence(Stage, frozen=True):
    """Applies pre-tokenizers in turn, each to the words of the one before."""

    pretokenizers: list[PreTokenizer]

    def _ops(self) -> list[ops.Op]:
        return [op for pre_tokenizer in self.pretokenizers for op in pre_tokenizer._ops()]


PreTokenizer = (
    ByteLevel
    | BertPreTokenizer
    | Whitespace
    | WhitespaceSplit
    | Metaspace
    | Split
    | Punctuation
    | Digits
    | CharDelimiterSplit
    | UnicodeScripts
    | FixedLength
    | Sequence
)
