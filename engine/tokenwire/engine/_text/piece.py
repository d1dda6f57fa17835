"""The `Piece`, which tracks offsets while a text is normalized and split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

BEFORE_START = -1
"""The source of a character that was inserted before a piece, and covers no original text."""


@dataclass(slots=True)
class Piece:
    """A part of a text, which knows the span of the original that each character came from.

    After "ﬁx" is normalized to "fix", both "f" and "i" have the span (0, 1), and "x" has (1, 2).
    Spans count characters. A piece is never modified. Until an operation moves characters, the
    starts and ends are `range` objects, which cost nothing to build.
    """

    text: str
    _starts: Sequence[int]
    _ends: Sequence[int]
    # Where the piece started in the original when it was split off. Deleting its first characters
    # does not change this.
    _start: int

    @classmethod
    def of(cls, text: str) -> Piece:
        """Return a piece for a whole original text."""
        return cls(text, range(len(text)), range(1, len(text) + 1), 0)

    def slice(self, start: int, end: int) -> Piece:
        """Return the piece for `text[start:end]`."""
        starts = self._starts[start:end]
        first = starts[0] if starts else self._start
        return Piece(self.text[start:end], starts, self._ends[start:end], first)

    def origin(self, start: int, end: int) -> tuple[int, int]:
        """Return the span of the original that a non-empty `text[start:end]` came from."""
        return self._starts[start], self._ends[end - 1]

    def rewritten(self, text: str, sources: Sequence[int]) -> Piece:
        """Return a piece in which `text[i]` has the span of this piece's character `sources[i]`."""
        if sources == range(len(self.text)):
            return Piece(text, self._starts, self._ends, self._start)
        # BEFORE_START is -1, so it selects the extra entry at the end.
        starts, ends = [*self._starts, self._start], [*self._ends, self._start]
        return Piece(text, [starts[i] for i in sources], [ends[i] for i in sources], self._start)
