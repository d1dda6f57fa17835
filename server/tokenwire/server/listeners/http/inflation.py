"""Compressed requests, inflated a little at a time so that neither memory nor the loop is lost."""

import asyncio
import zlib

from tokenwire.server.errors import Code, HttpError
from tokenwire.server.listeners.http.exchange import Exchange

ENCODINGS = b"gzip,deflate"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
# The most that goes in at once, and the most that comes out.
_PIECE, _STRIDE = 2**15, 2**17


class Inflater:
    def __init__(self, encoding: bytes, exchange: Exchange) -> None:
        if encoding.lower() not in ENCODINGS.split(b","):
            message = f"a request may be compressed only with {ENCODINGS.decode()}"
            raise HttpError(Code.UNIMPLEMENTED, message, 415)
        self._stream, self._exchange = zlib.decompressobj(_GZIP_OR_ZLIB), exchange
        self._inflated = bytearray()

    async def feed(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE):
            piece = data[start : start + _PIECE]
            while self._inflate(piece) == _STRIDE:
                piece = self._stream.unconsumed_tail
                await asyncio.sleep(0)
            if start:
                await asyncio.sleep(0)

    def result(self) -> bytes:
        if not self._stream.eof:
            raise HttpError(Code.INVALID_ARGUMENT, "the compressed request is cut short")
        return bytes(self._inflated)

    def _inflate(self, piece: bytes) -> int:
        try:
            more = self._stream.decompress(piece, _STRIDE)
        except zlib.error:
            raise HttpError(Code.INVALID_ARGUMENT, "the compressed request is corrupt") from None
        if self._stream.unused_data:
            raise HttpError(Code.INVALID_ARGUMENT, "the compressed request has bytes after its end")
        self._inflated += more
        self._exchange.check_size(len(self._inflated))
        self._exchange.hold(len(self._inflated))
        return len(more)
