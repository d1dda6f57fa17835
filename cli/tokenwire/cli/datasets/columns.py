"""Gets a block's texts as Arrow's buffers, which is several times as fast as parsing each record.

This works only if every record in the block has a text and no chat. `records` reads other blocks.
"""

from collections.abc import Sequence

import pyarrow
import pyarrow.json

from tokenwire.cli.datasets.blocks import LineBlock, RecordBlock
from tokenwire.cli.datasets.parquet import RowBlock
from tokenwire.cli.datasets.records import is_chat_key

_STRINGS = pyarrow.string(), pyarrow.large_string(), pyarrow.string_view()


def text_buffers(block: RecordBlock, fields: Sequence[str]) -> tuple[memoryview, memoryview] | None:
    """Return the texts' valid UTF-8 and their 32-bit offsets, or None if any record is unusual."""
    name, *others = fields
    try:
        batch = block.batch if isinstance(block, RowBlock) else _parsed(block, name, others)
        if batch is None or is_chat_key(name) or any(_has_values(batch, each) for each in others):
            return None
        texts = _column(batch, name)
        if texts is None or texts.null_count:
            return None
        texts.validate(full=True)  # Parquet's reader does not check UTF-8.
    except pyarrow.ArrowException:
        return None
    _, offsets, utf8 = texts.buffers()
    start, count = texts.offset, len(texts) + 1
    return memoryview(utf8), memoryview(offsets)[4 * start : 4 * (start + count)]


def _parsed(block: RecordBlock, name: str, others: Sequence[str]) -> pyarrow.RecordBatch | None:
    """Parse just the text of each line. Arrow raises if one of the other fields has a value."""
    assert isinstance(block, LineBlock)
    root, *keys = name.split(".")
    kind = pyarrow.string()
    for key in reversed(keys):
        kind = pyarrow.struct([(key, kind)])
    absent = [*others, name] if keys else others
    schema = pyarrow.schema([(root, kind), *((each, pyarrow.null()) for each in absent)])
    table = pyarrow.json.read_json(
        pyarrow.BufferReader(block.data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=min(len(block.data) + 1, 1 << 30)),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )
    # Arrow also takes an object over several lines, and several objects on one.
    batches = table.to_batches()
    return batches[0] if [*map(len, batches)] == [block.size] else None


def _has_values(batch: pyarrow.RecordBatch, name: str) -> bool:
    return name in batch.schema.names and batch.column(name).null_count < len(batch)


def _column(batch: pyarrow.RecordBatch, name: str) -> pyarrow.Array | None:
    """Return the strings at a dotted name. A column that has the dots in its name comes first."""
    column = batch.to_struct_array()
    for key in [name] if _has_values(batch, name) else name.split("."):
        if not pyarrow.types.is_struct(column.type) or column.type.get_field_index(key) < 0:
            return None
        column = column.flatten()[column.type.get_field_index(key)]
    if pyarrow.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type not in _STRINGS:
        return None
    return column if column.type == pyarrow.string() else column.cast(pyarrow.string())
