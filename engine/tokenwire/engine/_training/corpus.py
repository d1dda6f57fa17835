"""Reads a training corpus in batches, so that it is never all in memory."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tokenwire.engine._errors import InputError, TrainingError
from tokenwire.engine._training.progress import Progress

# The size of a batch, in characters or bytes. Even the general path counts that much in a fraction
# of a second.
_BATCH_SIZE = 1 << 18


def batch_texts(texts: Iterable[str], progress: Progress) -> Iterator[list[str]]:
    """Yield the texts in batches, and report how many texts are done."""
    if isinstance(texts, str):
        raise InputError("train takes an iterable of texts; put a single text in a list")
    batch, size, done = [], 0, 0
    for done, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise InputError(f"text {done - 1} is of type {type(text).__name__}, not str")
        batch.append(text)
        size += len(text) + 1
        if size >= _BATCH_SIZE:
            yield batch
            progress("counting", done, None)
            batch, size = [], 0
    yield batch
    progress("counting", done, done)


def batch_files(paths: Iterable[str | os.PathLike[str]], progress: Progress) -> Iterator[list[str]]:
    """Yield the lines of UTF-8 files in batches, and report how many bytes are done.

    Only a line feed ends a line. Each line keeps its line feed, and any carriage return before it.
    """
    if isinstance(paths, str | os.PathLike):
        raise InputError("train_from_files takes a list of paths; put a single path in a list")
    files = [Path(path) for path in paths]
    try:
        # Getting all the sizes first reports a mistyped path before any file is read.
        sizes = [(path := file).stat().st_size for file in files]
        total = sum(sizes) if all(file.is_file() for file in files) else None
        done = 0
        for path in files:
            with path.open("rb") as stream:
                first_line = 1
                while lines := stream.readlines(_BATCH_SIZE):
                    yield _decode(lines, path, first_line)
                    first_line += len(lines)
                    done += sum(map(len, lines))
                    progress("counting", done, total)
    except OSError as error:
        raise TrainingError(f"cannot read {path}: {error.strerror}") from None


def _decode(lines: Sequence[bytes], path: Path, first_line: int) -> list[str]:
    texts = []
    for number, line in enumerate(lines, first_line):
        try:
            texts.append(line.decode("utf-8-sig" if number == 1 else "utf-8"))
        except UnicodeDecodeError as error:
            raise TrainingError(f"{path}, line {number}: not UTF-8 ({error.reason})") from None
    return texts
