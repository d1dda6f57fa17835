"""Processes long arrays one slice at a time.

A single C loop over a whole array would not react to Ctrl-C. It would also hold the GIL, and so
stall a server's event loop while a thread reloads a tokenizer.
"""

from array import array
from collections.abc import Iterator
from itertools import chain

_SIZE = 2**12


def slices(items: "array[int]", step: int = 1) -> Iterator["array[int]"]:
    """Return the array's consecutive slices. Each holds whole groups of `step` items."""
    size = step * _SIZE
    return (items[start : start + size] for start in range(0, len(items), size))


def listed(items: "array[int]") -> list[int]:
    """Return `items.tolist()`, converting a long array one slice at a time."""
    return items.tolist() if len(items) <= 64 * _SIZE else [*chain.from_iterable(slices(items))]
