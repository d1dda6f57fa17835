"""The `tokenwire` command.

Each subcommand imports its slow dependencies only when it runs, so that the others start quickly.
"""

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
    help_page,
    inspect,
    prepare,
    serve,
    terminal,
    train,
)
from tokenwire.engine import TokenwireError

app = typer.Typer(
    help="Serve tokenizers over gRPC and HTTP, or use them from the command line.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_add_command = app.command(cls=help_page.Command)
_add_command(serve.serve)
_add_command(health.health)
_add_command(encode.encode)
_add_command(decode.decode)
_add_command(count.count)
_add_command(chunk.chunk)
_add_command(prepare.prepare)
_add_command(inspect.inspect)
_add_command(convert.convert)
_add_command(train.train)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"tokenwire {version('tokenwire')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command, and report any expected error as one line with the exit status 1."""
    # A token may have characters that the locale's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="tokenwire")
    except (TokenwireError, OSError) as error:
        terminal.warn(error)
        raise SystemExit(1) from None
