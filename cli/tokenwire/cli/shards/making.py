"""Makes one shard. `make_shard` runs once for each input, on this machine or on a Ray worker."""

import json
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from multiprocessing.pool import ThreadPool

from tokenwire.cli.datasets.blocks import RecordBlock, process_in_order, read_blocks
from tokenwire.cli.datasets.faults import FaultLog, UnreadableError
from tokenwire.cli.shards.folder import Receipt, Shard, ShardCounts, sync
from tokenwire.cli.shards.plan import ShardPlan
from tokenwire.cli.shards.tokenizing import WRITERS, TokenizedBlock

# A block is also a row group of the output. Chats take far more work and memory for each byte.
_TEXT_BYTES, _CHAT_BYTES = 1 << 20, 1 << 17


def make_shard(
    plan: ShardPlan,
    shard: Shard,
    tokenize: Callable[[RecordBlock], Future[TokenizedBlock]],
    ahead: int,
    progress: Callable[[float], None],
) -> int:
    """Write a shard and its list of faults, and return the number of bad records.

    Reading runs up to `ahead` blocks ahead of writing. An input that cannot be read to its end, or
    that has only bad records, gets a list of faults and no shard.
    """
    with ExitStack() as stack:
        stack.callback(_tidy, shard)
        faults = stack.enter_context(shard.faults_file.open("w"))
        files = [stack.enter_context(part.open("w+b")) for part in shard.part_files]
        writer = WRITERS[plan.format](plan, files)
        stamp, counts = shard.stamp(), ShardCounts()
        # Its thread is a daemon, so Ctrl-C does not wait for the hash of a huge file.
        digest = stack.enter_context(ThreadPool(1)).apply_async(shard.sha256)

        def report(message: str) -> None:
            print(json.dumps(message), file=faults)

        size = _CHAT_BYTES if plan.has_labels else _TEXT_BYTES
        blocks = read_blocks(str(shard.source), plan.fields, size)
        try:
            with FaultLog(shard.display_name, report) as log:
                for unit, block, share in process_in_order(blocks, tokenize, ahead):
                    writer.append(block.encoded)
                    log.add(unit, block.counts.records, block.faults)
                    counts += block.counts
                    progress(share or 0)
        except UnreadableError as error:
            report(f"{shard.display_name}: {error}")
            return counts.errors
        receipt = Receipt(stamp, digest.get(), counts)
        if shard.stamp() != stamp:
            report(f"{shard.display_name}: it changed while it was being read")
        elif counts.records or not counts.errors:
            writer.finish()
            sync(faults, *files)
            shard.finish(receipt)
        return counts.errors


def _tidy(shard: Shard) -> None:
    """Remove an unfinished shard's temporary files, and a list of faults that is empty."""
    for part in [] if shard.receipt() else shard.part_files:
        part.unlink(missing_ok=True)
    if shard.faults_file.exists() and not shard.faults_file.stat().st_size:
        shard.faults_file.unlink()
