"""Reads, hashes and writes a tokenizer's files.

The module for a format gets the contents of files, and never opens one itself.
"""

import gc
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from tokenwire.engine._errors import LoadError


@dataclass(frozen=True)
class Files:
    """The contents of the main file, which holds the vocabulary, and of the files beside it."""

    # The name of the main file in error messages.
    name: str
    content: bytes
    # The other files, by their paths relative to the main file's folder.
    siblings: Mapping[str, bytes] = field(default_factory=dict)

    def name_of(self, other: str) -> str:
        """Return the name, for error messages, of a file beside the main one."""
        return self.name[: self.name.rfind("/") + 1] + other

    @property
    def fingerprint(self) -> str:
        """A short hash of all the files."""
        # The siblings' names are hashed too, because a template's file name decides when it is
        # used.
        others = ((os.fsencode(path), content) for path, content in self.siblings.items())
        return digest(self.content, *(each for other in others for each in other))


def digest(*contents: bytes) -> str:
    """Return a hash of 16 hex digits that depends only on these contents and their order."""
    hashes = b"".join(hashlib.sha256(content).digest() for content in contents)
    return hashlib.sha256(hashes).hexdigest()[:16]


def read_matching(folder: Path, patterns: Iterable[str]) -> dict[str, bytes]:
    """Return the contents of the files that match names or glob patterns, by relative path."""
    return {
        path.relative_to(folder).as_posix(): read_bytes(path)
        for pattern in patterns
        for path in _entries(folder, pattern)
    }


def _entries(folder: Path, pattern: str) -> list[Path]:
    """Return the paths that match a pattern, in sorted order.

    A dangling link counts as a match, so that reading it fails instead of being skipped silently.
    """
    path = folder / pattern
    if "*" in pattern:
        return sorted(path.parent.glob(path.name))
    return [path] if os.path.lexists(path) else []


def read_bytes(path: Path) -> bytes:
    """Return a file's contents, or raise a LoadError that names the file."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise LoadError(f"{path}: {error.strerror}") from None


def text_of(content: bytes) -> str:
    """Decode UTF-8 and drop a leading byte order mark, or raise LoadError."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LoadError(f"not UTF-8 at byte {error.start}") from None


def decode_json(content: str | bytes) -> dict[str, Any]:
    """Parse a JSON object, which may start with a byte order mark, or raise LoadError."""
    try:
        text = content if isinstance(content, str) else content.decode()
        document = msgspec.json.decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise LoadError("the JSON is nested too deeply - at `$`") from None
    except UnicodeError as error:
        raise LoadError(f"the JSON is not UTF-8: {error}") from None
    except msgspec.MsgspecError as error:
        raise LoadError(str(error)) from None
    if not isinstance(document, dict):
        raise LoadError("a tokenizer.json is a JSON object - at `$`")
    return document


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause the garbage collector.

    Loading creates half a million lists, which would trigger enough collections to double its time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def write_atomically(path: Path, text: str) -> None:
    """Replace a file, so that a reader sees either the old contents or all of the new."""
    write_together({path: text})


def write_together(texts: Mapping[Path, str | None]) -> None:
    """Replace each file atomically, or remove it if its text is None.

    No file is touched until all the new contents are on the disk. A symbolic link is replaced and
    not followed, because in the Hub's cache it points at shared content.
    """
    scratches = {path: path.parent / f".{uuid.uuid4().hex}.tmp" for path in texts}
    try:
        for path, text in texts.items():
            # Renaming would fail too, but only after other files had been replaced.
            if path.is_dir():
                raise LoadError(f"cannot save {path}: Is a directory")
            if text is not None:
                _write_like(path, scratches[path], text)
        for path, text in texts.items():
            if text is None:
                path.unlink(missing_ok=True)
            else:
                scratches[path].replace(path)
    except OSError as error:
        raise LoadError(f"cannot save {path}: {error.strerror}") from None
    finally:
        for scratch in scratches.values():
            with suppress(OSError):
                scratch.unlink()


def _write_like(path: Path, scratch: Path, text: str) -> None:
    """Write `text` to the new file `scratch`, with the permissions of `path` if that exists."""
    with scratch.open("xb") as file:
        with suppress(FileNotFoundError):
            shutil.copymode(path, scratch)
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
