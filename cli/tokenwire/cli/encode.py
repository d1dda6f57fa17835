"""`tokenwire encode` encodes one text or a dataset's records."""

import os
import sys
from collections.abc import Iterable
from functools import partial
from itertools import cycle
from typing import Annotated, Any

import msgspec
import typer

from tokenwire.cli import connection, terminal
from tokenwire.cli.backend import Backend, TokenizedText
from tokenwire.cli.datasets import options
from tokenwire.cli.datasets.chats import ChatRecord
from tokenwire.cli.datasets.jobs import RecordJob
from tokenwire.cli.datasets.reader import DatasetReader
from tokenwire.cli.terminal import printable

# These are pale backgrounds from the 256-colour palette, for black text.
_COLOURS = (153, 194, 223, 218, 183)


@connection.with_server_options
def encode(
    server_options: connection.ServerOptions,
    text: Annotated[str | None, typer.Argument(metavar="TEXT")] = None,
    source: connection.Source = None,
    ids: Annotated[
        bool, typer.Option("--ids", help="On a terminal, show the ids below the tokens.")
    ] = False,
    offsets: Annotated[
        bool,
        typer.Option(
            "--offsets",
            help="Print a row for each token, with its id, its start, its end, the token and the "
            "text that it covers.",
        ),
    ] = False,
    special_tokens: Annotated[
        bool,
        typer.Option(
            show_default="--special-tokens",
            help="Add the special tokens that the model puts around a text, such as BOS.",
        ),
    ] = True,
    split_special_tokens: connection.SplitSpecialTokens = None,
    jsonl: options.Jsonl = False,
    field: options.Field = None,
    strict: options.Strict = None,
    sanitize: options.Sanitize = None,
    as_json: terminal.Json = False,
) -> None:
    """Encode a text into tokens.

    A terminal shows the tokens in colour, and a pipe gets their ids. Without TEXT, all of standard
    input is the text.

    With --jsonl or --field, TEXT is the name of a dataset's file, and each record gives one line of
    JSON.
    """
    has_records, fields = jsonl or bool(field), options.fields_of(field)
    if has_records and offsets:
        raise typer.BadParameter("--offsets is for one text, and does not go with --jsonl")
    chat_flags = options.chat_options(strict, sanitize, reads_records=has_records)
    with connection.open_backend(source, server_options, split_special_tokens) as backend:
        if has_records:
            of_texts = partial(_of_texts, special=special_tokens)
            of_chat = partial(_of_chat, flags=chat_flags)
            _encode_records(backend, text or terminal.STDIN, RecordJob(fields, of_texts, of_chat))
            return
        if text is None:
            text = terminal.read_text(terminal.STDIN)
        elif os.path.isfile(text):  # noqa: PTH113, since Path raises for a text that is too long
            terminal.warn(f"encoded the name {text}, not the file; send a file to standard input")
        if as_json:
            terminal.print_json(backend.tokens(text, special_tokens)._asdict())
        elif offsets:
            _print_rows(backend.tokens(text, special_tokens), text)
        elif sys.stdout.isatty():
            found = backend.tokens(text, special_tokens)
            typer.echo(" ".join(_coloured(found.tokens)))
            if ids:
                typer.echo(" ".join(_coloured(map(str, found.ids))))
        else:
            typer.echo(" ".join(map(str, backend.ids([text], special_tokens)[0])))


def _encode_records(backend: Backend, name: str, job: RecordJob[bytes]) -> None:
    """Print each record's ids as a line of JSON, and exit with 1 if any record was bad."""
    reader = DatasetReader(backend, shows_progress=not sys.stdout.isatty())
    for _, block in reader.results([name], job):
        typer.echo(b"".join(b'{"line":%d,"ids":%s}\n' % each for each in block), nl=False)
    if reader.faults:
        raise typer.Exit(1)


def _of_texts(backend: Backend, texts: list[str], special: bool) -> list[bytes]:
    return list(map(msgspec.json.encode, backend.ids(texts, special)))


def _of_chat(backend: Backend, chat: ChatRecord, flags: dict[str, Any]) -> bytes:
    return msgspec.json.encode(list(backend.chat(chat.messages, chat.keywords | flags)))


def _print_rows(found: TokenizedText, text: str) -> None:
    """Print the rows of `--offsets`."""
    for id, token, (start, end) in zip(
        found.ids, _coloured(found.tokens), found.offsets, strict=True
    ):
        typer.echo(f"{id}\t{start}\t{end}\t{token}\t{printable(text[start:end])}")


def _coloured(tokens: Iterable[str]) -> Iterable[str]:
    """Return the tokens escaped and, on a terminal that allows it, coloured."""
    plain = map(printable, tokens)
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return plain
    return (typer.style(token, fg=16, bg=colour) for token, colour in zip(plain, cycle(_COLOURS)))
