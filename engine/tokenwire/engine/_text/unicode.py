"""Unicode as the reference knows it, whatever Python and `regex` are installed.

`scripts/unicode_tables.py` writes unicode.json, and shows what each class means.
"""

from functools import cache
from importlib.resources import files
from itertools import accumulate

import msgspec

from tokenwire.engine._text.charset import CharSet


class _Tables(msgspec.Struct):
    classes: dict[str, str]
    scripts: list[str]
    lowercase: str
    folds: str
    long_folds: dict[str, str]


@cache
def _tables() -> _Tables:
    return msgspec.json.decode((files(__package__) / "unicode.json").read_bytes(), type=_Tables)


def _unpack(lengths: str) -> CharSet:
    return CharSet(tuple(accumulate(map(int, lengths.split()))))


@cache
def charset(name: str) -> CharSet:
    r"""A class such as `whitespace`, `word`, `\p{lu}` or `[:punct:]`. KeyError if unknown."""
    return _unpack(_tables().classes[name])


def scripts() -> list[CharSet]:
    """The scripts that UnicodeScripts tells apart. Spaces and newer characters are in none."""
    return [_unpack(lengths) for lengths in _tables().scripts]


@cache
def lowercase() -> dict[str, str]:
    return {entry[0]: entry[1:] for entry in _tables().lowercase.split()}


@cache
def folds() -> dict[str, str]:
    """For each cased character, all that a pattern takes for it when it ignores case."""
    return {char: group for group in _tables().folds.split() for char in group}


def long_folds() -> dict[str, str]:
    """The characters that also stand for several when case is ignored, as `ß` does for `ss`."""
    return _tables().long_folds
