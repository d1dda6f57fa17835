"""Tokenizes a block of records, and encodes its rows for the shard's writer.

A block that is all good text goes from Arrow's buffers through the kernel to Arrow's buffers, with
no Python object for a record or a token. Any other block is read record by record.
"""

from array import array
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy

from tokenwire.cli.datasets.blocks import RecordBlock
from tokenwire.cli.datasets.chats import ChatRecord
from tokenwire.cli.datasets.columns import text_buffers
from tokenwire.cli.datasets.faults import Fault
from tokenwire.cli.datasets.jobs import RecordJob
from tokenwire.cli.shards import megatron, parquet
from tokenwire.cli.shards.folder import ShardCounts
from tokenwire.cli.shards.plan import ShardFormat, ShardPlan
from tokenwire.cli.shards.rows import Rows, ids_of
from tokenwire.engine import InputError
from tokenwire.engine.unstable import packed_ids

WRITERS: dict[ShardFormat, type[parquet.ParquetWriter | megatron.MegatronWriter]] = {
    ShardFormat.PARQUET: parquet.ParquetWriter,
    ShardFormat.MEGATRON: megatron.MegatronWriter,
}


class TokenizedBlock(NamedTuple):
    """One block's rows, encoded for the shard's writer, with its counts and its bad records."""

    encoded: Any
    counts: ShardCounts
    faults: list[tuple[int, Fault]]


class _Row(NamedTuple):
    ids: "array[int]"
    labels: "array[int]"


def tokenize_text_column(plan: ShardPlan, block: RecordBlock) -> TokenizedBlock | None:
    """Tokenize a block of good texts, almost without the GIL. Return None for any other block."""
    if plan.has_labels or not plan.tokenizer.compiled or plan.tokenizer.eos_token_id is None:
        return None
    buffers = text_buffers(block, plan.fields)
    try:
        flat = buffers and packed_ids(plan.tokenizer, *buffers)
    except InputError:  # Reading record by record finds which text cannot be encoded.
        return None
    if not flat:
        return None
    rows = _with_end_tokens(plan, *flat)
    return _encode_rows(plan, rows, len(rows.lengths), [])


def tokenize_records(plan: ShardPlan, block: RecordBlock) -> TokenizedBlock:
    """Tokenize any block, and find its bad records."""
    results, faults = RecordJob(plan.fields, _of_texts, _of_chat)(plan, block)
    found = [row for _, own in results for row in own]
    ids = ids_of(b"".join(row.ids for row in found))
    labels = ids_of(b"".join(row.labels for row in found)) if plan.has_labels else None
    lengths = numpy.array([len(row.ids) for row in found], numpy.int32)
    return _encode_rows(plan, Rows(ids, lengths, labels), len(results), faults)


def _encode_rows(
    plan: ShardPlan, rows: Rows, records: int, faults: list[tuple[int, Fault]]
) -> TokenizedBlock:
    counts = ShardCounts(records, len(rows.lengths), len(rows.ids), len(faults))
    return TokenizedBlock(WRITERS[plan.format].encode(plan, rows), counts, faults)


def _of_texts(plan: ShardPlan, texts: list[str]) -> Sequence[list[_Row]]:
    """Return one row for each text. A text among chats is trained whole, so labels equal ids."""
    plan.check_text()
    if len(texts) == 1:  # An error from `encode_flat` would name an index that means nothing here.
        only = plan.tokenizer.encode_ids(texts[0], split_special_tokens=True)
        flat = array("i", only), array("i", [len(only)])
    else:
        flat = plan.tokenizer.encode_flat(texts, split_special_tokens=True, threads=1)
    rows = _with_end_tokens(plan, *flat)
    ids, bounds = array("i", rows.ids.tobytes()), accumulate(rows.lengths.tolist(), initial=0)
    return [[_Row(own := ids[start:end], own)] for start, end in pairwise(bounds)]


def _of_chat(plan: ShardPlan, chat: ChatRecord) -> list[_Row]:
    """Return a row for each of a chat's training samples."""
    plan.check_chat()
    samples = plan.tokenizer.training_samples(
        chat.messages, tools=chat.tools, template_kwargs=plan.template_kwargs | chat.template_kwargs
    )
    return [_Row(array("i", each.input_ids), array("i", each.labels)) for each in samples]


def _with_end_tokens(plan: ShardPlan, flat_ids: "array[int]", flat_lengths: "array[int]") -> Rows:
    """Put the end token after each text that does not end with it already."""
    ids, lengths, eos = ids_of(flat_ids), ids_of(flat_lengths), plan.tokenizer.eos_token_id or 0
    ends, lacks_it = lengths.cumsum(), lengths == 0
    lacks_it[lengths > 0] = ids[ends[lengths > 0] - 1] != eos
    return Rows(numpy.insert(ids, ends[lacks_it], eos), lengths + lacks_it, None)
