"""Manages the output folder, so that the next run can resume one that was killed.

    _prepare.settings           the options and the list of shards
    00000-web.parquet           a finished shard
    _00000-web.done             its receipt: which input it was made from, and its counts
    _00000-web.faults           a line for each of that input's bad records, if it has any
    .00001-code.parquet.part    a shard that is being written

A shard is finished once its receipt exists. Its files are on the disk by then, and only have to be
renamed, which the next run does if this one cannot.
"""

import fcntl
import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from operator import add
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from tokenwire.cli.datasets.inputs import DATA_SUFFIX, is_visible
from tokenwire.cli.shards.plan import ShardPlan
from tokenwire.engine import InputError

_T = TypeVar("_T")
_SETTINGS, _LOCK = "_prepare.settings", "_prepare.lock"
_REMEDY = "use another --output, or delete this one"


@dataclass(frozen=True)
class ShardCounts:
    """How many good records, output rows, tokens and bad records some input had."""

    records: int = 0
    rows: int = 0
    tokens: int = 0
    errors: int = 0

    def __add__(self, other: "ShardCounts") -> "ShardCounts":
        return ShardCounts(*map(add, astuple(self), astuple(other)))


@dataclass(frozen=True)
class Receipt:
    """The content of a `.done` file: which input a shard was made from, and the shard's counts."""

    # While the input's stamp is the same, its hash need not be computed again.
    stamp: tuple[int, ...]
    sha256: str
    counts: ShardCounts


@dataclass(frozen=True)
class Shard:
    """One input and the files that are made from it. The paths are absolute, for Ray's workers."""

    # The input as messages name it.
    display_name: str
    source: Path
    folder: Path
    name: str
    suffixes: tuple[str, ...]

    @property
    def files(self) -> list[Path]:
        """The paths of the finished shard's files."""
        return [self.folder / f"{self.name}{suffix}" for suffix in self.suffixes]

    @property
    def part_files(self) -> list[Path]:
        """The temporary paths to which the files are written until all of them are complete."""
        return [*map(_part_file_of, self.files)]

    @property
    def faults_file(self) -> Path:
        """The path of the file that lists the input's bad records."""
        return self.folder / f"_{self.name}.faults"

    @property
    def _receipt_file(self) -> Path:
        return self.folder / f"_{self.name}.done"

    def stamp(self) -> tuple[int, ...]:
        """Return the input's size and timestamps. Any write changes at least one of them."""
        status = self.source.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def sha256(self) -> str:
        """Return the hash of the input's content."""
        with self.source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def receipt(self) -> Receipt | None:
        """Return the shard's receipt, or None if the shard is not finished."""
        return _read(self._receipt_file, Receipt)

    def faults(self) -> Iterator[str]:
        """Yield the stored message for each of the input's bad records."""
        with suppress(FileNotFoundError), self.faults_file.open() as file:
            yield from map(json.loads, file)

    def finish(self, receipt: Receipt) -> None:
        """Write the receipt, and then give the complete files their final names."""
        _write(self._receipt_file, receipt)
        self._rename_part_files()

    def recover(self) -> None:
        """Finish the renaming that a killed run left. If any file is missing, delete the others."""
        if self._receipt_file.exists():
            self._rename_part_files()
        own = [self._receipt_file, *self.files]
        if not all(map(Path.exists, own)):
            for path in own:
                path.unlink(missing_ok=True)

    def check_input(self) -> None:
        """Raise an error if the input's content has changed since the shard was made."""
        receipt = self.receipt()
        if receipt and receipt.stamp != self.stamp() and receipt.sha256 != self.sha256():
            raise InputError(
                f"{self.display_name} has changed since {self.files[0]} was made from it; "
                f"delete that shard to make it again"
            )

    def _rename_part_files(self) -> None:
        for part, file in zip(self.part_files, self.files, strict=True):
            if part.exists():
                part.replace(file)


@contextmanager
def open_folder(output: Path, names: Sequence[str], plan: ShardPlan) -> Iterator[list[Shard]]:
    """Lock the output folder, and give a shard for each input.

    The folder must have no shards yet, or only shards that were made with the same settings.
    """
    folder, width = output.absolute(), max(len(str(len(names) - 1)), 5)
    shards = [
        Shard(
            name, Path(name).absolute(), folder, f"{n:0{width}}-{_stem(name)}", plan.format.suffixes
        )
        for n, name in enumerate(names)
    ]
    settings = {"version": 1, "list of inputs": [each.name for each in shards], **plan.settings()}
    if output.is_file():
        raise InputError(f"{output} is a file, and --output takes a folder")
    output.mkdir(parents=True, exist_ok=True)
    with (output / _LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another prepare is writing to {output}") from None
        _claim(output, settings, {file.name for shard in shards for file in shard.files})
        for shard in shards:
            shard.recover()
            shard.check_input()
        yield shards


def sync(*files: IO[Any]) -> None:
    """Wait until all that was written to the files is on the disk."""
    for file in files:
        file.flush()
        os.fsync(file.fileno())


def _claim(output: Path, settings: dict[str, Any], own_names: set[str]) -> None:
    """Record the settings, or raise an error if the folder has files from anything else."""
    earlier = _read(output / _SETTINGS, dict[str, Any])
    names = {path.name for path in output.iterdir() if is_visible(path.name)}
    if names and earlier and earlier != settings:
        changed = next(key for key in settings | earlier if earlier.get(key) != settings.get(key))
        raise InputError(f"{output} has shards that were made with another {changed}; {_REMEDY}")
    if foreign := names - own_names if earlier else names:
        raise InputError(
            f"{output} has files that prepare did not make, such as {min(foreign)}; "
            "move them, or use another --output"
        )
    if earlier == settings:
        return
    for pattern in "_[0-9]*-*.done", "_[0-9]*-*.faults", ".[0-9]*-*.part":
        for leftover in output.glob(pattern):
            leftover.unlink()
    _write(output / _SETTINGS, settings)


def _stem(name: str) -> str:
    """Return `web` for `data/web.jsonl.gz`, without characters that are special to a shell."""
    return re.sub(r"[^\w.-]", "_", DATA_SUFFIX.sub("", Path(name).name))[:50]


def _part_file_of(file: Path) -> Path:
    return file.with_name(f".{file.name}.part")


def _read(path: Path, kind: type[_T]) -> _T | None:
    """Return the value in a JSON file, or None if the file does not exist."""
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}); {_REMEDY}") from None


def _write(path: Path, value: object) -> None:
    """Write a JSON file atomically, so that a killed run never leaves half of it."""
    with _part_file_of(path).open("w") as file:
        json.dump(msgspec.to_builtins(value), file)
        sync(file)
    _part_file_of(path).replace(path)
