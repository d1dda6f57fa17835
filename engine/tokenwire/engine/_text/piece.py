"""Text that remembers where it came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

BEFORE_START = -1
"""The source of a character that was put in front of a piece and stands for none of it."""


@dataclass(slots=True)
class Piece:
    """A stretch of text, with the span of the original, in characters, behind each character.

    A piece is never changed. Until an operation moves characters, its spans are two ranges.
    """

    text: str
    _starts: Sequence[int]
    _ends: Sequence[int]
    _start: int  # where the piece began when it was cut, whatever has been deleted since

    @classmethod
    def of(cls, text: str) -> Piece:
        return cls(text, range(len(text)), range(1, len(text) + 1), 0)

    def slice(self, start: int, end: int) -> Piece:
        starts = self._starts[start:end]
        first = starts[0] if starts else self._start
        return Piece(self.text[start:end], starts, self._ends[start:end], first)

    def origin(self, start: int, end: int) -> tuple[int, int]:
        """The span of the original behind `text[start:end]`, which is not empty."""
        return self._starts[start], self._ends[end - 1]

    def rewritten(self, text: str, sources: Sequence[int]) -> Piece:
        """A piece of `text`, whose i-th character comes from our `sources[i]`-th."""
        if sources == range(len(self.text)):
            return Piece(text, self._starts, self._ends, self._start)
        # The extra entry is the one that BEFORE_START picks.
        starts, ends = [*self._starts, self._start], [*self._ends, self._start]
        return Piece(text, [starts[i] for i in sources], [ends[i] for i in sources], self._start)
