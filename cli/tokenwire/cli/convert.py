"""`tokenwire convert` saves any tokenizer as a model folder."""

from pathlib import Path
from typing import Annotated

import typer

from tokenwire.cli import terminal
from tokenwire.engine import Tokenizer


def convert(
    source: Annotated[str, typer.Argument(metavar="SOURCE")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")],
    pattern: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX",
            help="Split text with this regular expression. Only a tiktoken file takes one.",
        ),
    ] = None,
    special_token: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT=ID",
            help="Give a tiktoken file this special token. Repeat the flag for each one.",
        ),
    ] = None,
    as_json: terminal.Json = False,
) -> None:
    """Save any tokenizer as a model folder.

    SOURCE is a tokenizer file of any format, a model folder or a Hub id. Both Tokenwire and
    transformers can load the FOLDER that is written.
    """
    special_tokens = dict(map(_text_and_id, special_token)) if special_token else None
    tokenizer = Tokenizer.load(source, pattern=pattern, special_tokens=special_tokens)
    tokenizer.save_pretrained(folder)
    model, size = type(tokenizer.model).__name__, tokenizer.vocab_size
    if as_json:
        terminal.print_json({"output": str(folder), "model_type": model, "vocab_size": size})
    else:
        typer.echo(f"{terminal.printable(str(folder))}: {model} with {size} tokens")


def _text_and_id(argument: str) -> tuple[str, int]:
    """Parse a value of `--special-token`: `<s>=1` gives `("<s>", 1)`."""
    text, _, id = argument.rpartition("=")
    if not (text and id.isdecimal()):
        raise typer.BadParameter(f"{argument!r} is not TEXT=ID", param_hint="--special-token")
    return text, int(id)
