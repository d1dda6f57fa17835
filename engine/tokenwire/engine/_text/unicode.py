"""Unicode tables that match `tokenizers`, whichever versions of Python and `regex` are installed.

The data is in unicode.json. `scripts/unicode_tables.py` writes that file, and shows what each class
means.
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
    """Read a set that is written as alternating lengths of gaps and runs: "97 3" is "a" to "c"."""
    return CharSet(tuple(accumulate(map(int, lengths.split()))))


@cache
def charset(name: str) -> CharSet:
    r"""Return a class such as `whitespace`, `\p{lu}` or `[:punct:]`, or raise KeyError."""
    return _unpack(_tables().classes[name])


def scripts() -> list[CharSet]:
    """Return the characters of each script that `UnicodeScripts` distinguishes.

    Spaces are in none of the scripts, and neither are characters that `tokenizers` does not know.
    """
    return [_unpack(lengths) for lengths in _tables().scripts]


@cache
def lowercase() -> dict[str, str]:
    """Return the lowercase form of each character that lowercasing changes."""
    return {entry[0]: entry[1:] for entry in _tables().lowercase.split()}


@cache
def folds() -> dict[str, str]:
    """Return, for each cased character, all the characters that match it when case is ignored."""
    return {char: group for group in _tables().folds.split() for char in group}


def long_folds() -> dict[str, str]:
    """Return the characters that match several when case is ignored, as "ß" matches "ss"."""
    return _tables().long_folds
