"""Splits a Parquet file into blocks of rows."""

from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

import pyarrow
import pyarrow.parquet

from tokenwire.cli.datasets.faults import Fault, UnreadableError, attempt
from tokenwire.cli.datasets.records import missing_fields_message, paths_read
from tokenwire.engine import InputError

# Repeated values are stored once, so rows can be far larger than a file's own sizes say.
_MAX_ROWS = 1024
_BUFFER_BYTES = 1 << 20


class RowBlock(NamedTuple):
    """A block of rows, with only the columns that a command may look at."""

    first: int
    batch: pyarrow.RecordBatch
    unit: str = "row"

    def values(self) -> Iterator[tuple[int, Any | Fault]]:
        records: Any = attempt(_records, self.batch)
        if isinstance(records, Fault):
            rows = (attempt(_records, self.batch.slice(n, 1)) for n in range(len(self.batch)))
            records = (each if isinstance(each, Fault) else each[0] for each in rows)
        return enumerate(records, self.first)


def row_blocks(
    file: IO[bytes], fields: Sequence[str], size: int
) -> Iterator[tuple[RowBlock, float]]:
    """Yield blocks of about `size` bytes, each with the share of the rows that has been read."""
    try:
        # With these options, even one huge row group is read a page at a time.
        table = pyarrow.parquet.ParquetFile(
            file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        leaves = [table.schema.column(n).path for n in range(len(table.schema))]
        if not any(_is_within(leaf, fields) for leaf in leaves):
            raise UnreadableError(
                missing_fields_message(fields, "columns", table.schema_arrow.names)
            )
        columns, first = paths_read(fields), 1
        wanted = [n for n, leaf in enumerate(leaves) if _is_within(leaf, columns)]
        for index in range(table.num_row_groups):
            group = table.metadata.row_group(index)
            stored = sum(group.column(n).total_uncompressed_size for n in wanted)
            rows = min(size * group.num_rows // max(stored, 1) + 1, _MAX_ROWS)
            for batch in table.iter_batches(rows, [index], columns, use_threads=False):
                yield RowBlock(first, batch), (first - 1 + len(batch)) / table.metadata.num_rows
                first += len(batch)
    except (pyarrow.ArrowException, UnicodeError) as error:
        raise UnreadableError(f"cannot read it as Parquet: {error}") from None


def _is_within(leaf: str, names: Sequence[str]) -> bool:
    """Whether a column, such as `meta.title`, is one of the names or is nested in one."""
    return any(f"{leaf}.".startswith(f"{name}.") for name in names)


def _records(batch: pyarrow.RecordBatch) -> list[Any]:
    try:
        return [*map(_without_nulls, batch.to_pylist(maps_as_pydicts="strict"))]
    except (ValueError, KeyError, OverflowError) as error:
        raise InputError(f"it has a value that cannot be read: {error}") from None


def _without_nulls(value: Any) -> Any:
    """Return the value without the keys that are null, at any depth.

    A Parquet struct has every key that any row has, so a null in one means a missing key.
    """
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value
