"""Trains each model beside `tokenizers`, with the pipelines of `tokenwire train`.

    python -m benchmarks.training [CORPUS] [--vocab-size N] [--model KIND]...

Both learn from the first nine tenths of the corpus's lines, and are judged on the rest.
"""

import argparse
import io
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import tokenizers

from benchmarks import texts
from tokenwire.cli import recipes
from tokenwire.cli.recipes import ModelKind
from tokenwire.engine import pre_tokenizers

T = TypeVar("T")


def cpu_time(work: Callable[[], T]) -> tuple[T, float]:
    """The result, and the seconds spent by every thread and child process."""
    before = sum(os.times()[:4])
    return work(), sum(os.times()[:4]) - before


def reference_trainer(
    kind: ModelKind, size: int, special: list[str]
) -> tokenizers.trainers.Trainer:
    options = {"vocab_size": size, "special_tokens": special, "show_progress": False}
    match kind:
        case ModelKind.BPE:
            alphabet = list(pre_tokenizers.ByteLevel.alphabet())
            return tokenizers.trainers.BpeTrainer(initial_alphabet=alphabet, **options)
        case ModelKind.WORDPIECE:
            return tokenizers.trainers.WordPieceTrainer(**options)
        case ModelKind.WORDLEVEL:
            return tokenizers.trainers.WordLevelTrainer(**options)
        case ModelKind.UNIGRAM:
            return tokenizers.trainers.UnigramTrainer(unk_token="<unk>", **options)


def compare(kind: ModelKind, size: int, corpus: Path, unseen: list[str]) -> str:
    base = recipes.untrained(kind)
    trainer = recipes.trainer_for(base, kind, [], {"vocab_size": size})
    ours, our_seconds = cpu_time(lambda: base.train_from_files(trainer, [corpus]))

    theirs = tokenizers.Tokenizer.from_str(base.to_json())
    their_trainer = reference_trainer(kind, size, list(base.special_tokens))
    _, their_seconds = cpu_time(lambda: theirs.train([str(corpus)], their_trainer))

    our_ids = [ours.encode_ids(line).tolist() for line in unseen]
    loaded = tokenizers.Tokenizer.from_str(ours.to_json())
    same = our_ids == [encoding.ids for encoding in loaded.encode_batch(unseen)]
    tokens = sum(map(len, our_ids)) / sum(map(len, theirs.encode_batch(unseen)))
    return (
        f"| {kind} | {our_seconds:.2f} s | {their_seconds:.2f} s "
        f"| {our_seconds / max(their_seconds, 0.01):.2f}x | {tokens:.3f}x "
        f"| {'yes' if same else 'NO'} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Train each model beside tokenizers.")
    parser.add_argument("corpus", nargs="?", type=Path, help="default: Python's library source")
    parser.add_argument("--vocab-size", type=int, default=8000)
    parser.add_argument("--model", type=ModelKind, choices=list(ModelKind), action="append")
    arguments = parser.parse_args()

    data = texts.read(arguments.corpus).encode()
    lines = io.BytesIO(data).readlines()
    cut = len(lines) * 9 // 10
    unseen = [line.decode() for line in lines[cut:]]
    print(
        f"| Model | Tokenwire CPU | tokenizers {tokenizers.__version__} CPU | CPU ratio "
        "| Tokens on unseen text | Our file gives our ids there |\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "corpus.txt")
        corpus.write_bytes(b"".join(lines[:cut]))
        for kind in arguments.model or ModelKind:
            print(compare(kind, arguments.vocab_size, corpus, unseen), flush=True)


if __name__ == "__main__":
    main()
