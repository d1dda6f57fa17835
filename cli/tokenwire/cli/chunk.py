"""`tokenwire chunk`."""

import sys
from typing import Annotated

import typer

from tokenwire.cli import connection, terminal
from tokenwire.cli.terminal import printable
from tokenwire.engine import InputError


@connection.with_options
def chunk(
    where: connection.Connection,
    max_tokens: Annotated[
        int, typer.Option(min=1, help="The most tokens in a chunk, special ones included.")
    ],
    files: terminal.Files = None,
    overlap: Annotated[
        int, typer.Option(min=0, help="The most tokens to repeat from the chunk before.")
    ] = 0,
    source: connection.Source = None,
    split_special_tokens: connection.SplitSpecialTokens = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="On a terminal too, print a line of JSON a chunk.")
    ] = False,
) -> None:
    """Cut each file into chunks that fit. One that cannot be cut does not stop the others."""
    has_failed = False
    with connection.opened(source, where, split_special_tokens) as backend:
        backend.chunks("", max_tokens, overlap)  # a wrong option is no file's fault
        for name in files or [terminal.STDIN]:
            try:
                text = terminal.read_text(name)
                with terminal.naming(name):
                    chunks = backend.chunks(text, max_tokens, overlap)
            except InputError as error:
                terminal.print_error(error)
                chunks, has_failed = [], True
            for start, end, count in chunks:
                if as_json or not sys.stdout.isatty():
                    place = {"file": name, "start": start, "end": end}
                    terminal.print_json(place | {"token_count": count, "text": text[start:end]})
                else:
                    typer.echo(f"── {printable(name)} {start}:{end}, {count} tokens")
                    typer.echo(printable(text[start:end].replace("\r\n", "\n"), keep="\n\t"))
    if has_failed:
        raise typer.Exit(1)
