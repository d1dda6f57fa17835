"""Provides a cache of bounded size, for results that depend on callers' input."""

import hashlib
import marshal
from typing import Any, Generic, TypeVar

import msgspec

_T = TypeVar("_T")
_MOST_BYTES = 2**23
_ENTRY_BYTES = 512


class Memo(Generic[_T]):
    """A cache whose keys come from `digest`. When it is full, it forgets everything."""

    def __init__(self) -> None:
        self._values: dict[bytes, _T] = {}
        self._size = 0
        self.get = self._values.get

    def put(self, key: bytes, value: _T, size: int) -> _T:
        """Store a value that takes about `size` bytes, and return it."""
        self._size += size + _ENTRY_BYTES
        if self._size > _MOST_BYTES:
            self._values.clear()
            self._size = size
        self._values[key] = value
        return value


def digest(value: Any) -> bytes:
    """Return a 16-byte hash of typed or JSON values."""
    try:
        packed = msgspec.msgpack.encode(value)
    except (OverflowError, UnicodeError):  # MessagePack has no huge numbers or lone surrogates.
        packed = marshal.dumps(msgspec.to_builtins(value), 2)
    return hashlib.blake2b(packed, digest_size=16).digest()
