"""Holds a shard's rows of ids in flat arrays."""

from array import array
from typing import NamedTuple

import numpy
from numpy.typing import NDArray

Ids = NDArray[numpy.int32]


class Rows(NamedTuple):
    """Rows of ids, end to end: `[1, 2]` and `[3]` have the ids `[1, 2, 3]` and lengths `[2, 1]`."""

    ids: Ids
    # How many ids each row has.
    lengths: Ids
    # There is a label for each id. It is None in a run without chats.
    labels: Ids | None


def ids_of(buffer: "bytes | array[int]") -> Ids:
    """Return a NumPy view of a buffer of 32-bit integers, without copying it."""
    return numpy.frombuffer(buffer, numpy.int32)
