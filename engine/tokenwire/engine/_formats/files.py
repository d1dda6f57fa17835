"""A tokenizer's files as bytes, text and JSON. Readers are given these, and open nothing."""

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
    """The file that holds the vocabulary, and those beside it by their paths in its folder."""

    # The main file, as errors name it.
    name: str
    content: bytes
    beside: Mapping[str, bytes] = field(default_factory=dict)

    def name_of(self, other: str) -> str:
        """A file beside the main one, as errors name it."""
        return self.name[: self.name.rfind("/") + 1] + other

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


def text_of(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LoadError(f"not UTF-8 at byte {error.start}") from None


def decode_json(content: str | bytes) -> dict[str, Any]:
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
    """Half a million new lists would set off the collector often enough to double a load's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def write_atomically(path: Path, text: str) -> None:
    write_together({path: text})


def write_together(texts: Mapping[Path, str | None]) -> None:
    """Each file is replaced whole, or removed for None, and none before all are on the disk.

    A symbolic link is replaced and not followed: in the Hub's cache it points at shared content.
    """
    scratches = {path: path.parent / f".{uuid.uuid4().hex}.tmp" for path in texts}
    try:
        for path, text in texts.items():
            # Renaming would find this out too late.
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
    with scratch.open("xb") as file:
        with suppress(FileNotFoundError):
            shutil.copymode(path, scratch)
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
