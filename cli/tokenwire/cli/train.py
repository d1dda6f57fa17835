"""`tokenwire train`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from tokenwire.cli import recipes, terminal
from tokenwire.engine import InputError, Tokenizer


def train(
    corpus: Annotated[list[str], typer.Argument(help="UTF-8 files, or - for standard input.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The tokenizer.json to write.")],
    model: Annotated[
        recipes.Kind | None, typer.Option(help="By default that of --like, or else bpe.")
    ] = None,
    vocab_size: Annotated[
        int | None, typer.Option(min=1, help="By default 30,000, or 8,000 for unigram.")
    ] = None,
    like: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="Keep this tokenizer's pipeline and added tokens."),
    ] = None,
    special_token: Annotated[
        list[str] | None, typer.Option(help="One more special token. May be repeated.")
    ] = None,
    min_frequency: Annotated[
        int | None, typer.Option(min=0, help="Learn no token seen less often. Not for unigram.")
    ] = None,
    limit_alphabet: Annotated[
        int | None, typer.Option(min=0, help="Keep this many characters. For bpe and wordpiece.")
    ] = None,
    as_json: terminal.Json = False,
) -> None:
    """Train a tokenizer on text files."""
    paths = [Path("/dev/stdin" if name == terminal.STDIN else name) for name in corpus]
    _check_output(output, paths)
    base = Tokenizer.load(like) if like else recipes.untrained(model or recipes.Kind.BPE)
    kind = model or recipes.kind_of(base)
    if kind is None:
        raise typer.BadParameter(f"{like} has no vocabulary to retrain: choose a --model")
    options = {
        "vocab_size": vocab_size,
        "min_frequency": min_frequency,
        "limit_alphabet": limit_alphabet,
    }
    given = {name: value for name, value in options.items() if value is not None}
    trainer = recipes.trainer_for(base, kind, special_token or [], given)
    with terminal.bars() as progress:
        trained = base.train_from_files(trainer, paths, progress=progress)
    trained.save(output)

    size = trained.vocab_size
    if as_json:
        terminal.print_json({"output": str(output), "model": kind, "vocab_size": size})
    else:
        short = ", all that the corpus gives" if size < trainer.vocab_size else ""
        typer.echo(f"{terminal.printable(str(output))}: {kind} with {size} tokens{short}")


def _check_output(output: Path, corpus: list[Path]) -> None:
    """Before the work, which may take hours."""
    if not os.access(output.parent, os.W_OK) or not output.parent.is_dir():
        raise InputError(f"cannot save {output}: {output.parent} is not a folder open to writing")
    if output.exists() and not output.is_file():
        raise InputError(f"cannot save {output}: it is not a regular file")
    if os.path.realpath(output) in map(os.path.realpath, corpus):
        raise InputError(f"cannot save {output}: it is part of the corpus")
