"""Sets of code points."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

CODE_POINTS = 0x110000


@dataclass(frozen=True, slots=True)
class CharSet:
    """A set of characters, held as the ascending code points at which membership flips."""

    edges: tuple[int, ...] = ()

    @classmethod
    def of(cls, chars: Iterable[str]) -> CharSet:
        return cls.from_ranges((code, code + 1) for code in map(ord, chars))

    @classmethod
    def from_ranges(cls, ranges: Iterable[tuple[int, int]]) -> CharSet:
        """The union of half-open ranges, which may overlap and come in any order."""
        edges: list[int] = []
        for start, end in sorted(ranges):
            if edges and start <= edges[-1]:
                edges[-1] = max(edges[-1], end)
            elif start < end:
                edges += start, end
        return cls(tuple(edges))

    @property
    def ranges(self) -> tuple[tuple[int, int], ...]:
        """Sorted half-open ranges that neither overlap nor touch."""
        return tuple(zip(self.edges[::2], self.edges[1::2], strict=True))

    def __contains__(self, char: str) -> bool:
        return bisect_right(self.edges, ord(char)) % 2 == 1

    def __iter__(self) -> Iterator[str]:
        for start, end in self.ranges:
            yield from map(chr, range(start, end))

    def __len__(self) -> int:
        return sum(self.edges[1::2]) - sum(self.edges[::2])

    def __invert__(self) -> CharSet:
        return CharSet(tuple(sorted({0, CODE_POINTS}.symmetric_difference(self.edges))))

    def __or__(self, other: CharSet) -> CharSet:
        return CharSet.from_ranges(self.ranges + other.ranges)

    def __and__(self, other: CharSet) -> CharSet:
        return ~(~self | ~other)

    def __sub__(self, other: CharSet) -> CharSet:
        return ~(~self | other)


NOTHING = CharSet()
EVERYTHING = ~NOTHING


def partition(sets: Sequence[CharSet]) -> tuple[str, list[frozenset[int]]]:
    """Group the code points that none of `sets` tells apart into classes, numbered from 0.

    Returns a table for `str.translate`, in which `ord(table[code])` is a code point's class, and
    the classes that make up each set.
    """
    flips: defaultdict[int, int] = defaultdict(int, {0: 0, CODE_POINTS: 0})
    for index, chars in enumerate(sets):
        for edge in chars.edges:
            flips[edge] ^= 1 << index

    classes: dict[int, int] = {}  # by the bit mask of the sets that hold the class
    runs = []
    inside = 0
    for start, end in pairwise(sorted(flips)):
        inside ^= flips[start]
        runs.append(chr(classes.setdefault(inside, len(classes))) * (end - start))

    members: list[list[int]] = [[] for _ in sets]
    for mask, number in classes.items():
        while mask:
            index = mask.bit_length() - 1
            members[index].append(number)
            mask ^= 1 << index
    return "".join(runs), [frozenset(numbers) for numbers in members]
