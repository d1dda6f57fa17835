"""Finds the data files that a command line names."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from tokenwire.cli import terminal
from tokenwire.engine import InputError

DATA_SUFFIX = re.compile(
    r"\.(?:(?:parquet|jsonl|ndjson)(?:\.gz|\.zstd?)?|json\.(?:gz|zstd?))\Z", re.I
)
# Any other plain .json file in a dataset's folder is nearly always a description of the data.
_SPARKS_JSON = re.compile(r"/part-[^/]*\.json\Z")


def files_in(names: Iterable[str], *, without: Path | None = None) -> list[str]:
    """Return the names in order, with each folder replaced by its data files, sorted by path.

    Any file may be named itself, whatever its suffix. The folder `without` is never searched.
    """
    files = []
    for name in names:
        files += _data_files(name, without) if Path(name).is_dir() else [name]
    return files


def is_visible(name: str) -> bool:
    """Whether readers such as Arrow and Spark look at a file of this name in a folder."""
    return not name.startswith((".", "_"))


def _data_files(folder: str, without: Path | None) -> list[str]:
    found = sorted(_visible_files(folder, without and without.resolve()))
    data = [name for name in found if DATA_SUFFIX.search(name) or _SPARKS_JSON.search(f"/{name}")]
    if not data:
        raise InputError(f"{folder} has no .parquet or .jsonl file; name any other file itself")
    if others := sorted({*found} - {*data}):
        more = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
        terminal.warn(f"ignoring {others[0]}{more}: the name is not one of Parquet or JSON Lines")
    return data


def _visible_files(folder: str, without: Path | None) -> Iterator[str]:
    searched = {without}
    for parent, folders, files in os.walk(folder, onerror=_refuse, followlinks=True):
        if (real := Path(parent).resolve()) in searched:  # A link may lead in a circle.
            folders.clear()
            continue
        searched.add(real)
        folders[:] = sorted(name for name in folders if is_visible(name))
        yield from (str(Path(parent, name)) for name in files if is_visible(name))


def _refuse(error: OSError) -> NoReturn:
    raise InputError(f"cannot read {error.filename}: {error.strerror}")
