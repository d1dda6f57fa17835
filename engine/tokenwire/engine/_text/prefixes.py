"""What two texts, or two lists of them, begin with."""

from collections.abc import Sequence
from itertools import takewhile
from operator import eq


def shared_length(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))
