"""A tokenizer's files as bytes. Readers are given these, and never touch a disk."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tokenwire.engine._errors import LoadError


@dataclass(frozen=True)
class Files:
    """The file that holds the vocabulary, and those beside it by their paths in its folder."""

    # The main file, as errors name it.
    name: str
    content: bytes
    beside: Mapping[str, bytes] = field(default_factory=dict)

    def name_of(self, other: str) -> str:
        """A file beside the main one, as errors name it."""
        return f"{self.name.rpartition('/')[0]}/{other}"

    @property
    def fingerprint(self) -> str:
        # Names count too: a template's file name decides when it is used.
        others = ((os.fsencode(path), content) for path, content in self.beside.items())
        return digest(self.content, *(each for other in others for each in other))


def digest(*contents: bytes) -> str:
    """A short hash that depends on these contents and their order, and on nothing else."""
    hashes = b"".join(hashlib.sha256(content).digest() for content in contents)
    return hashlib.sha256(hashes).hexdigest()[:16]


def read_matching(folder: Path, patterns: Iterable[str]) -> dict[str, bytes]:
    return {
        path.relative_to(folder).as_posix(): read_bytes(path)
        for pattern in patterns
        for path in _entries(folder, pattern)
    }


def _entries(folder: Path, pattern: str) -> list[Path]:
    """Matches in a fixed order. A dangling link is one, so it fails and is not passed over."""
    path = folder / pattern
    if "*" in pattern:
        return sorted(path.parent.glob(path.name))
    return [path] if os.path.lexists(path) else []


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise LoadError(f"{path}: {error.strerror}") from None


def write_atomically(path: Path, text: str) -> None:
    """Readers see the old file or the new one, never part of either.

    A symbolic link is replaced and not followed: in the Hub's cache it points at shared content.
    """
    scratch = path.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        with scratch.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, scratch)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise LoadError(f"cannot save {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            scratch.unlink()
