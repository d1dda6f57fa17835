"""`tokenwire chunk` splits texts into chunks that fit a number of tokens."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple, NoReturn

import typer

from tokenwire.cli import connection, terminal
from tokenwire.cli.backend import Backend
from tokenwire.cli.datasets import options
from tokenwire.cli.datasets.chats import ChatRecord
from tokenwire.cli.datasets.inputs import files_in
from tokenwire.cli.datasets.jobs import RecordJob
from tokenwire.cli.datasets.reader import DatasetReader
from tokenwire.cli.terminal import printable
from tokenwire.engine import InputError


class _TextChunk(NamedTuple):
    """One chunk, with the fields that its line of JSON has."""

    start: int
    end: int
    token_count: int
    text: str


_Show = Callable[[dict[str, Any], list[_TextChunk]], None]


@connection.with_server_options
def chunk(
    server_options: connection.ServerOptions,
    max_tokens: Annotated[
        int,
        typer.Option(
            min=1,
            metavar="N",
            help="Put at most N tokens in a chunk, including the special tokens.",
        ),
    ],
    files: terminal.Files = None,
    overlap: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="Repeat up to N tokens from the end of the previous chunk."
        ),
    ] = 0,
    source: connection.Source = None,
    split_special_tokens: connection.SplitSpecialTokens = None,
    jsonl: options.Jsonl = False,
    field: options.Field = None,
    as_json: Annotated[
        bool,
        typer.Option("--json", help="Print a line of JSON for each chunk, even on a terminal."),
    ] = False,
) -> None:
    """Split texts into chunks that fit a number of tokens.

    Each FILE is one text in UTF-8, or a dataset with --jsonl or --field. Without any FILE, or for
    -, standard input is read. A bad file or record is reported, and does not stop the others.
    """
    names, fields = files or [terminal.STDIN], options.fields_of(field)
    show = _print_json if as_json or not sys.stdout.isatty() else _print_text
    with connection.open_backend(source, server_options, split_special_tokens) as backend:
        # This reports a wrong flag once, and not as the fault of each file.
        backend.chunks("", max_tokens, overlap)
        split = partial(_split, max_tokens=max_tokens, overlap=overlap)
        if jsonl or field:
            faults = _chunk_records(
                backend, files_in(names), RecordJob(fields, split, _refuse), show
            )
        else:
            faults = _chunk_files(names, partial(split, backend), show)
    if faults:
        raise typer.Exit(1)


def _chunk_files(
    names: list[str], split: Callable[[list[str]], list[list[_TextChunk]]], show: _Show
) -> int:
    """Show the chunks of each file, and return how many files were bad."""
    faults = 0
    for name in names:
        try:
            text = terminal.read_text(name)
            with terminal.naming_file(name):
                [chunks] = split([text])
        except InputError as error:
            terminal.warn(error)
            faults += 1
        else:
            show({"file": name}, chunks)
    return faults


def _chunk_records(
    backend: Backend, names: list[str], job: RecordJob[list[_TextChunk]], show: _Show
) -> int:
    """Show the chunks of each record, and return how many records and files were bad."""
    reader = DatasetReader(backend, shows_progress=not sys.stdout.isatty())
    for name, block in reader.results(names, job):
        for number, chunks in block:
            show({"file": name, "line": number}, chunks)
    return reader.faults


def _split(
    backend: Backend, texts: list[str], max_tokens: int, overlap: int
) -> list[list[_TextChunk]]:
    """Return the chunks of each text."""

    def chunks(text: str) -> list[_TextChunk]:
        found = backend.chunks(text, max_tokens, overlap)
        return [_TextChunk(start, end, count, text[start:end]) for start, end, count in found]

    return [*map(chunks, texts)]


def _refuse(backend: Backend, chat: ChatRecord) -> NoReturn:
    raise InputError("it is a chat, and only text can be cut into chunks")


def _print_json(place: dict[str, Any], chunks: list[_TextChunk]) -> None:
    for each in chunks:
        terminal.print_json(place | each._asdict())


def _print_text(place: dict[str, Any], chunks: list[_TextChunk]) -> None:
    label = printable(", line ".join(map(str, place.values())))
    for start, end, count, text in chunks:
        typer.echo(f"── {label} {start}:{end}, {count} tokens")
        typer.echo(printable(text.replace("\r\n", "\n"), keep="\n\t"))
