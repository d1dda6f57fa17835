"""Making one shard. This is the function that runs for each input, here or on a Ray worker."""

import json
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from multiprocessing.pool import ThreadPool

from tokenwire.cli.datasets.blocks import Block, read_blocks, worked_on
from tokenwire.cli.datasets.faults import FaultLog, UnreadableError
from tokenwire.cli.shards.folder import Counts, Receipt, Shard, sync
from tokenwire.cli.shards.plan import Plan
from tokenwire.cli.shards.tokenizing import WRITERS, Part

# A block is also a row group of the output. Chats take far more work and memory for each byte.
_TEXT_BYTES, _CHAT_BYTES = 1 << 20, 1 << 17


def make_shard(
    plan: Plan,
    shard: Shard,
    tokenize: Callable[[Block], Future[Part]],
    ahead: int,
    progress: Callable[[float], None],
) -> int:
    """Write a shard and its faults, with `ahead` blocks being tokenized at a time.

    It returns the number of bad records. An input that cannot be read to its end, or that has only
    bad records, gets faults and no shard.
    """
    with ExitStack() as stack:
        stack.callback(_tidy, shard)
        faults = stack.enter_context(shard.faults_file.open("w"))
        files = [stack.enter_context(part.open("w+b")) for part in shard.parts]
        writer = WRITERS[plan.format](plan, files)
        stamp, counts = shard.stamp(), Counts()
        # Its thread is a daemon, so Ctrl-C does not wait for the hash of a huge file.
        digest = stack.enter_context(ThreadPool(1)).apply_async(shard.sha256)

        def report(message: str) -> None:
            print(json.dumps(message), file=faults)

        size = _CHAT_BYTES if plan.has_labels else _TEXT_BYTES
        blocks = read_blocks(str(shard.source), plan.fields, size)
        try:
            with FaultLog(shard.place, report) as log:
                for unit, part, share in worked_on(blocks, tokenize, ahead):
                    writer.append(part.encoded)
                    log.add(unit, part.counts.records, part.faults)
                    counts += part.counts
                    progress(share or 0)
        except UnreadableError as error:
            report(f"{shard.place}: {error}")
            return counts.errors
        receipt = Receipt(stamp, digest.get(), counts)
        if shard.stamp() != stamp:
            report(f"{shard.place}: it changed while it was being read")
        elif counts.records or not counts.errors:
            writer.finish()
            sync(faults, *files)
            shard.finish(receipt)
        return counts.errors


def _tidy(shard: Shard) -> None:
    """Remove an unfinished shard's parts, and a list of faults that is empty."""
    for part in [] if shard.receipt() else shard.parts:
        part.unlink(missing_ok=True)
    if shard.faults_file.exists() and not shard.faults_file.stat().st_size:
        shard.faults_file.unlink()
