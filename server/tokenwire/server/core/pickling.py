"""Pickling a tokenizer for another process of the same server, without stalling the event loop.

`pickle` holds the GIL except while it calls a file object that is written in Python. With such a
file, a thread that pickles or unpickles a vocabulary lets the event loop run every 64 KiB.
"""

import io
import pickle

from tokenwire.engine import Tokenizer
from tokenwire.server.core.tasks import Bytes


class _File:
    """An in-memory file whose methods are Python code, during which threads can switch."""

    def __init__(self, content: Bytes = b"") -> None:
        self.buffer = io.BytesIO(content)
        self.readline = self.buffer.readline

    def read(self, size: int) -> bytes:
        return self.buffer.read(size)

    def write(self, data: bytes) -> None:
        self.buffer.write(data)


def pack(tokenizer: Tokenizer) -> bytes:
    """Return the pickle of a tokenizer."""
    file = _File()
    pickle.dump(tokenizer, file)
    return file.buffer.getvalue()


def unpack(pickled: Bytes) -> Tokenizer:
    """Return the tokenizer that `pack` pickled."""
    tokenizer: Tokenizer = pickle.load(_File(pickled))
    return tokenizer
