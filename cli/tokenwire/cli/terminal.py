"""Standard input and output. Text that a caller wrote never reaches a terminal as a command."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from tokenwire.engine import InputError

STDIN = "-"
Json = Annotated[bool, typer.Option("--json", help="Print the result as one line of JSON.")]
Files = Annotated[list[str] | None, typer.Argument(metavar="FILE")]
# Takes a phase, how much of it is done, and its size if that is known.
Progress = Callable[[str, float, float | None], None]

# C0 and C1 controls, what breaks or reorders a line, and a file name's undecodable bytes.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str, keep: str = "") -> str:
    """The text with each control character, but those in `keep`, spelt as its Python escape."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def read_bytes(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(name: str) -> str:
    """A UTF-8 file, or standard input for "-", without its BOM and with its own line ends."""
    data = sys.stdin.buffer.read() if name == STDIN else read_bytes(name)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{place_of(name)}, line {line}: not UTF-8 ({error.reason})") from None


def place_of(name: str) -> str:
    return "standard input" if name == STDIN else name


@contextmanager
def naming(name: str) -> Iterator[None]:
    """For work whose errors are about that file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place_of(name)}: {error}") from None


@contextmanager
def bars(wanted: bool = True) -> Iterator[Progress]:
    """Shows progress on standard error, if that is a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda *_: None
        return

    from rich import console, markup, progress

    with progress.Progress(console=console.Console(stderr=True), redirect_stdout=False) as shown:
        tasks: dict[str, progress.TaskID] = {}

        def report(phase: str, done: float, total: float | None) -> None:
            if phase not in tasks:
                tasks[phase] = shown.add_task(markup.escape(phase), total=total)
            shown.update(tasks[phase], completed=done, total=total)

        yield report


def print_json(value: object) -> None:
    typer.echo(json.dumps(value))


def warn(problem: Exception | str) -> None:
    """Print one line on standard error."""
    print(f"tokenwire: {printable(str(problem))}", file=sys.stderr)  # which bars make way for
