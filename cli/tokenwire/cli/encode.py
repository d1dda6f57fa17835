"""`tokenwire encode`."""

import os
import sys
from collections.abc import Iterable
from itertools import cycle
from typing import Annotated

import typer

from tokenwire.cli import connection, terminal
from tokenwire.cli.backend import Tokens
from tokenwire.cli.terminal import printable

_COLOURS = (153, 194, 223, 218, 183)  # pale, from the 256-colour palette, under black text


@connection.with_options
def encode(
    where: connection.Connection,
    text: Annotated[
        str | None, typer.Argument(help="The text. Without it, all of standard input.")
    ] = None,
    source: connection.Source = None,
    ids: Annotated[bool, typer.Option("--ids", help="On a terminal, show the ids too.")] = False,
    offsets: Annotated[
        bool, typer.Option("--offsets", help="A row a token: id, start, end, token and its text.")
    ] = False,
    special_tokens: Annotated[
        bool, typer.Option(help="Add the post-processor's tokens, such as BOS.")
    ] = True,
    as_json: terminal.Json = False,
) -> None:
    """Encode a text: coloured tokens on a terminal, ids in a pipe."""
    with connection.opened(source, where) as backend:
        if text is None:
            text = terminal.read_text(terminal.STDIN)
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
            typer.echo(" ".join(map(str, backend.ids(text, special_tokens))))


def _print_rows(found: Tokens, text: str) -> None:
    for id, token, (start, end) in zip(
        found.ids, _coloured(found.tokens), found.offsets, strict=True
    ):
        typer.echo(f"{id}\t{start}\t{end}\t{token}\t{printable(text[start:end])}")


def _coloured(tokens: Iterable[str]) -> Iterable[str]:
    plain = map(printable, tokens)
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return plain
    return (typer.style(token, fg=16, bg=colour) for token, colour in zip(plain, cycle(_COLOURS)))
