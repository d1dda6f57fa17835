"""Sets of Unicode characters, stored as ranges so that large sets stay small."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

CODE_POINTS = 0x110000


@dataclass(frozen=True, slots=True)
class CharSet:
    """An immutable set of characters, which supports `in`, `|`, `&`, `-` and `~`.

    `edges` lists the code points at which a range starts or ends, in ascending order. The set of
    "a", "b" and "c" has the edges (97, 100).
    """

    edges: tuple[int, ...] = ()

    @classmethod
    def of(cls, chars: Iterable[str]) -> CharSet:
        """Return the set of these characters."""
        return cls.from_ranges((code, code + 1) for code in map(ord, chars))

    @classmethod
    def from_ranges(cls, ranges: Iterable[tuple[int, int]]) -> CharSet:
        """Return the union of half-open ranges of code points, which may overlap or be unsorted."""
        edges: list[int] = []
        for start, end in sorted(ranges):
            if edges and start <= edges[-1]:
                edges[-1] = max(edges[-1], end)
            elif start < end:
                edges += start, end
        return cls(tuple(edges))

    @property
    def ranges(self) -> tuple[tuple[int, int], ...]:
        """The set as sorted half-open ranges, which neither overlap nor touch."""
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
    """Divide all code points into classes, whose members belong to exactly the same `sets`.

    For example, the sets "ab" and "bc" give four classes: "a", "b", "c" and everything else. The
    classes are numbered from 0.

    Return a table for `str.translate`, in which `ord(table[code])` is the class of a code point,
    and the classes that each set consists of.
    """
    flips: defaultdict[int, int] = defaultdict(int, {0: 0, CODE_POINTS: 0})
    for index, chars in enumerate(sets):
        for edge in chars.edges:
            flips[edge] ^= 1 << index

    # The number of each class, by the bit mask of the sets that contain it.
    classes: dict[int, int] = {}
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
