"""`tokenwire convert`."""

from pathlib import Path
from typing import Annotated

import typer

from tokenwire.cli import terminal
from tokenwire.engine import Tokenizer


def convert(
    source: Annotated[str, typer.Argument(help="A file of any format, a folder or a Hub id.")],
    folder: Annotated[Path, typer.Argument(help="The model folder to write.")],
    pattern: Annotated[
        str | None, typer.Option(help="How a tiktoken vocabulary splits text.")
    ] = None,
    special_token: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT=ID", help="For a tiktoken vocabulary. May be repeated."),
    ] = None,
    as_json: terminal.Json = False,
) -> None:
    """Save any tokenizer as a folder that Tokenwire and transformers both load."""
    special_tokens = dict(map(_text_and_id, special_token)) if special_token else None
    tokenizer = Tokenizer.load(source, pattern=pattern, special_tokens=special_tokens)
    tokenizer.save_pretrained(folder)
    model, size = type(tokenizer.model).__name__, tokenizer.vocab_size
    if as_json:
        terminal.print_json({"output": str(folder), "model_type": model, "vocab_size": size})
    else:
        typer.echo(f"{terminal.printable(str(folder))}: {model} with {size} tokens")


def _text_and_id(argument: str) -> tuple[str, int]:
    text, _, id = argument.rpartition("=")
    if not (text and id.isdecimal()):
        raise typer.BadParameter(f"{argument!r} is not TEXT=ID", param_hint="--special-token")
    return text, int(id)
