"""Summarizes the lengths of a dataset's records for `tokenwire count`."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_BAR_WIDTH = 40


def summary(lengths: Counter[int]) -> dict[str, int]:
    """Return the number of records, their total length and percentiles of their lengths.

    `lengths` counts the records of each length. A percentile is the length of the record at that
    rank, with the rank rounded up.
    """
    ordered = sorted(lengths)
    ranks, records = list(accumulate(map(lengths.__getitem__, ordered))), lengths.total()
    figures = {"records": records, "total": sum(size * count for size, count in lengths.items())}
    for name, percent in _PERCENTILES.items() if records else ():
        figures[name] = ordered[bisect_left(ranks, -(-records * percent // 100))]
    return figures


def histogram(lengths: Counter[int]) -> Iterator[str]:
    """Yield the rows of a histogram, for the lengths 0, 1, 2 to 3, 4 to 7 and so on.

    The ranges double because a dataset's lengths have a long tail.
    """
    rows = Counter[int]()
    for size, count in lengths.items():
        rows[size.bit_length()] += count
    for bits in range(min(rows, default=0), max(rows, default=-1) + 1):
        bar = "█" * -(-_BAR_WIDTH * rows[bits] // max(rows.values()))
        yield f"{2**bits // 2:>9,} to {2**bits - 1:<9,} {bar} {rows[bits]:,}"
