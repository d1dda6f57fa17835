"""Decoders: from a list of tokens back to text. Without one, tokens are joined with spaces.

Each streams. A `Sequence` does too, unless it joins tokens and then needs them whole, as
a pattern with `+` or `*` does.
"""

from typing import Any, TypeAlias

from tokenwire.engine import pre_tokenizers
from tokenwire.engine._errors import LoadError
from tokenwire.engine._schema import Character, Count, Stage
from tokenwire.engine._text.pattern import Pattern, PatternSpec
from tokenwire.engine._transducers import boundaries, rewriting, substitution, utf8
from tokenwire.engine._transducers.base import Transducer

__all__ = [
    "CTC",
    "BPEDecoder",
    "ByteFallback",
    "ByteLevel",
    "Decoder",
    "Fuse",
    "Metaspace",
    "Replace",
    "Sequence",
    "Strip",
    "WordPiece",
]

_Transducers: TypeAlias = list[Transducer[Any]]

# In the reference's order, which matters. Each applies within a token, never across two.
_CLEANUP = [
    *(rewriting.Replace(" " + mark, mark) for mark in ".?!,"),
    rewriting.Replace(" ' ", "'"),
    *(rewriting.Replace(" " + ending, ending) for ending in ("n't", "'m")),
    rewriting.Replace(" do not", " don't"),
    *(rewriting.Replace(" " + ending, ending) for ending in ("'s", "'ve", "'re")),
]


class ByteLevel(Stage, frozen=True):
    """Reads each character as the byte it stands for: `Ġtea` is ` tea`. Joins the tokens.

    Added tokens are plain text. The fields belong to the file format and change nothing here.
    """

    add_prefix_space: bool = True
    trim_offsets: bool = True
    use_regex: bool = True

    def _transducers(self) -> _Transducers:
        return [utf8.ByteAlphabet()]


class ByteFallback(Stage, frozen=True):
    """Reads runs of `<0xNN>` tokens as UTF-8, with one U+FFFD for each invalid byte."""

    def _transducers(self) -> _Transducers:
        return [utf8.ByteTokens()]


class WordPiece(Stage, frozen=True):
    """`green`, `tea`, `##pot` give `green teapot`. `cleanup` closes gaps before punctuation."""

    prefix: str = "##"
    cleanup: bool = True

    def _transducers(self) -> _Transducers:
        return [boundaries.Spaces(self.prefix), *(_CLEANUP if self.cleanup else [])]


class Metaspace(pre_tokenizers.Metaspace, frozen=True):
    """Turns `replacement` into a space. The first token loses it, unless it is never prepended.

    The fields, in their old and new forms, are the pre-tokenizer's.
    """

    def _transducers(self) -> _Transducers:
        if self.prepend_scheme == "never":
            return [rewriting.Replace(self.replacement, " ")]
        return [rewriting.Unmark(self.replacement)]


class BPEDecoder(Stage, frozen=True):
    """`green</w>`, `te`, `a</w>` give `green tea`."""

    suffix: str = "</w>"

    def _transducers(self) -> _Transducers:
        return [rewriting.WordEnds(self.suffix)]


class CTC(Stage, frozen=True):
    """Drops repeated tokens, then padding: `t`, `t`, `e`, `<pad>`, `e` give `tee`.

    `cleanup` is `WordPiece`'s, and also turns the word delimiter into a space.
    """

    pad_token: str = "<pad>"
    word_delimiter_token: str = "|"
    cleanup: bool = True

    def _transducers(self) -> _Transducers:
        cleanup = [*_CLEANUP, rewriting.Replace(self.word_delimiter_token, " ")]
        return [
            boundaries.DropRepeats(),
            rewriting.Replace(self.pad_token, ""),
            *(cleanup if self.cleanup else []),
            boundaries.DropEmpty(),
        ]


class Fuse(Stage, frozen=True):
    """Joins the tokens into one, so that the decoders after it see the whole text."""

    def _transducers(self) -> _Transducers:
        return [boundaries.Fuse()]


class Strip(Stage, frozen=True):
    """Takes up to `start` copies of `content` off each token's head, and `stop` off its tail."""

    content: Character = " "
    start: Count = 0
    stop: Count = 0

    def __post_init__(self) -> None:
        if len(self.content) != 1 or min(self.start, self.stop) < 0:
            raise LoadError("Strip takes one character, and counts that are 0 or more")

    def _transducers(self) -> _Transducers:
        return [rewriting.Trim(self.content, self.start, self.stop)]


class Replace(Stage, frozen=True):
    """Replaces `{"String": text}` or `{"Regex": source}` with `content` in each token."""

    pattern: PatternSpec
    content: str

    def __post_init__(self) -> None:
        Pattern.of(self.pattern)  # a bad pattern fails the load, and not the first decode

    def _transducers(self) -> _Transducers:
        pattern, [source] = Pattern.of(self.pattern), self.pattern.values()
        if source and pattern == Pattern.literal(source):
            return [rewriting.Replace(source, self.content)]
        return [substitution.Substitute(pattern, self.content)]


class Sequence(Stage, frozen=True):
    """Runs decoders in order, each on the tokens that the one before gives."""

    decoders: "list[Decoder]"

    def _transducers(self) -> _Transducers:
        return [transducer for decoder in self.decoders for transducer in decoder._transducers()]


Decoder: TypeAlias = (
    ByteLevel
    | ByteFallback
    | WordPiece
    | Metaspace
    | BPEDecoder
    | CTC
    | Fuse
    | Strip
    | Replace
    | Sequence
)
