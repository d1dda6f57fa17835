"""Normalizers, which change the text before it is split into words."""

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
    """Drops control characters, spaces out Chinese ones, strips accents and lowercases.

    Accents follow `lowercase` when `strip_accents` is None.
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
    """Canonical composition."""

    def _ops(self) -> list[ops.Op]:
        return [normal_form("NFC")]


class NFD(Stage, frozen=True):
    """Canonical decomposition."""

    def _ops(self) -> list[ops.Op]:
        return [normal_form("NFD")]


class NFKC(Stage, frozen=True):
    """Compatibility composition."""

    def _ops(self) -> list[ops.Op]:
        return [normal_form("NFKC")]


class NFKD(Stage, frozen=True):
    """Compatibility decomposition."""

    def _ops(self) -> list[ops.Op]:
        return [normal_form("NFKD")]


class Lowercase(Stage, frozen=True):
    """Lowercases each character alone, so no sigma is final."""

    def _ops(self) -> list[ops.Op]:
        return [char_map(lowercases=True)]


class StripAccents(Stage, frozen=True):
    """Drops combining marks, spacing ones too. It usually follows NFD or NFKD."""

    def _ops(self) -> list[ops.Op]:
        return [char_map(dropped=charset("mark"))]


class Nmt(Stage, frozen=True):
    """SentencePiece's cleaning: drops control characters and turns separators into spaces."""

    def _ops(self) -> list[ops.Op]:
        return [char_map(dropped=_NMT_DROPPED, blanked=_NMT_SPACES)]


class Precompiled(Stage, frozen=True):
    """Applies the normalization rules of a SentencePiece model."""

    precompiled_charsmap: bytes

    def __post_init__(self) -> None:
        self._ops()

    def _ops(self) -> list[ops.Op]:
        return [charsmap(self.precompiled_charsmap)]


class Strip(Stage, frozen=True):
    """Drops whitespace at the ends."""

    strip_left: bool = True
    strip_right: bool = True

    def _ops(self) -> list[ops.Op]:
        sides = {r"\A\s+": self.strip_left, r"\s+\z": self.strip_right}
        return [ops.Replace(Pattern.regex(side), "") for side, wanted in sides.items() if wanted]


class Replace(Stage, frozen=True):
    """Puts `content` in place of each match of `{"String": text}` or `{"Regex": source}`."""

    pattern: PatternSpec
    content: str

    def __post_init__(self) -> None:
        self._ops()

    def _ops(self) -> list[ops.Op]:
        return [ops.Replace(Pattern.of(self.pattern), self.content)]


class Prepend(Stage, frozen=True):
    """Puts a prefix before any text that is not empty."""

    prepend: str

    def _ops(self) -> list[ops.Op]:
        return [ops.Prefix(self.prepend)]


class ByteLevel(Stage, frozen=True):
    """Spells the text as its UTF-8 bytes, one visible character for each."""

    def _ops(self) -> list[ops.Op]:
        return [ops.ToBytes()]


class Sequence(Stage, frozen=True):
    """Applies normalizers in turn."""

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
