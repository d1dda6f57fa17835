"""Parses just enough of the Protocol Buffers wire format to read a message without its schema."""

from collections.abc import Iterator

from tokenwire.engine._errors import LoadError

_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    r"""Yield each field's number and value, which is an int for a varint and bytes otherwise.

    For example, `b"\x08\x05"` yields `(1, 5)`.
    """
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        if tag & 7 == _VARINT:
            value, at = _varint(message, at)
            yield tag >> 3, value
            continue
        if tag & 7 == _SIZED:
            size, at = _varint(message, at)
        elif not (size := _FIXED_SIZES.get(tag & 7, 0)):
            raise LoadError(f"it is corrupt: a field has the wire type {tag & 7}")
        if (at := at + size) > len(message):
            raise LoadError("it is truncated or corrupt: a field reaches past the end")
        yield tag >> 3, message[at - size : at]


def _varint(message: bytes, start: int) -> tuple[int, int]:
    """Return the varint at the offset `start`, and the offset after it."""
    value = shift = 0
    for byte in message[start : start + 10]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, start + shift // 7
    raise LoadError("it is truncated or corrupt: a number has no end")
