"""`tokenwire train` learns a tokenizer from text files."""

import os
from pathlib import Path
from typing import Annotated

import typer

from tokenwire.cli import recipes, terminal
from tokenwire.engine import InputError, Tokenizer


def train(
    corpus: Annotated[list[str], typer.Argument(metavar="FILE")],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the tokenizer.json to this path."
        ),
    ],
    model: Annotated[
        recipes.ModelKind | None,
        typer.Option(
            metavar="|".join(recipes.ModelKind),
            show_default="that of --like, or else bpe",
            help="Train this kind of model.",
        ),
    ] = None,
    vocab_size: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            show_default="30000, or 8000 for unigram",
            help="Learn a vocabulary of N tokens.",
        ),
    ] = None,
    like: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE", help="Keep the pipeline and the added tokens of this tokenizer."
        ),
    ] = None,
    special_token: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT", help="Add this special token. Repeat the flag to add several."
        ),
    ] = None,
    min_frequency: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="Learn only tokens that occur at least N times. A unigram model does not take "
            "this flag.",
        ),
    ] = None,
    limit_alphabet: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="Keep only the N most frequent characters. Only bpe and wordpiece take this flag.",
        ),
    ] = None,
    as_json: terminal.Json = False,
) -> None:
    """Train a tokenizer on text files.

    Each FILE is text in UTF-8, or - for standard input.
    """
    paths = [Path("/dev/stdin" if name == terminal.STDIN else name) for name in corpus]
    _check_output(output, paths)
    base = Tokenizer.load(like) if like else recipes.untrained(model or recipes.ModelKind.BPE)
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
    with terminal.progress_bars() as progress:
        trained = base.train_from_files(trainer, paths, progress=progress)
    trained.save(output)

    size = trained.vocab_size
    if as_json:
        terminal.print_json({"output": str(output), "model": kind, "vocab_size": size})
    else:
        short = ", all that the corpus gives" if size < trainer.vocab_size else ""
        typer.echo(f"{terminal.printable(str(output))}: {kind} with {size} tokens{short}")


def _check_output(output: Path, corpus: list[Path]) -> None:
    """Refuse an output path that cannot be used, before the training, which may take hours."""
    if not os.access(output.parent, os.W_OK) or not output.parent.is_dir():
        raise InputError(f"cannot save {output}: {output.parent} is not a folder open to writing")
    if output.exists() and not output.is_file():
        raise InputError(f"cannot save {output}: it is not a regular file")
    if os.path.realpath(output) in map(os.path.realpath, corpus):
        raise InputError(f"cannot save {output}: it is part of the corpus")
