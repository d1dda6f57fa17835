"""Normalizers, which change the text before it is split into words."""

from __future__ import annotations

from functools import cache

from tokenwire.engine._schema import Stage
from tokenwire.engine._text import ops, rewrites
from tokenwire.engine._text.charsmap import charsmap
from tokenwire.engine._text.forms import normal_form
from tokenwire.engine._text.pattern import Pattern, PatternSpec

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


@cache
def _shared(rewrite: ops.Rewrite) -> ops.Rewrite:
    """One instance for each value, since an instance builds tables when it is first used."""
    return rewrite


class BertNormalizer(Stage, frozen=True):
    """Drops control characters, spaces out Chinese ones, strips accents and lowercases.

    Accents follow `lowercase` when `strip_accents` is None.
    """

    clean_text: bool = True
    handle_chinese_chars: bool = True
    strip_accents: bool | None = None
    lowercase: bool = True

    def _ops(self) -> list[ops.Op]:
        strip_accents = self.lowercase if self.strip_accents is None else self.strip_accents
        options = self.clean_text, self.handle_chinese_chars, strip_accents, self.lowercase
        return [_shared(rewrites.Bert(*options))]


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
        return [_shared(rewrites.Lowercase())]


class StripAccents(Stage, frozen=True):
    """Drops combining marks, spacing ones too. It usually follows NFD or NFKD."""

    def _ops(self) -> list[ops.Op]:
        return [_shared(rewrites.StripAccents())]


class Nmt(Stage, frozen=True):
    """SentencePiece's cleaning: drops control characters and turns separators into spaces."""

    def _ops(self) -> list[ops.Op]:
        return [_shared(rewrites.Nmt())]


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
