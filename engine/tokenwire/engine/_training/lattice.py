"""The lattice of a word, which holds every way to split the word into Unigram pieces."""

from array import array
from collections.abc import Mapping, Sequence
from itertools import compress
from math import exp, inf

LONGEST_WORD = 255
"""With this limit, a position fits in a byte, and the number of paths fits in a float."""


class Lattice:
    """A graph whose nodes are positions in a word, with an edge for each piece that occurs there.

    With the pieces "a", "b" and "ab", the word "ab" has the edges 0-1, 0-2 and 1-2. The edges are
    stored in three columns, ordered by start. Looking pieces up is the expensive part, so it is
    done once, and edges are later only removed. Every character of the word must be a piece.
    """

    __slots__ = ("_ends", "_length", "_pieces", "_starts")

    def __init__(self, word: str, ids: Mapping[str, int], longest: int) -> None:
        self._length = len(word)
        edges = [
            (start, end, piece)
            for start in range(len(word))
            for end in range(start + 1, min(start + longest, len(word)) + 1)
            if (piece := ids.get(word[start:end])) is not None
        ]
        starts, ends, pieces = zip(*edges, strict=True)
        self._starts, self._ends, self._pieces = bytes(starts), bytes(ends), array("I", pieces)

    def keep(self, alive: Sequence[bool]) -> None:
        """Remove the edges of every piece for which `alive[piece]` is false."""
        kept = [alive[piece] for piece in self._pieces]
        if not all(kept):
            self._starts = bytes(compress(self._starts, kept))
            self._ends = bytes(compress(self._ends, kept))
            self._pieces = array("I", compress(self._pieces, kept))

    def best_scores(self, scores: Sequence[float]) -> list[float]:
        """Return the log probability of the most likely path to each position (Viterbi)."""
        best = [0.0] + [-inf] * self._length
        for start, end, piece in zip(self._starts, self._ends, self._pieces, strict=True):
            score = best[start] + scores[piece]
            if score > best[end]:
                best[end] = score
        return best

    def add_expected(self, scores: Sequence[float], count: int, expected: list[float]) -> None:
        """Add to `expected` how often each piece is used, on average, in `count` uses of the word.

        This is the forward-backward algorithm. Each edge's weight is taken relative to the best
        path to its end. That scales all complete paths by the same factor, and keeps the sums of
        probabilities from underflowing.
        """
        best = self.best_scores(scores)
        forward = [1.0] + [0.0] * self._length
        edges = []
        for start, end, piece in zip(self._starts, self._ends, self._pieces, strict=True):
            weight = exp(best[start] + scores[piece] - best[end])
            forward[end] += forward[start] * weight
            edges.append((start, end, piece, weight))
        backward = [0.0] * self._length + [count / forward[-1]]
        for start, end, piece, weight in reversed(edges):
            weight *= backward[end]
            backward[start] += weight
            expected[piece] += forward[start] * weight
