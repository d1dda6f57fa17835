"""Writes a shard as Parquet.

Compressing takes a third of all the work, and Arrow's writer does that on one core. So each block
becomes a small Parquet file on whichever core tokenized it, and those are joined:

    PAR1 pages footer   +   PAR1 pages footer   =   PAR1 pages pages footer

The footer lists each block's row group, with its offsets moved to where its pages now are.
"""

from collections.abc import Sequence
from io import BytesIO
from typing import IO

import numpy
import pyarrow
import pyarrow.parquet

from tokenwire.cli.shards import thrift
from tokenwire.cli.shards.plan import ShardPlan
from tokenwire.cli.shards.rows import Ids, Rows, ids_of

_MAGIC = b"PAR1"
# Field numbers from parquet.thrift: of FileMetaData,
_NUM_ROWS, _ROW_GROUPS = 3, 4
# of RowGroup,
_COLUMNS, _GROUP_ROWS, _GROUP_OFFSET, _ORDINAL = 1, 3, 5, 7
# of ColumnChunk, and of its ColumnMetaData. There are no dictionaries, indexes or Bloom filters.
_CHUNK_OFFSET, _METADATA, _DATA_PAGE_OFFSET = 2, 3, 9


class ParquetWriter:
    """Writes one shard by joining the small Parquet files of its blocks."""

    def __init__(self, plan: ShardPlan, files: Sequence[IO[bytes]]) -> None:
        [self._file] = files
        self._file.write(_MAGIC)
        nothing = ids_of(b"")
        empty = Rows(nothing, nothing, nothing if plan.has_labels else None)
        _, self._footer = _split(self.encode(plan, empty))
        self._groups: list[thrift.EncodedValue] = []
        self._rows = 0

    @staticmethod
    def encode(plan: ShardPlan, rows: Rows) -> pyarrow.Buffer:
        """Return the rows as a complete Parquet file. Any core may run this."""
        offsets = numpy.zeros(len(rows.lengths) + 1, numpy.int32)
        rows.lengths.cumsum(out=offsets[1:])
        columns = {"input_ids": rows.ids, "labels": rows.labels}
        lists = {name: _lists(ids, offsets) for name, ids in columns.items() if ids is not None}
        table = pyarrow.Table.from_arrays([*lists.values()], names=[*lists])
        sink = pyarrow.BufferOutputStream()
        pyarrow.parquet.write_table(
            table,
            sink,
            compression="zstd",  # With no dictionary, it is smaller than the defaults and as fast.
            use_dictionary=False,
            write_statistics=False,
            write_page_index=False,
        )
        return sink.getvalue()

    def append(self, encoded: pyarrow.Buffer) -> None:
        """Copy the pages of the next block's file, and keep its row groups for the footer."""
        pages, footer = _split(encoded)
        if not footer[_NUM_ROWS].content:
            return
        shift = self._file.tell() - len(_MAGIC)
        for group in footer[_ROW_GROUPS].content[1]:
            group.pop(_ORDINAL, None)
            _move(group, _GROUP_OFFSET, shift)
            for chunk in group[_COLUMNS].content[1]:
                _move(chunk, _CHUNK_OFFSET, shift)
                _move(chunk[_METADATA].content, _DATA_PAGE_OFFSET, shift)
            self._groups.append(thrift.EncodedValue(thrift.write(group)))
            self._rows += group[_GROUP_ROWS].content
        self._file.write(pages)

    def finish(self) -> None:
        """Write the footer, which lists every row group."""
        _set(self._footer, _NUM_ROWS, self._rows)
        _set(self._footer, _ROW_GROUPS, (thrift.STRUCT, self._groups))
        footer = thrift.write(self._footer)
        self._file.writelines([footer, len(footer).to_bytes(4, "little"), _MAGIC])


def _lists(ids: Ids, offsets: Ids) -> pyarrow.Array:
    """Return an Arrow array of lists. It is built from buffers, as `pyarrow.array` loads pandas."""
    kind, build = pyarrow.int32(), pyarrow.Array.from_buffers
    values = build(kind, len(ids), [None, pyarrow.py_buffer(ids)])
    buffers = [None, pyarrow.py_buffer(offsets)]
    return build(pyarrow.list_(kind), len(offsets) - 1, buffers, children=[values])


def _split(buffer: pyarrow.Buffer) -> tuple[memoryview, thrift.Struct]:
    """Return a file's pages and its footer. It ends with the footer's length and the magic."""
    file = memoryview(buffer)
    start = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
    return file[len(_MAGIC) : start], thrift.read(BytesIO(file[start:]))


def _move(struct: thrift.Struct, number: int, shift: int) -> None:
    """Move an offset, unless it is absent or 0, which both mean that there is none."""
    if (offset := struct.get(number)) and offset.content:
        _set(struct, number, offset.content + shift)


def _set(struct: thrift.Struct, number: int, content: object) -> None:
    """Replace a field's content, and keep its type."""
    struct[number] = struct[number]._replace(content=content)
