"""Reads and writes Thrift's compact protocol, in which a Parquet file's footer is encoded.

A struct is a dict of values by their field numbers, and each value has its type beside it. Only
the types that occur in the footers of our shards are supported.
"""

from io import BytesIO
from typing import Any, NamedTuple

_TRUE, _FALSE, _I16, _I32, _I64, _BINARY, _LIST, STRUCT = 1, 2, 4, 5, 6, 8, 9, 12
# In a list's first byte, this length means that the real length follows.
_LONG_LIST = 15


class Value(NamedTuple):
    """The value of a struct's field, with its Thrift type."""

    type: int
    # An int, bytes, a Struct, None for a bool, or for a list its items' type and the items.
    content: Any


Struct = dict[int, Value]


class EncodedValue(bytes):
    """A value that is already encoded, which takes far less memory than a Struct."""


def read(data: BytesIO, type: int = STRUCT) -> Any:
    """Read the content of one value of the given type, which by default is a struct."""
    if type in (_TRUE, _FALSE):
        return None
    if type in (_I16, _I32, _I64):
        zigzag = _read_varint(data)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if type == _BINARY:
        return data.read(_read_varint(data))
    if type == _LIST:
        length, of = divmod(data.read(1)[0], 16)
        length = _read_varint(data) if length == _LONG_LIST else length
        return of, [read(data, of) for _ in range(length)]
    if type != STRUCT:
        raise ValueError(f"Thrift's type {type} is not known")
    fields: Struct = {}
    number = 0
    while header := data.read(1)[0]:
        step, of = divmod(header, 16)
        number = number + step if step else read(data, _I16)
        fields[number] = Value(of, read(data, of))
    return fields


def write(content: Any, type: int = STRUCT) -> bytes:
    """Return the encoding of one value of the given type, which by default is a struct."""
    if isinstance(content, EncodedValue):
        return content
    if type in (_TRUE, _FALSE):
        return b""
    if type in (_I16, _I32, _I64):
        return _varint((content << 1) ^ (content >> 63))
    if type == _BINARY:
        return _varint(len(content)) + bytes(content)
    if type == _LIST:
        of, items = content
        header = bytes([16 * min(len(items), _LONG_LIST) + of])
        length = _varint(len(items)) if len(items) >= _LONG_LIST else b""
        return b"".join([header, length, *(write(item, of) for item in items)])
    pieces, last = [], 0
    for number, (of, value) in content.items():
        step = number - last
        header = bytes([16 * step + of]) if 0 < step < 16 else bytes([of]) + write(number, _I16)
        pieces += [header, write(value, of)]
        last = number
    return b"".join([*pieces, b"\0"])


def _read_varint(data: BytesIO) -> int:
    number = shift = 0
    while (byte := data.read(1)[0]) >= 0x80:
        number |= (byte & 0x7F) << shift
        shift += 7
    return number | byte << shift


def _varint(number: int) -> bytes:
    low = bytearray()
    while number >= 0x80:
        low.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*low, number])
