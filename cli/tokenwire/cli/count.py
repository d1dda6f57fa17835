"""`tokenwire count` counts the tokens of files or of a dataset's records."""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, Any

import typer

from tokenwire.cli import connection, terminal
from tokenwire.cli.backend import Backend
from tokenwire.cli.datasets import options
from tokenwire.cli.datasets.chats import ChatRecord
from tokenwire.cli.datasets.inputs import DATA_SUFFIX, files_in
from tokenwire.cli.datasets.jobs import RecordJob
from tokenwire.cli.datasets.reader import DatasetReader
from tokenwire.cli.lengths import histogram, summary
from tokenwire.engine import InputError
from tokenwire.engine.unstable import usable_cores


@connection.with_server_options
def count(
    server_options: connection.ServerOptions,
    files: terminal.Files = None,
    source: connection.Source = None,
    special_tokens: Annotated[
        bool,
        typer.Option(
            show_default="--special-tokens",
            help="Count the special tokens that the model puts around a text, such as BOS.",
        ),
    ] = True,
    split_special_tokens: connection.SplitSpecialTokens = None,
    jsonl: options.Jsonl = False,
    field: options.Field = None,
    strict: options.Strict = None,
    sanitize: options.Sanitize = None,
    as_json: terminal.Json = False,
) -> None:
    """Count the tokens of files, or of a dataset's records.

    Each FILE is one text in UTF-8, or a dataset with --jsonl or --field. Without any FILE, or for
    -, standard input is read. A bad file or record is reported, and does not stop the others.
    """
    names, fields = files or [terminal.STDIN], options.fields_of(field)
    has_records = jsonl or bool(field)
    chat_flags = options.chat_options(strict, sanitize, reads_records=has_records)
    with connection.open_backend(source, server_options, split_special_tokens) as backend:
        if has_records:
            of_texts = partial(_of_texts, special=special_tokens)
            of_chat = partial(_of_chat, flags=chat_flags)
            _count_records(backend, files_in(names), RecordJob(fields, of_texts, of_chat), as_json)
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
    """Return each file's name and count. A file that fails is reported and left out."""

    def count_one(name: str) -> int:
        if DATA_SUFFIX.search(name):
            terminal.warn(f"{name}: counted as one text; --jsonl reads records")
        text = terminal.read_text(name)
        with terminal.naming_file(name):
            return backend.counts([text], special)[0]

    # Threads are enough: neither the kernel nor a call to a server holds the GIL.
    pool = ThreadPoolExecutor(usable_cores())
    counts = []
    try:
        for name, future in [(name, pool.submit(count_one, name)) for name in names]:
            try:
                counts.append((name, future.result()))
            except InputError as error:
                terminal.warn(error)
    finally:
        pool.shutdown(cancel_futures=True)
    return counts


def _count_records(backend: Backend, names: list[str], job: RecordJob[int], as_json: bool) -> None:
    """Print a summary of the records' lengths, and exit with 1 if any record was bad."""
    reader, lengths = DatasetReader(backend, shows_progress=True), Counter[int]()
    for _, block in reader.results(names, job):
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


def _of_chat(backend: Backend, chat: ChatRecord, flags: dict[str, Any]) -> int:
    return len(backend.chat(chat.messages, chat.keywords | flags))
