"""Every way to cut one word into pieces."""

from array import array
from collections.abc import Mapping, Sequence
from itertools import compress
from math import exp, inf

LONGEST_WORD = 255
"""Lets a position fit a byte, and the number of paths, under 2**255, fit a float."""


class Lattice:
    """An edge for each piece that occurs in a word, in three columns ordered by start.

    Looking pieces up is the dear part, so it is done once and edges are then only dropped.
    Every character must be a piece.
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
        kept = [alive[piece] for piece in self._pieces]
        if not all(kept):
            self._starts = bytes(compress(self._starts, kept))
            self._ends = bytes(compress(self._ends, kept))
            self._pieces = array("I", compress(self._pieces, kept))

    def best_scores(self, scores: Sequence[float]) -> list[float]:
        """The log probability of the likeliest path to each position (Viterbi)."""
        best = [0.0] + [-inf] * self._length
        for start, end, piece in zip(self._starts, self._ends, self._pieces, strict=True):
            score = best[start] + scores[piece]
            if score > best[end]:
                best[end] = score
        return best

    def add_expected(self, scores: Sequence[float], count: int, expected: list[float]) -> None:
        """Shares `count` uses of the word among its pieces, by probability (forward-backward).

        Each edge is weighed against the best path to its end. That scales all whole paths alike,
        and keeps sums of plain probabilities from underflowing.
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
