"""Standard input and output. Text that a caller wrote never reaches a terminal as a command."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from tokenwire.engine import InputError

STDIN = "-"
Json = Annotated[bool, typer.Option("--json", help="Print one line of JSON.")]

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
        place = "standard input" if name == STDIN else name
        raise InputError(f"{place}, line {line}: not UTF-8 ({error.reason})") from None


def print_json(value: object) -> None:
    typer.echo(json.dumps(value))


def print_error(error: Exception) -> None:
    typer.echo(f"tokenwire: {printable(str(error))}", err=True)
