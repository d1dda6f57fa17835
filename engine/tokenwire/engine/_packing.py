"""Packs Python values into the binary formats that the kernel reads its tables in.

engine/kernel/program.h describes the same formats for the C code.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tokenwire.engine import _native
from tokenwire.engine._text.charset import CharSet, partition


class Strings(NamedTuple):
    """A list of texts, as their concatenated UTF-8 and the 32-bit offsets of their boundaries."""

    joined: bytes
    offsets: bytes


def numbers(values: Iterable[int]) -> bytes:
    """Pack numbers as unsigned 32-bit integers."""
    return array("I", values).tobytes()


def padded(content: bytes) -> bytes:
    """Append zero bytes, because the kernel reads strings in blocks, and so past their ends."""
    return content + bytes(_native.kernel.PADDING)


def strings(texts: Sequence[str | None]) -> Strings:
    """Pack a list of texts. None counts as an empty text."""
    return Strings(*_native.kernel.strings(texts))


def replaced(texts: Strings, old: str, new: str) -> Strings:
    """Apply `str.replace` to each of the packed texts. `old` must be short, and not empty."""
    if old.encode() not in texts.joined:
        return texts
    return Strings(*_native.kernel.replaced(texts, old.encode(), new.encode()))


def bits_by_code_point(sets: Mapping[int, CharSet]) -> bytes:
    """Return one byte of flags for each code point. `sets` maps each flag to its characters."""
    table, members = partition(list(sets.values()))
    bits = (
        sum(bit for bit, kinds in zip(sets, members, strict=True) if kind in kinds)
        for kind in range(256)
    )
    return table.encode("latin-1").translate(bytes(bits))
