"""Writes a shard as Megatron-LM's indexed dataset. Each text is a document of one sequence.

The `.bin` file has the ids, end to end. The `.idx` file has, all little-endian:

    the header    the magic, the version, the ids' type, and the counts of sequences and of bounds
    int32 × N     each sequence's length
    int64 × N     the byte at which each sequence starts
    int64 × N+1   the sequence at which each document starts, and then N
"""

import os
import struct
from collections.abc import Sequence
from typing import IO

import numpy

from tokenwire.cli.shards.plan import ShardPlan
from tokenwire.cli.shards.rows import Rows

_HEADER = struct.Struct("<9sQBQQ")
_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_TYPE_CODES = {"<i4": 4, "<u2": 8}
# How many sequences' numbers are in memory at a time.
_SEQUENCES_AT_ONCE = 1 << 16


class MegatronWriter:
    """Writes the `.bin` and `.idx` files of one shard, a block at a time."""

    def __init__(self, plan: ShardPlan, files: Sequence[IO[bytes]]) -> None:
        self._ids, self._index = files
        self._type = _type_of(plan)
        self._index.write(bytes(_HEADER.size))

    @staticmethod
    def encode(plan: ShardPlan, rows: Rows) -> tuple[bytes, bytes]:
        """Return the bytes that the rows add to the ids and to the lengths."""
        ids, lengths = rows.ids.astype(_type_of(plan), copy=False), rows.lengths.astype("<i4")
        return ids.tobytes(), lengths.tobytes()

    def append(self, encoded: tuple[bytes, bytes]) -> None:
        """Write the next block, as `encode` returned it."""
        self._ids.write(encoded[0])
        self._index.write(encoded[1])

    def finish(self) -> None:
        """Complete the index from the lengths that it holds, and fill in its header."""
        index, width = self._index, numpy.dtype(self._type).itemsize
        count, start = (index.tell() - _HEADER.size) // 4, 0
        index.flush()
        for first in range(0, count, _SEQUENCES_AT_ONCE):
            stored = os.pread(
                index.fileno(), 4 * min(_SEQUENCES_AT_ONCE, count - first), _HEADER.size + 4 * first
            )
            sizes = width * numpy.frombuffer(stored, "<i4").astype("<i8")
            index.write((start + sizes.cumsum() - sizes).astype("<i8").tobytes())
            start += int(sizes.sum())
        for first in range(0, count + 1, _SEQUENCES_AT_ONCE):
            index.write(
                numpy.arange(
                    first, min(first + _SEQUENCES_AT_ONCE, count + 1), dtype="<i8"
                ).tobytes()
            )
        index.seek(0)
        index.write(_HEADER.pack(_MAGIC, _VERSION, _TYPE_CODES[self._type], count, count + 1))


def _type_of(plan: ShardPlan) -> str:
    return "<u2" if plan.has_short_ids else "<i4"
