"""The shapes in which the kernel takes its tables. engine/kernel/program.h is their other half."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tokenwire.engine import _native
from tokenwire.engine._text.charset import CharSet, partition


class Strings(NamedTuple):
    joined: bytes
    offsets: bytes


def numbers(values: Iterable[int]) -> bytes:
    return array("I", values).tobytes()


def padded(content: bytes) -> bytes:
    """The kernel reads strings in blocks, and so past their ends."""
    return content + bytes(_native.kernel.PADDING)


def strings(texts: Sequence[str | None]) -> Strings:
    """Lay texts end to end in UTF-8, with the offset of each. None counts as an empty text."""
    return Strings(*_native.kernel.strings(texts))


def replaced(texts: Strings, old: str, new: str) -> Strings:
    """Do `str.replace` on each of the texts. `old` must be short, and not empty."""
    if old.encode() not in texts.joined:
        return texts
    return Strings(*_native.kernel.replaced(texts, old.encode(), new.encode()))


def bits_by_code_point(sets: Mapping[int, CharSet]) -> bytes:
    """For each code point, a byte with the bit of each set that it is in."""
    table, members = partition(list(sets.values()))
    bits = (
        sum(bit for bit, kinds in zip(sets, members, strict=True) if kind in kinds)
        for kind in range(256)
    )
    return table.encode("latin-1").translate(bytes(bits))
