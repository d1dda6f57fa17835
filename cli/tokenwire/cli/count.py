"""`tokenwire count`."""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import typer

from tokenwire.cli import connection, records, terminal
from tokenwire.cli.backend import Backend
from tokenwire.cli.lengths import histogram, summary
from tokenwire.engine import InputError
from tokenwire.engine.unstable import usable_cores


@connection.with_options
def count(
    where: connection.Connection,
    files: terminal.Files = None,
    source: connection.Source = None,
    special_tokens: Annotated[
        bool, typer.Option(help="Count the post-processor's tokens, such as BOS.")
    ] = True,
    split_special_tokens: connection.SplitSpecialTokens = None,
    jsonl: records.Jsonl = False,
    field: records.Field = None,
    strict: records.Strict = None,
    sanitize: records.Sanitize = True,
    as_json: terminal.Json = False,
) -> None:
    """Count the tokens of each file, or of each record. A bad one does not stop the others."""
    names = files or [terminal.STDIN]
    with connection.opened(source, where, split_special_tokens) as backend:
        if jsonl or field is not None:
            reading = records.Reading(field, special_tokens, strict, sanitize)
            _count_records(backend, names, reading, as_json)
            return
        counts = _count_all(backend, names, special_tokens)
    total = sum(tokens for _, tokens in counts)
    if as_json:
        rows = [{"file": name, "tokens": tokens} for name, tokens in counts]
        terminal.print_json({"files": rows, "total": total})
    else:
        for name, tokens in [*counts, ("total", total)] if len(names) > 1 else counts:
            label = f" {terminal.printable(name)}" if files else ""
            typer.echo(f"{tokens:{len(str(total))}}{label}")
    if len(counts) < len(names):
        raise typer.Exit(1)


def _count_all(backend: Backend, names: list[str], special: bool) -> list[tuple[str, int]]:
    def count_one(name: str) -> int:
        if name.endswith((".jsonl", ".ndjson")):
            terminal.print_error(InputError(f"{name}: counted as one text; --jsonl reads records"))
        text = terminal.read_text(name)
        with terminal.naming(name):
            return backend.counts([text], special)[0]

    # Threads are enough: neither the kernel nor a call to a server holds the GIL.
    pool = ThreadPoolExecutor(usable_cores())
    counts = []
    try:
        for name, future in [(name, pool.submit(count_one, name)) for name in names]:
            try:
                counts.append((name, future.result()))
            except InputError as error:
                terminal.print_error(error)
    finally:
        pool.shutdown(cancel_futures=True)
    return counts


def _count_records(
    backend: Backend, names: list[str], reading: records.Reading, as_json: bool
) -> None:
    reader, lengths = records.Reader(backend, shows_progress=True), Counter[int]()
    for block in reader.results(names, records.Job(reading, _of_texts, _of_chat)):
        lengths.update(length for _, length in block)
    if as_json:
        terminal.print_json(summary(lengths) | {"errors": reader.faults})
    else:
        typer.echo("\n".join(f"{name:<7} {figure}" for name, figure in summary(lengths).items()))
        if lengths and sys.stdout.isatty():
            typer.echo("\n" + "\n".join(histogram(lengths)))
    if reader.faults:
        raise typer.Exit(1)


def _of_texts(backend: Backend, texts: list[str], special: bool) -> list[int]:
    return backend.counts(texts, special)


def _of_chat(backend: Backend, chat: records.Chat) -> int:
    return len(backend.chat(*chat))
