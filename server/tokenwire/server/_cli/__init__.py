"""The `tokenwire` command. Each subcommand imports what it needs when it runs, to start fast."""

import typer

from tokenwire.engine import TokenwireError

app = typer.Typer(
    help="A gRPC tokenization server, and tools for its tokenizers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except TokenwireError as error:
        typer.echo(f"tokenwire: {error}", err=True)
        raise SystemExit(1) from None
