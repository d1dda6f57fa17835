"""`tokenwire prepare` tokenizes a dataset into shards for training."""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, NamedTuple

import typer

from tokenwire.cli import terminal
from tokenwire.cli.datasets import options
from tokenwire.cli.datasets.blocks import require_pyarrow
from tokenwire.cli.datasets.inputs import files_in
from tokenwire.cli.shards.folder import Shard, ShardCounts, open_folder
from tokenwire.cli.shards.plan import ShardFormat, ShardPlan, plan_for
from tokenwire.engine import Tokenizer


def prepare(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT")],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FOLDER", help="Write the shards to this folder."),
    ],
    source: Annotated[
        str,
        typer.Option(
            "--tokenizer",
            "-t",
            metavar="SOURCE",
            help="Use the tokenizer of this model folder or Hub id.",
        ),
    ],
    field: options.Field = None,
    format: Annotated[
        ShardFormat,
        typer.Option(
            metavar="|".join(ShardFormat),
            help="Write the shards in this format. Megatron's format holds only text, and no "
            "chats.",
        ),
    ] = ShardFormat.PARQUET,
    template_kwargs: Annotated[
        str,
        typer.Option(
            metavar="JSON", help="Give the chat template the variables in this JSON object."
        ),
    ] = "{}",
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Make the shards on the Ray cluster at this address."),
    ] = None,
    as_json: terminal.Json = False,
) -> None:
    """Tokenize a dataset into shards for training.

    Each INPUT is a file of Parquet or JSON Lines, which may be compressed with gzip or zstd, or a
    folder of such files. To resume a run that was stopped, run the same command again.
    """
    fields, keywords = options.fields_of(field), _keywords(template_kwargs)
    require_pyarrow("prepare")
    # Otherwise NumPy starts a busy thread on each core, for algebra that we never do.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    names = files_in(inputs, without=output)
    plan = plan_for(names, Tokenizer.load(source), fields, format, keywords)
    with open_folder(output, names, plan) as shards:
        made, total, has_faults = _make(plan, shards, ray)
    if as_json:
        terminal.print_json({"shards": made, "inputs": len(shards)} | asdict(total))
    else:
        counts = {
            "shard": len(shards),
            "row": total.rows,
            "token": total.tokens,
            "bad record": total.errors,
        }
        words = ", ".join(f"{n:,} {noun}{'' if n == 1 else 's'}" for noun, n in counts.items())
        typer.echo(f"{terminal.printable(str(output))}: {made:,} of {words}")
    if has_faults or total.errors:
        raise typer.Exit(1)


class _Outcome(NamedTuple):
    """What a run of `prepare` achieved."""

    # How many shards are finished, including those of earlier runs.
    made: int
    total: ShardCounts
    has_faults: bool


def _make(plan: ShardPlan, shards: list[Shard], ray: str | None) -> _Outcome:
    """Make the missing shards, and report the faults of every shard, including earlier ones."""
    # This imports pyarrow, which no other command should wait for.
    from tokenwire.cli.shards.running import on_cluster, on_this_machine

    missing = [shard for shard in shards if not shard.receipt()]
    runner = on_cluster(plan, ray) if ray and missing else on_this_machine(plan)
    made, total, has_faults = 0, ShardCounts(), False
    with runner as start, terminal.progress_bars() as progress:
        bar = _InputProgress(shards, progress)
        waits = {shard: start(shard, partial(bar.advance, shard)) for shard in missing}
        for shard in shards:
            errors = waits[shard].result() if shard in waits else 0
            bar.advance(shard, 1)
            for message in shard.faults():
                terminal.warn(message)
                has_faults = True
            receipt = shard.receipt()
            made += receipt is not None
            total += receipt.counts if receipt else ShardCounts(errors=errors)
            if receipt and not receipt.counts.records:
                terminal.warn(f"{shard.display_name} has no records, so its shard is empty")
    return _Outcome(made, total, has_faults)


class _InputProgress:
    """A progress bar that shows how many of all the inputs' bytes have been read."""

    def __init__(self, shards: list[Shard], progress: terminal.Progress) -> None:
        self._sizes = {shard: shard.source.stat().st_size for shard in shards}
        self._progress, self._total = progress, sum(self._sizes.values())
        self._read, self._done, self._lock = dict.fromkeys(shards, 0), 0, Lock()

    def advance(self, shard: Shard, share: float) -> None:
        """Note that this share of a shard's input, from 0 to 1, has been read."""
        with self._lock:
            read = round(share * self._sizes[shard])
            self._done += read - self._read[shard]
            self._read[shard] = read
            self._progress("Tokenizing", self._done, self._total)


def _keywords(text: str) -> dict[str, Any]:
    """Parse the value of `--template-kwargs`."""
    with suppress(ValueError, RecursionError):
        if isinstance(keywords := json.loads(text), dict):
            return keywords
    raise typer.BadParameter('--template-kwargs takes a JSON object, such as {"thinking": true}')
