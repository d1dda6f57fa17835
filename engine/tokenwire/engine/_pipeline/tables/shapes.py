"""The shapes in which the kernel takes its tables. engine/kernel/program.h is their other half."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from tokenwire.engine._text.charset import CharSet, partition

NO_ID = 2**32 - 1
# The kernel reads strings in blocks, and so past their ends.
_PADDING = bytes(16)


class NotCompilable(Exception):
    """Says what in the pipeline the tables cannot express."""


class Strings(NamedTuple):
    joined: bytes
    offsets: bytes


def numbers(values: Iterable[int]) -> bytes:
    return array("I", values).tobytes()


def padded(content: bytes) -> bytes:
    return content + _PADDING


def strings(items: Sequence[bytes]) -> Strings:
    return Strings(padded(b"".join(items)), numbers(accumulate(map(len, items), initial=0)))


def bits_by_code_point(*sets: CharSet) -> bytes:
    """For each code point, a byte whose bit i says that it is in the i-th set."""
    table, members = partition(sets)
    bits = (sum(1 << i for i, each in enumerate(members) if kind in each) for kind in range(256))
    return table.encode("latin-1").translate(bytes(bits))
