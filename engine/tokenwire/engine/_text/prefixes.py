"""Finds the common prefix of two texts, or of two lists of texts."""

from collections.abc import Sequence
from itertools import takewhile
from operator import eq


def shared_length(first: Sequence[str], second: Sequence[str]) -> int:
    """Return the length of the common prefix: "teapot" and "team" give 3."""
    return sum(takewhile(bool, map(eq, first, second)))
