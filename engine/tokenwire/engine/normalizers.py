"""Normalizers rewrite a text before it is split into words, for example by lowercasing it.

>>> from tokenwire.engine import Tokenizer, models
>>> normalizer = Sequence([NFD(), StripAccents(), Lowercase()])
>>> Tokenizer(models.BPE(), normalizer=normalizer).normalize("Café")
'cafe'

Classes and fields have the names that they have in tokenizer.json. Whatever a normalizer changes,
the offsets of an encoding refer to the original text.
"""

from __future__ import annotations

from tokenwire.engine._schema import Stage
from tokenwire.engine._text import ops
from tokenwire.engine._text.charset import NOTHING, CharSet
from tokenwire.engine._text.charsmap import charsmap
from tokenwire.engine._text.forms import normal_form
from tokenwire.engine._text.pattern import Pattern, PatternSpec
from tokenwire.engine._text.rewrites import char_map
from tokenwire.engine._text.unicode import charset

__all__ = [
    "NFC",
    "NFD",
    "NFKC",
    "NFKD",
    "BertNormalizer",
    "ByteLevel",
    "Lowercase",
    "Nmt",
    "Normalizer",
    "Precompiled",
    "Prepend",
    "Replace",
    "Sequence",
    "Strip",
    "StripAccents",
]


_NMT_DROPPED = CharSet.from_ranges([(0x01, 0x09), (0x0E, 0x20)]) | CharSet.of("\v\x7f\x8f\x9f")
_NMT_SPACES = CharSet.of("\t\n\f\r\u1680\u200b\u200c\u200d\u200e\u200f\u2028\u2029▁\ufeff\ufffd")


class BertNormalizer(Stage, frozen=True):
    r"""BERT's normalizer, which cleans and lowercases a text: "Héllo\tWorld" becomes "hello world".

    - `clean_text` removes control characters, and turns each whitespace character into a space.
    - `handle_chinese_chars` puts a space on each side of every Chinese character.
    - `strip_accents` removes accents. If it is None, it takes the value of `lowercase`.
    - `lowercase` converts the text to lowercase.
    """

    clean_text: bool = True
    handle_chinese_chars: bool = True
    strip_accents: bool | None = None
    lowercase: bool = True

    def _ops(self) -> list[ops.Op]:
        padded = charset("chinese") if self.handle_chinese_chars else NOTHING
        dropped = charset("control") if self.clean_text else NOTHING
        blanked = charset("whitespace") - CharSet.of(" ") if self.clean_text else NOTHING
        if not (self.lowercase if self.strip_accents is None else self.strip_accents):
            return [char_map(padded, dropped, blanked, self.lowercase)]
        simplify = char_map(dropped=charset("nonspacing mark"), lowercases=self.lowercase)
        return [char_map(padded, dropped, blanked), normal_form("NFD"), simplify]


class NFC(Stage, frozen=True):
    """Unicode's canonical composition: "e" followed by a combining acute accent becomes "é"."""

    def _ops(self) -> list[ops.Op]:
        return [normal_form("NFC")]


class NFD(Stage, frozen=True):
    """Unicode's canonical decomposition: "é" becomes "e" followed by a combining acute accent."""

    def _ops(self) -> list[ops.Op]:
        return [normal_form("NFD")]


class NFKC(Stage, frozen=True):
    """Like `NFC`, but also replaces compatibility characters: "ﬁ²" becomes "fi2"."""

    def _ops(self) -> list[ops.Op]:
        return [normal_form("NFKC")]


class NFKD(Stage, frozen=True):
    """Like `NFD`, but also replaces compatibility characters: "ﬁ²" becomes "fi2"."""

    def _ops(self) -> list[ops.Op]:
        return [normal_form("NFKD")]


class Lowercase(Stage, frozen=True):
    """Converts a text to lowercase: "Tea" becomes "tea".

    Each character is converted on its own. So "Σ" always becomes "σ", whereas `str.lower` writes
    "ς" at the end of a word.
    """

    def _ops(self) -> list[ops.Op]:
        return [char_map(lowercases=True)]


class StripAccents(Stage, frozen=True):
    """Removes all combining marks, including spacing marks such as Devanagari's vowel signs.

    A precomposed "é" has no separate mark, so put `NFD` or `NFKD` first. Then "café" becomes
    "cafe".
    """

    def _ops(self) -> list[ops.Op]:
        return [char_map(dropped=charset("mark"))]


class Nmt(Stage, frozen=True):
    r"""SentencePiece's cleaning for machine translation: "a\tb\x01" becomes "a b".

    It removes control characters, and turns separators such as tabs, line breaks and zero-width
    spaces into spaces.
    """

    def _ops(self) -> list[ops.Op]:
        return [char_map(dropped=_NMT_DROPPED, blanked=_NMT_SPACES)]


class Precompiled(Stage, frozen=True):
    """Applies the normalization rules of a SentencePiece model, which usually resemble NFKC.

    `precompiled_charsmap` holds the rules in SentencePiece's binary format.
    """

    precompiled_charsmap: bytes

    def __post_init__(self) -> None:
        self._ops()

    def _ops(self) -> list[ops.Op]:
        return [charsmap(self.precompiled_charsmap)]


class Strip(Stage, frozen=True):
    """Removes whitespace from the ends of a text: " tea " becomes "tea".

    `strip_left` and `strip_right` choose the ends.
    """

    strip_left: bool = True
    strip_right: bool = True

    def _ops(self) -> list[ops.Op]:
        sides = {r"\A\s+": self.strip_left, r"\s+\z": self.strip_right}
        return [ops.Replace(Pattern.regex(side), "") for side, wanted in sides.items() if wanted]


class Replace(Stage, frozen=True):
    """Replaces each match of `pattern` with `content`.

    `pattern` is either `{"String": text}` or `{"Regex": source}`, in Oniguruma's syntax. `content`
    is plain text. With `Replace({"Regex": " +"}, "_")`, `"a  b"` becomes `"a_b"`.
    """

    pattern: PatternSpec
    content: str

    def __post_init__(self) -> None:
        self._ops()

    def _ops(self) -> list[ops.Op]:
        return [ops.Replace(Pattern.of(self.pattern), self.content)]


class Prepend(Stage, frozen=True):
    """Puts `prepend` before a text that is not empty: with "▁", "tea" becomes "▁tea"."""

    prepend: str

    def _ops(self) -> list[ops.Op]:
        return [ops.Prefix(self.prepend)]


class ByteLevel(Stage, frozen=True):
    """Writes each UTF-8 byte of a text as one visible character: " é" becomes "ĠÃ©"."""

    def _ops(self) -> list[ops.Op]:
        return [ops.ToBytes()]


class Sequence(Stage, frozen=True):
    """Applies `normalizers` in order, each to the result of the previous one."""

    normalizers: list[Normalizer]

    def _ops(self) -> list[ops.Op]:
        return [op for normalizer in self.normalizers for op in normalizer._ops()]


Normalizer = (
    BertNormalizer
    | NFC
    | NFD
    | NFKC
    | NFKD
    | Lowercase
    | StripAccents
    | Nmt
    | Precompiled
    | Strip
    | Replace
    | Prepend
    | ByteLevel
    | Sequence
)
