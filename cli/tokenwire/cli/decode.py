"""`tokenwire decode` turns ids into text."""

import re
import sys
from typing import Annotated

import msgspec
import typer

from tokenwire.cli import connection, terminal
from tokenwire.engine import InputError


class _Encoded(msgspec.Struct):
    """The output of `encode --json`, of which only the ids are read."""

    ids: list[int]


@connection.with_server_options
def decode(
    server_options: connection.ServerOptions,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID")] = None,
    source: connection.Source = None,
    special_tokens: Annotated[
        bool,
        typer.Option(show_default="--no-special-tokens", help="Keep the text of special tokens."),
    ] = False,
    as_json: terminal.Json = False,
) -> None:
    """Decode token ids into text.

    Without any ID, the ids are read from standard input, as numbers or as JSON. A pipe gets exactly
    the text, with no line end added.
    """
    with connection.open_backend(source, server_options) as backend:
        given = " ".join(ids) if ids else terminal.read_text(terminal.STDIN)
        text = backend.decode(_parse(given), special_tokens)
    if as_json:
        terminal.print_json({"text": text})
    elif sys.stdout.isatty():
        typer.echo(terminal.printable(text, keep="\n\t"), nl=not text.endswith("\n"))
    else:
        typer.echo(text.encode(), nl=False)


def _parse(given: str) -> list[int]:
    """Return the ids in `1 2`, `1, 2`, `[1, 2]` or `{"ids": [1, 2]}`."""
    if given.lstrip().startswith(("[", "{")):
        try:
            parsed: list[int] | _Encoded = msgspec.json.decode(given, type=list[int] | _Encoded)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(f"the JSON is not a list of ids: {error}") from None
        return parsed if isinstance(parsed, list) else parsed.ids
    words = given.replace(",", " ").split()
    for word in words:
        if not re.fullmatch("-?[0-9]{1,10}", word):
            raise InputError(f"{word[:40]!r} is not a token id")
    return list(map(int, words))
