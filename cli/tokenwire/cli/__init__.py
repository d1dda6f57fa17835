"""The `tokenwire` command. Each subcommand imports what it needs when it runs, to start fast."""

import io
import sys
from typing import Annotated

import typer

from tokenwire.cli import (
    chunk,
    convert,
    count,
    decode,
    encode,
    health,
    inspect,
    prepare,
    serve,
    terminal,
    train,
)
from tokenwire.engine import TokenwireError

app = typer.Typer(
    help="A gRPC tokenization server, and tools for its tokenizers.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
)
app.command(context_settings={"auto_envvar_prefix": "TOKENWIRE"})(serve.serve)
app.command()(health.health)
app.command()(encode.encode)
app.command()(decode.decode)
app.command()(count.count)
app.command()(chunk.chunk)
app.command()(prepare.prepare)
app.command()(inspect.inspect)
app.command()(convert.convert)
app.command()(train.train)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"tokenwire {version('tokenwire')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a token may be outside the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="tokenwire")
    except (TokenwireError, OSError) as error:
        terminal.warn(error)
        raise SystemExit(1) from None
