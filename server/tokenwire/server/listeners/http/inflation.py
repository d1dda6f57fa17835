"""Decompressing requests a piece at a time, so that they neither block the loop nor fill memory."""

import asyncio
import zlib

from tokenwire.server.errors import Code, HttpError
from tokenwire.server.listeners.http.exchange import HttpExchange

ENCODINGS = b"gzip,deflate"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
# The most bytes that go into the decompressor at once, and the most that come out.
_MOST_INPUT, _MOST_OUTPUT = 2**15, 2**17


class Inflater:
    """The decompressor of one gzip or deflate message, which checks its size as it grows."""

    def __init__(self, encoding: bytes, exchange: HttpExchange) -> None:
        if encoding.lower() not in ENCODINGS.split(b","):
            message = f"a request may be compressed only with {ENCODINGS.decode()}"
            raise HttpError(Code.UNIMPLEMENTED, message, 415)
        self._stream, self._exchange = zlib.decompressobj(_GZIP_OR_ZLIB), exchange
        self._inflated = bytearray()

    async def feed(self, data: bytes) -> None:
        """Decompress more of the message, letting other calls run between pieces."""
        for start in range(0, len(data), _MOST_INPUT):
            piece = data[start : start + _MOST_INPUT]
            while self._inflate(piece) == _MOST_OUTPUT:
                piece = self._stream.unconsumed_tail
                await asyncio.sleep(0)
            if start:
                await asyncio.sleep(0)

    def result(self) -> bytes:
        """Return the whole decompressed message, or refuse it if its end is missing."""
        if not self._stream.eof:
            raise HttpError(Code.INVALID_ARGUMENT, "the compressed request is cut short")
        return bytes(self._inflated)

    def _inflate(self, piece: bytes) -> int:
        """Decompress some of a piece, and return how many bytes came out."""
        try:
            more = self._stream.decompress(piece, _MOST_OUTPUT)
        except zlib.error:
            raise HttpError(Code.INVALID_ARGUMENT, "the compressed request is corrupt") from None
        if self._stream.unused_data:
            raise HttpError(Code.INVALID_ARGUMENT, "the compressed request has bytes after its end")
        self._inflated += more
        self._exchange.check_size(len(self._inflated))
        self._exchange.hold(len(self._inflated))
        return len(more)
