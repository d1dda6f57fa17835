"""Applies SentencePiece's compiled normalization rules in the way that `tokenizers` does.

`tokenizers` handles one grapheme at a time. If a grapheme is under six bytes long and a rule
matches a prefix of it, the rule for the shortest such prefix replaces the whole grapheme, so the
rest of the grapheme is lost. Any other grapheme is looked up one character at a time.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from tokenwire.engine._errors import LoadError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._text import graphemes
from tokenwire.engine._text.charset import CharSet
from tokenwire.engine._text.ops import Rewrite, Rewritten, sources_by_weight

_LONGEST_KEY = 5
_LONGEST_REPLACEMENT = 1024
# Nodes are shared, so a small trie can hold any number of keys. XLM-R's has under 40,000.
_MOST_PATHS = 500_000


@dataclass(frozen=True)
class Charsmap(Rewrite):
    """The rewrite of a `Precompiled` normalizer. `rules` maps each text to its replacement."""

    data: bytes = field(repr=False)
    rules: dict[str, str] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "rules", _read_rules(self.data))

    @cached_property
    def changed(self) -> CharSet:
        return CharSet.of(key for key in self.rules if len(key) == 1)

    @cached_property
    def binds_previous(self) -> CharSet:
        # In offsets, a deleted character counts as part of the previous one, so it must be in the
        # same cluster. An Indic conjunct is too long for one rule, so splitting it matters only
        # before a consonant at which a rule could start.
        deleted = CharSet.of(key[0] for key, new in self.rules.items() if not new)
        starts = CharSet.of({key[0] for key in self.rules})
        return graphemes.joining_previous() | deleted | (graphemes.consonants() & starts)

    @cached_property
    def binds_next(self) -> CharSet:
        return graphemes.joining_next()

    def rewrite(self, text: str) -> Rewritten:
        text, sources = super().rewrite(text)
        # `tokenizers` does not count characters that are deleted at the very start, which shifts
        # all later offsets.
        if sources and (forgotten := sources[0]):
            sources = [source - forgotten for source in sources]
        return text, sources

    def _rewrite_cluster(self, cluster: str) -> Rewritten:
        parts = []
        # For each new character, the number of old characters that it consumes.
        weights: list[int] = []
        used = 0
        for old, new in self._replacements(cluster):
            parts.append(new)
            weights += [int(index < len(old)) for index in range(len(new))]
            surplus = max(0, len(old) - len(new))
            if weights:
                weights[-1] += surplus
            else:
                used += surplus
        return "".join(parts), sources_by_weight(weights, used)

    def _replacements(self, cluster: str) -> Iterator[tuple[str, str]]:
        for grapheme in graphemes.graphemes(cluster):
            if (new := self._whole(grapheme)) is not None:
                yield grapheme, new
            else:
                yield from ((char, self.rules.get(char, char)) for char in grapheme)

    def _whole(self, grapheme: str) -> str | None:
        """Return the replacement for a whole grapheme, or None if no rule replaces it whole."""
        if len(grapheme.encode()) <= _LONGEST_KEY:
            for end in range(1, len(grapheme) + 1):
                if grapheme[:end] in self.rules:
                    return self.rules[grapheme[:end]]
        return None


charsmap = lru_cache(maxsize=8)(Charsmap)


def _read_rules(data: bytes) -> dict[str, str]:
    """Return the rules in a charsmap that can ever apply.

    The data consists of the trie's size in bytes, a double-array trie of the keys, and the
    replacements as NUL-terminated strings.
    """
    count = int.from_bytes(data[:4], "little") // 4
    if count == 0 or len(data) < 4 + 4 * count:
        raise LoadError("precompiled_charsmap is truncated")
    units = struct.unpack_from(f"<{count}I", data, 4)
    strings = data[4 + 4 * count :] + b"\0"
    try:
        strings.decode()
        return {key.decode(): _string_at(strings, at) for key, at in _shortest_keys(units)}
    except UnicodeDecodeError:
        raise LoadError("precompiled_charsmap is corrupt: a rule is not UTF-8") from None


def _string_at(strings: bytes, start: int) -> str:
    end = strings.find(0, start, start + _LONGEST_REPLACEMENT + 1)
    if end < 0:
        raise LoadError("precompiled_charsmap is corrupt: a replacement is missing or too long")
    return strings[start:end].decode()


def _shortest_keys(units: tuple[int, ...]) -> Iterator[tuple[bytes, int]]:
    """Yield each key of the trie, with the offset at which its replacement starts.

    A key is skipped if it is too long to apply, or if a shorter key is a prefix of it. A node's
    child for a byte is the unit at `base ^ byte`, if that unit is labelled with the byte.
    """
    children = defaultdict(list)
    for index, unit in enumerate(units):
        if 0 < (label := unit & 0x800000FF) <= 0xFF:
            children[index ^ label].append(index)

    def base_of(index: int) -> int:
        unit = units[index]
        base = index ^ (unit >> 10 << (8 if unit & 0x200 else 0))
        if base >= len(units):
            raise LoadError("precompiled_charsmap is corrupt: a link leads out of the trie")
        return base

    pending = [(b"", base_of(0))]
    paths = 0
    while pending:
        prefix, base = pending.pop()
        paths += len(children[base])
        if paths > _MOST_PATHS:
            raise LoadError("precompiled_charsmap is corrupt: its trie has too many paths")
        for index in children[base]:
            key, below = prefix + bytes([units[index] & 0xFF]), base_of(index)
            if units[index] & 0x100:
                yield key, units[below] & 0x7FFFFFFF
            elif len(key) < _LONGEST_KEY:
                pending.append((key, below))
