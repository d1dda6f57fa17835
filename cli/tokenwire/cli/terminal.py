"""Reads the commands' input, and prints their results, warnings and progress.

Control characters in a user's text are escaped, so that a terminal never runs them as commands.
"""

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
# Reports progress. It takes a phase's name, how much is done, and the total if that is known.
Progress = Callable[[str, float, float | None], None]

# This matches C0 and C1 controls, characters that break or reorder a line, and the surrogates that
# represent a file name's undecodable bytes.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str, keep: str = "") -> str:
    """Return the text with its control characters escaped, except those in `keep`.

    For example, a line break becomes a backslash and an "n".
    """
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def read_bytes(path: str | Path) -> bytes:
    """Return a file's content, or raise an `InputError` that names the file."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(name: str) -> str:
    """Return the text of a UTF-8 file, or of standard input for "-".

    A BOM is removed, and line ends are kept as they are.
    """
    data = sys.stdin.buffer.read() if name == STDIN else read_bytes(name)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{display_name(name)}, line {line}: not UTF-8 ({error.reason})") from None


def display_name(name: str) -> str:
    """Return what messages call an input: "standard input" for "-", and otherwise its name."""
    return "standard input" if name == STDIN else name


@contextmanager
def naming_file(name: str) -> Iterator[None]:
    """Put a file's name in front of any `InputError` that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{display_name(name)}: {error}") from None


@contextmanager
def progress_bars(wanted: bool = True) -> Iterator[Progress]:
    """Give a function that shows progress on standard error, if that is a terminal."""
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
    """Print a value as one line of JSON."""
    typer.echo(json.dumps(value))


def warn(problem: Exception | str) -> None:
    """Print one line on standard error."""
    # Progress bars replace `sys.stderr`, so that this line is printed above them.
    print(f"tokenwire: {printable(str(problem))}", file=sys.stderr)
