"""Pre-tokenizers split a text into words, which the model then encodes one at a time.

No token can span two words. A word is whatever the pre-tokenizer produces, so it may be a
punctuation mark or include a space. For example, `Whitespace()` splits "Hi, you" into "Hi", "," and
"you".

Classes and fields have the names that they have in tokenizer.json.
"""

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
    """Raise LoadError unless `value` is one of the values of the `Literal` type `choices`.

    msgspec checks the annotations when it reads a file, but not when a stage is built in code.
    """
    if value not in get_args(choices):
        raise LoadError(f"{name} is {value!r}, but must be one of {', '.join(get_args(choices))}")


def _check_character(name: str, value: str) -> None:
    if len(value) != 1:
        raise LoadError(f"{name} is {value!r}, but must be one character")


class ByteLevel(Stage, frozen=True):
    """Splits a text as GPT-2 does, and writes each UTF-8 byte as one visible character.

    "Hi there!" becomes "ĠHi", "Ġthere" and "!", where "Ġ" is the character for a space.

    - `add_prefix_space` puts a space before a text that does not start with one, so that the first
      word gets the same tokens as it would later in the text.
    - `trim_offsets` has no effect here, and exists because tokenizer.json has it. To trim offsets,
      use `processors.ByteLevel`.
    - `use_regex` splits with GPT-2's pattern. Turn it off if an earlier stage splits the text.
    """

    add_prefix_space: bool = True
    trim_offsets: bool = True
    use_regex: bool = True

    @staticmethod
    def alphabet() -> list[str]:
        """Return the 256 characters that represent bytes, in order of byte value.

        Pass them to a trainer as `initial_alphabet`, so that the model can encode any text.
        """
        return list(BYTE_CHARS)

    def _ops(self) -> list[ops.Op]:
        result: list[ops.Op] = []
        if self.add_prefix_space:
            result.append(ops.Prefix(" ", unless_present=True))
        if self.use_regex:
            result.append(ops.Split(Pattern.regex(_GPT2_WORDS), "Isolated"))
        return [*result, ops.ToBytes()]


class BertPreTokenizer(Stage, frozen=True):
    """Splits at whitespace and around each punctuation mark, and drops the whitespace.

    "Hi there?!" becomes "Hi", "there", "?" and "!".
    """

    def _ops(self) -> list[ops.Op]:
        marks = charset("punctuation")
        return _keep_matches(either(run_of(~(marks | charset("whitespace"))), Chars(marks)))


class Whitespace(Stage, frozen=True):
    r"""Splits a text into the matches of `\w+|[^\w\s]+`, and drops the whitespace.

    "Hi there?!" becomes "Hi", "there" and "?!".
    """

    def _ops(self) -> list[ops.Op]:
        word = charset("word")
        return _keep_matches(either(run_of(word), run_of(~(word | charset("whitespace")))))


class WhitespaceSplit(Stage, frozen=True):
    """Splits only at whitespace, and drops it: "Hi there?!" becomes "Hi" and "there?!"."""

    def _ops(self) -> list[ops.Op]:
        return _keep_matches(run_of(~charset("whitespace")))


class Metaspace(Stage, frozen=True):
    """Replaces spaces with a visible character, as SentencePiece does.

    "Hi there" becomes "▁Hi" and "▁there".

    - `replacement` is the character that represents a space.
    - `prepend_scheme` says where to add a `replacement` in front, unless one is already there.
      "always", the default, adds one to every piece of text that this stage gets, such as the text
      after an added token. "first" adds one only at the start of the input. "never" adds none.
    - `split` starts a new word at each `replacement`. None counts as True.
    - `add_prefix_space` is what older files have instead of `prepend_scheme`. False means "never".
      It is converted to `prepend_scheme`, and is not saved.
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
    """Splits a text at the matches of a pattern, which are called delimiters.

    `pattern` is either `{"String": text}` or `{"Regex": source}`, in Oniguruma's syntax. `behavior`
    says what happens to the delimiters. With `{"String": "-"}`, "a--b" becomes:

        "Removed"             "a", "b"
        "Isolated"            "a", "-", "-", "b"
        "MergedWithPrevious"  "a-", "-", "b"
        "MergedWithNext"      "a", "-", "-b"
        "Contiguous"          "a", "--", "b"

    With `invert`, the delimiters are the parts of the text that do not match.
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
    """Splits at each punctuation mark: "Hi, you" becomes "Hi", "," and " you".

    `behavior` says what happens to the marks, as it does for `Split`.
    """

    behavior: ops.Behavior = "Isolated"

    def __post_init__(self) -> None:
        _check_choice("behavior", self.behavior, ops.Behavior)

    def _ops(self) -> list[ops.Op]:
        return [ops.Split(Pattern(Chars(charset("punctuation"))), self.behavior)]


class Digits(Stage, frozen=True):
    """Separates numeric characters from other text: "ab12" becomes "ab" and "12".

    With `individual_digits`, each one is a word of its own: "ab", "1" and "2".
    """

    individual_digits: bool = False

    def _ops(self) -> list[ops.Op]:
        digits = charset("numeric")
        tree = Chars(digits) if self.individual_digits else run_of(digits)
        return [ops.Split(Pattern(tree), "Isolated")]


class CharDelimiterSplit(Stage, frozen=True):
    """Splits at the character `delimiter`, and drops it: with "-", "a-b" becomes "a" and "b"."""

    delimiter: Character

    def __post_init__(self) -> None:
        _check_character("delimiter", self.delimiter)

    def _ops(self) -> list[ops.Op]:
        return [ops.Split(Pattern.literal(self.delimiter), "Removed")]


class UnicodeScripts(Stage, frozen=True):
    """Splits where the writing system changes: "teaお茶" becomes "tea" and "お茶".

    Hiragana and katakana count as Han, so Japanese words stay together.
    """

    def _ops(self) -> list[ops.Op]:
        return [ops.SplitScripts()]


class FixedLength(Stage, frozen=True):
    """Splits after every `length` characters: with 2, "abcde" becomes "ab", "cd" and "e"."""

    length: int = 5

    def __post_init__(self) -> None:
        if self.length < 1:
            raise LoadError(f"length is {self.length}, but must be at least 1")

    def _ops(self) -> list[ops.Op]:
        most = self.length if self.length < _LONGEST_TEXT else None
        return [ops.Split(Pattern(Repeat(ANY, 1, most)), "Isolated")]


class Sequence(Stage, frozen=True):
    """Applies `pretokenizers` in order, each to every word that the previous one produced."""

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
