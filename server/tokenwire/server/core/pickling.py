"""A tokenizer as bytes, for another process of the same server.

Pickle holds the GIL from one call to its file to the next. So its file here is Python's, and a
thread that packs or unpacks a vocabulary lets the loop run every 64 KiB.
"""

import io
import pickle

from tokenwire.engine import Tokenizer
from tokenwire.server.core.tasks import Bytes


class _File:
    def __init__(self, content: Bytes = b"") -> None:
        self.buffer = io.BytesIO(content)
        self.readline = self.buffer.readline

    def read(self, size: int) -> bytes:
        return self.buffer.read(size)

    def write(self, data: bytes) -> None:
        self.buffer.write(data)


def pack(tokenizer: Tokenizer) -> bytes:
    file = _File()
    pickle.dump(tokenizer, file)
    return file.buffer.getvalue()


def unpack(pickled: Bytes) -> Tokenizer:
    tokenizer: Tokenizer = pickle.load(_File(pickled))
    return tokenizer
