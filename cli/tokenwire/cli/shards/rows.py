"""Rows of ids, end to end in flat arrays."""

from array import array
from typing import NamedTuple

import numpy
from numpy.typing import NDArray

Ids = NDArray[numpy.int32]


class Rows(NamedTuple):
    ids: Ids
    # How many ids each row has.
    lengths: Ids
    # As long as `ids`. Text has none.
    labels: Ids | None


def ids_of(buffer: "bytes | array[int]") -> Ids:
    """View a buffer of 32-bit numbers, without copying it."""
    return numpy.frombuffer(buffer, numpy.int32)
