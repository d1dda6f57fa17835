"""The rewrites that map, drop or pad single characters, and BERT's mix of them."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from tokenwire.engine._text.charset import NOTHING, CharSet
from tokenwire.engine._text.forms import normal_form
from tokenwire.engine._text.ops import Rewrite, Rewritten
from tokenwire.engine._text.unicode import charset, lowercase

_NMT_DROPPED = CharSet.from_ranges([(0x01, 0x09), (0x0E, 0x20)]) | CharSet.of("\v\x7f\x8f\x9f")
_NMT_SPACES = CharSet.of("\t\n\f\r\u1680\u200b\u200c\u200d\u200e\u200f\u2028\u2029▁\ufeff\ufffd")


class _EachChar(Rewrite):
    """No character binds, so a cluster is one character of `changed`."""

    @abstractmethod
    def _replacement(self, char: str) -> str: ...

    def _rewrite_cluster(self, cluster: str) -> Rewritten:
        text = self._replacement(cluster)
        return text, [0] * len(text)


@dataclass(frozen=True)
class Lowercase(_EachChar):
    @cached_property
    def changed(self) -> CharSet:
        return CharSet.of(lowercase())

    def _replacement(self, char: str) -> str:
        return lowercase()[char]


@dataclass(frozen=True)
class StripAccents(_EachChar):
    @cached_property
    def changed(self) -> CharSet:
        return charset("mark")

    def _replacement(self, char: str) -> str:
        return ""


@dataclass(frozen=True)
class Nmt(_EachChar):
    @cached_property
    def changed(self) -> CharSet:
        return _NMT_DROPPED | _NMT_SPACES

    def _replacement(self, char: str) -> str:
        return " " if char in _NMT_SPACES else ""


@dataclass(frozen=True)
class Bert(Rewrite):
    clean_text: bool
    handle_chinese_chars: bool
    strip_accents: bool
    lowercase: bool

    @cached_property
    def changed(self) -> CharSet:
        chars = self._dropped | self._spaces | self._padded
        if self.strip_accents:
            chars |= normal_form("NFD").changed | charset("nonspacing mark")
        return chars | CharSet.of(lowercase()) if self.lowercase else chars

    @cached_property
    def binds_previous(self) -> CharSet:
        # Marks are reordered after cleaning, so across the characters that it drops.
        return normal_form("NFD").binds_previous | self._dropped if self.strip_accents else NOTHING

    @cached_property
    def _dropped(self) -> CharSet:
        return charset("control") if self.clean_text else NOTHING

    @cached_property
    def _spaces(self) -> CharSet:
        return charset("whitespace") - CharSet.of(" ") if self.clean_text else NOTHING

    @cached_property
    def _padded(self) -> CharSet:
        return charset("chinese") if self.handle_chinese_chars else NOTHING

    def _rewrite_cluster(self, cluster: str) -> Rewritten:
        text, sources = _mapped((cluster, range(len(cluster))), self._clean)
        if self.strip_accents and (len(cluster) > 1 or cluster in normal_form("NFD").changed):
            text, moves = normal_form("NFD").rewrite(text)
            sources = [sources[index] for index in moves]
        return _mapped((text, sources), self._simplify)

    def _clean(self, char: str) -> str:
        if char in self._padded:
            return f" {char} "
        if char in self._dropped:
            return ""
        return " " if char in self._spaces else char

    def _simplify(self, char: str) -> str:
        if self.strip_accents and char in charset("nonspacing mark"):
            return ""
        return lowercase().get(char, char) if self.lowercase else char


def _mapped(rewritten: Rewritten, replacement: Callable[[str], str]) -> Rewritten:
    text, sources = rewritten
    parts = list(map(replacement, text))
    return "".join(parts), [at for at, part in zip(sources, parts, strict=True) for _ in part]
