"""Splits a file into blocks of records, each of which one core can process."""

import io
import os
import shutil
import sys
import tempfile
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, TypeVar

from tokenwire.cli import terminal
from tokenwire.cli.datasets.faults import Fault, UnreadableError, attempt
from tokenwire.cli.datasets.records import parse_json
from tokenwire.engine import TokenwireError

_R = TypeVar("_R")
# The first bytes of each kind of file. The second entry for zstd is the frame that pzstd writes
# first.
_PARQUET = b"PAR1"
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}


class RecordBlock(Protocol):
    """Some consecutive records of a file. A block can be pickled, to send it to a worker."""

    @property
    def unit(self) -> str:
        """What messages call a record of this file: "line" or "row". Both count from 1."""

    def values(self) -> Iterator[tuple[int, Any | Fault]]:
        """Yield each record's number, with its JSON value or a `Fault` if it cannot be parsed."""


class LineBlock(NamedTuple):
    """A block of whole lines of JSON. `first` is the number of its first line."""

    first: int
    data: bytes
    # The number of lines, including empty ones.
    size: int
    unit: str = "line"

    def values(self) -> Iterator[tuple[int, Any | Fault]]:
        for number, line in enumerate(self.data.split(b"\n"), self.first):
            line = line.removeprefix(BOM_UTF8)  # Concatenated files may each have a BOM.
            if line and not line.isspace():
                yield number, attempt(parse_json, line)


def read_blocks(
    name: str, fields: Sequence[str], size: int
) -> Generator[tuple[RecordBlock, float | None], None, None]:
    """Yield blocks of about `size` bytes, each with the share of the file that has been read.

    The share is None for a pipe of JSON Lines. An `UnreadableError` means that the rest of the file
    cannot be read.
    """
    with _reading(), ExitStack() as stack:
        raw = (
            sys.stdin.buffer
            if name == terminal.STDIN
            else stack.enter_context(Path(name).open("rb"))
        )
        length, file = os.fstat(raw.fileno()).st_size, raw
        if codec := next((c for start, c in _CODECS.items() if _head(raw).startswith(start)), None):
            require_pyarrow("a compressed file")
            import pyarrow

            file = io.BufferedReader(pyarrow.CompressedInputStream(raw, codec))
            stack.enter_context(file)
        if _head(file).startswith(_PARQUET):
            require_pyarrow("Parquet")
            from tokenwire.cli.datasets.parquet import row_blocks

            if codec or not file.seekable():  # Parquet is read from its end.
                shutil.copyfileobj(file, copy := stack.enter_context(tempfile.TemporaryFile()))
                file = copy
            yield from row_blocks(file, fields, size)
        else:
            for block in _line_blocks(file, size):
                yield block, raw.tell() / length if length else None


def process_in_order(
    blocks: Iterator[tuple[RecordBlock, float | None]],
    submit: Callable[[RecordBlock], Future[_R]],
    max_pending: int,
) -> Iterator[tuple[str, _R, float | None]]:
    """Submit each block, and yield its unit, its result and the share read, in the file's order.

    Reading runs at most `max_pending` blocks ahead of the results, which limits the memory.
    """
    waiting: deque[tuple[str, Future[_R], float | None]] = deque()

    def finished(leaving: int) -> Iterator[tuple[str, _R, float | None]]:
        while len(waiting) > leaving:
            unit, future, share = waiting.popleft()
            yield unit, future.result(), share

    try:
        for block, share in blocks:
            waiting.append((block.unit, submit(block), share))
            yield from finished(max_pending)
    except UnreadableError:
        yield from finished(0)  # The records before the damage are good.
        raise
    yield from finished(0)


def require_pyarrow(purpose: str) -> None:
    """Raise an error that says how to install the extra `data`, if `purpose` would lack it."""
    if not (find_spec("pyarrow") and find_spec("numpy")):
        raise TokenwireError(f"{purpose} needs the extra 'data': pip install 'tokenwire[data]'")


def _line_blocks(file: IO[bytes], size: int) -> Iterator[LineBlock]:
    first = 1
    while data := file.read(size):
        if first == 1:
            _check_start(data)
        data += file.readline()
        yield (block := LineBlock(first, data, data.count(b"\n") + (not data.endswith(b"\n"))))
        first += block.size


def _check_start(data: bytes) -> None:
    """Refuse a file whose first bytes show that it is not JSON Lines in UTF-8."""
    start = data[:1024].removeprefix(BOM_UTF8).lstrip()
    if b"\0" in start[:16]:
        raise UnreadableError("it is UTF-16 or binary, and must be Parquet, or JSON Lines in UTF-8")
    if start.partition(b"\n")[0].strip() == b"[" or start.startswith(b"[{"):
        raise UnreadableError("it is one JSON array, and must have a JSON object on each line")


def _head(file: Any) -> bytes:
    """Return the next four bytes of a file without consuming them."""
    return bytes(file.peek(4)[:4])


@contextmanager
def _reading() -> Iterator[None]:
    """Turn an `OSError` into an `UnreadableError`."""
    try:
        yield
    except OSError as error:
        raise UnreadableError(f"cannot read it: {error.strerror or error}") from None
