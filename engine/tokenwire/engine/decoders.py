"""Decoders turn a list of tokens back into text.

For example, `WordPiece()` turns "green", "tea", "##pot" into "green teapot". A tokenizer with no
decoder joins its tokens with spaces. Classes and fields have the names that they have in
tokenizer.json.

Every decoder can stream, which means that it produces text while tokens are still arriving. The
exception is a `Sequence` that joins tokens and then needs the whole result, as `Fuse` followed by a
`Replace` whose pattern has `+` or `*` does.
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

# The order matters, and is the same as in `tokenizers`. Each replacement applies within one token,
# and never across two.
_CLEANUP = [
    *(rewriting.Replace(" " + mark, mark) for mark in ".?!,"),
    rewriting.Replace(" ' ", "'"),
    *(rewriting.Replace(" " + ending, ending) for ending in ("n't", "'m")),
    rewriting.Replace(" do not", " don't"),
    *(rewriting.Replace(" " + ending, ending) for ending in ("'s", "'ve", "'re")),
]


class ByteLevel(Stage, frozen=True):
    """Turns byte-level characters back into text: "Ġcaf", "Ã©" become " café".

    It joins all tokens into one, and copies added tokens unchanged. The fields have no effect here,
    and exist because tokenizer.json has them.
    """

    add_prefix_space: bool = True
    trim_offsets: bool = True
    use_regex: bool = True

    def _transducers(self) -> _Transducers:
        return [utf8.ByteAlphabet()]


class ByteFallback(Stage, frozen=True):
    """Reads consecutive `<0xNN>` tokens as UTF-8: "caf", "<0xC3>", "<0xA9>" become "café".

    Each invalid byte becomes the replacement character, U+FFFD.
    """

    def _transducers(self) -> _Transducers:
        return [utf8.ByteTokens()]


class WordPiece(Stage, frozen=True):
    """Joins WordPiece tokens into words: "green", "tea", "##pot" become "green teapot".

    - `prefix` marks a token that continues a word. Any other token after the first gets a space
      before it.
    - `cleanup` removes the space before ".", "?", "!" and ",", and before English contractions such
      as "n't".
    """

    prefix: str = "##"
    cleanup: bool = True

    def _transducers(self) -> _Transducers:
        return [boundaries.Spaces(self.prefix), *(_CLEANUP if self.cleanup else [])]


class Metaspace(pre_tokenizers.Metaspace, frozen=True):
    """Turns `replacement` back into a space: "▁green", "▁tea" become "green tea".

    In the first token, `replacement` is removed instead, unless `prepend_scheme` is "never". The
    fields are those of `pre_tokenizers.Metaspace`, and `split` has no effect here.
    """

    def _transducers(self) -> _Transducers:
        if self.prepend_scheme == "never":
            return [rewriting.Replace(self.replacement, " ")]
        return [rewriting.MarksToSpaces(self.replacement)]


class BPEDecoder(Stage, frozen=True):
    """Turns the `suffix` that ends a word into a space, and removes it from the last token.

    "green</w>", "te", "a</w>" become "green tea".
    """

    suffix: str = "</w>"

    def _transducers(self) -> _Transducers:
        return [rewriting.WordEnds(self.suffix)]


class CTC(Stage, frozen=True):
    """Decodes the output of a speech model that uses connectionist temporal classification.

    It drops each token that repeats the previous one, and then removes `pad_token`. So "t", "t",
    "e", "<pad>", "e" become "tee". `cleanup` does what it does for `WordPiece`, and also turns
    `word_delimiter_token` into a space.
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
    """Joins all tokens into one, so that the later decoders of a `Sequence` see the whole text."""

    def _transducers(self) -> _Transducers:
        return [boundaries.Fuse()]


class Strip(Stage, frozen=True):
    """Removes copies of the character `content` from both ends of each token.

    It removes at most `start` copies from the beginning, and at most `stop` from the end. With
    `Strip("_", 1, 0)`, "__tea_" becomes "_tea_".
    """

    content: Character = " "
    start: Count = 0
    stop: Count = 0

    def __post_init__(self) -> None:
        if len(self.content) != 1 or min(self.start, self.stop) < 0:
            raise LoadError("Strip takes one character, and counts that are 0 or more")

    def _transducers(self) -> _Transducers:
        return [rewriting.Trim(self.content, self.start, self.stop)]


class Replace(Stage, frozen=True):
    """Replaces each match of `pattern` with `content`, within each token.

    `pattern` is either `{"String": text}` or `{"Regex": source}`, in Oniguruma's syntax. With
    `Replace({"String": "▁"}, " ")`, "▁tea" becomes " tea".
    """

    pattern: PatternSpec
    content: str

    def __post_init__(self) -> None:
        # A bad pattern must fail while loading, and not at the first decode.
        Pattern.of(self.pattern)

    def _transducers(self) -> _Transducers:
        pattern, [source] = Pattern.of(self.pattern), self.pattern.values()
        if source and pattern == Pattern.literal(source):
            return [rewriting.Replace(source, self.content)]
        return [substitution.Substitute(pattern, self.content)]


class Sequence(Stage, frozen=True):
    """Applies `decoders` in order, each to the tokens that the previous one produced."""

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
