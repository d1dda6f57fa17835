"""Long arrays, a slice at a time.

A loop of C's over a whole one would hear no Ctrl-C, and keep the GIL from a server in a reload.
"""

from array import array
from collections.abc import Iterator
from itertools import chain

_SIZE = 2**12


def slices(items: "array[int]", step: int = 1) -> Iterator["array[int]"]:
    size = step * _SIZE
    return (items[start : start + size] for start in range(0, len(items), size))


def listed(items: "array[int]") -> list[int]:
    return items.tolist() if len(items) <= 64 * _SIZE else [*chain.from_iterable(slices(items))]
