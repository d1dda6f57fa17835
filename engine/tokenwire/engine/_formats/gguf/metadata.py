"""Parses the keys and values at the start of a GGUF file. The weights are never read."""

import struct
from array import array
from typing import Any, BinaryIO

from tokenwire.engine._errors import LoadError

MAGIC = b"GGUF"

_VERSIONS = 2, 3
# The format code in `struct` and `array` for each of GGUF's numeric types.
_NUMBERS = {
    0: "B",
    1: "b",
    2: "H",
    3: "h",
    4: "I",
    5: "i",
    6: "f",
    7: "?",
    10: "Q",
    11: "q",
    12: "d",
}
_STRING, _ARRAY = 8, 9
_BLOCK = 1 << 20
# The weights make a file so large that a corrupt length could fit in it, so the metadata has a
# limit of its own. Gemma 4's metadata is 16 MB.
_LARGEST = 128 << 20
_MOST_KEYS, _MOST_STRINGS = 100_000, 4_000_000
_LENGTH = struct.Struct("<Q")


def read(file: BinaryIO, size: int) -> dict[str, Any]:
    """Return the metadata of a file of `size` bytes, whose `MAGIC` has already been consumed.

    An array of numbers becomes an `array`, and an array of strings becomes a list.
    """
    cursor = _Cursor(file, size - len(MAGIC))
    if (version := cursor.number("I")) not in _VERSIONS:
        is_swapped = version >> 24 in _VERSIONS and not version & 0xFFFFFF
        problem = "it is big-endian" if is_swapped else f"its version is {version}"
        raise LoadError(f"{problem}; only little-endian GGUF 2 and 3 are supported")
    _tensors, count = cursor.number("Q"), cursor.number("Q")
    if count > _MOST_KEYS:
        raise LoadError(f"it is corrupt: it claims {count:,} keys")
    values = {}
    for _ in range(count):
        [key] = cursor.strings(1)
        try:
            values[key] = cursor.value(cursor.number("I"))
        except LoadError as error:
            raise LoadError(f"{key[:80]!r}: {error}") from None
    return values


class _Cursor:
    """A position in the metadata, which reads more of the file as it is needed."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size
        self._buffer, self._at = bytearray(), 0

    def _reach(self, end: int) -> None:
        """Fill the buffer up to the offset `end`, or raise LoadError."""
        if len(self._buffer) < end <= min(self._size, _LARGEST):
            self._buffer += self._file.read(max(_BLOCK, end - len(self._buffer)))
        if len(self._buffer) < end:
            if _LARGEST < end <= self._size:
                raise LoadError(f"the metadata is corrupt, or over {_LARGEST >> 20} MiB")
            raise LoadError("the file is truncated or corrupt: a length reaches past its end")

    def _take(self, size: int) -> bytearray:
        self._reach(end := self._at + size)
        self._at = end
        return self._buffer[end - size : end]

    def number(self, code: str) -> Any:
        """Read one number, whose type is given as a format code of `struct`."""
        return struct.unpack(f"<{code}", self._take(struct.calcsize(code)))[0]

    def strings(self, count: int) -> list[str]:
        """Read `count` strings, each of which is a 64-bit length followed by UTF-8."""
        self._reach(self._at + count * _LENGTH.size)
        if count > _MOST_STRINGS:
            raise LoadError(f"it has over {_MOST_STRINGS:,} strings")
        buffer, end, length_at = self._buffer, self._at, _LENGTH.unpack_from
        strings = []
        try:
            for _ in range(count):
                if (start := end + _LENGTH.size) > len(buffer):
                    self._reach(start)
                if (end := start + length_at(buffer, end)[0]) > len(buffer):
                    self._reach(end)
                strings.append(buffer[start:end].decode())
        except UnicodeDecodeError:
            raise LoadError(f"string {len(strings)} is not UTF-8") from None
        self._at = end
        return strings

    def value(self, kind: int) -> Any:
        """Read one value of the GGUF type `kind`."""
        if kind == _STRING:
            return self.strings(1)[0]
        if kind != _ARRAY:
            return self.number(_code(kind))
        kind, count = self.number("I"), self.number("Q")
        if kind == _STRING:
            return self.strings(count)
        values = array(_code(kind).replace("?", "B"))
        values.frombytes(self._take(count * values.itemsize))
        return values


def _code(kind: int) -> str:
    if kind not in _NUMBERS:
        raise LoadError(f"the type {kind} is not supported here")
    return _NUMBERS[kind]
