"""Messages between two processes: each a pickled value, then bytes that are not copied on the way.

A `Link` is an end on an event loop, and a `Channel` one that blocks. Either can face either.
"""

import asyncio
import pickle
import socket
import struct
from typing import Any, cast

_SIZES = struct.Struct("QQ")
# The kernel caps this. The larger it is, the fewer times a large message wakes the loop.
_SOCKET_BUFFER = 4 * 2**20


class LinkClosedError(Exception):
    """The process at the other end is gone."""


def socket_pair() -> tuple[socket.socket, socket.socket]:
    ends = socket.socketpair()
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
    return ends


def _head(value: object, data: bytes | memoryview) -> bytes:
    pickled = pickle.dumps(value)
    return _SIZES.pack(len(pickled), len(data)) + pickled


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self.socket = end

    def send(self, value: object, data: bytes | memoryview = b"") -> None:
        head = _head(value, data)
        try:
            sent = self.socket.sendmsg([head, data])
            for rest in head[sent:], memoryview(data)[max(sent - len(head), 0) :]:
                if rest:
                    self.socket.sendall(rest)
        except OSError:
            raise LinkClosedError from None

    def receive(self) -> tuple[Any, memoryview]:
        value_size, data_size = _SIZES.unpack(self._read(_SIZES.size))
        body = self._read(value_size + data_size)
        return pickle.loads(body[:value_size]), body[value_size:]

    def send_socket(self, end: socket.socket) -> None:
        try:
            socket.send_fds(self.socket, [b"."], [end.fileno()])
        except OSError:
            raise LinkClosedError from None

    def receive_socket(self) -> socket.socket:
        _, descriptors, *_ = socket.recv_fds(self.socket, 1, 1)
        if not descriptors:
            raise LinkClosedError
        return socket.socket(fileno=descriptors[0])

    def _read(self, size: int) -> memoryview:
        unfilled = whole = memoryview(bytearray(size))
        try:
            while unfilled and (count := self.socket.recv_into(unfilled, 0, socket.MSG_WAITALL)):
                unfilled = unfilled[count:]
        except OSError:
            raise LinkClosedError from None
        if unfilled:
            raise LinkClosedError
        return whole


class Link(asyncio.BufferedProtocol):
    def __init__(self) -> None:
        self._transport: asyncio.Transport
        self._inbox: asyncio.Queue[tuple[memoryview, memoryview] | None] = asyncio.Queue()
        self._sizes = bytearray(_SIZES.size)
        self._body: memoryview | None = None
        self._unfilled = memoryview(self._sizes)

    @classmethod
    async def over(cls, end: socket.socket) -> "Link":
        _, link = await asyncio.get_running_loop().create_unix_connection(cls, sock=end)
        return link

    def send(self, value: object, data: bytes | memoryview = b"") -> None:
        """A message to a closed link is lost, and `receive` tells of it."""
        if not self._transport.is_closing():
            self._transport.writelines([_head(value, data), data])

    async def receive(self) -> tuple[Any, memoryview]:
        message = await self._inbox.get()
        if message is None:
            self._inbox.put_nowait(None)
            raise LinkClosedError
        return pickle.loads(message[0]), message[1]

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._inbox.put_nowait(None)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._unfilled

    def buffer_updated(self, nbytes: int) -> None:
        self._unfilled = self._unfilled[nbytes:]
        if self._unfilled:
            return
        value_size, data_size = _SIZES.unpack(self._sizes)
        if self._body is None:
            self._unfilled = self._body = memoryview(bytearray(value_size + data_size))
        else:
            self._inbox.put_nowait((self._body[:value_size], self._body[value_size:]))
            self._body, self._unfilled = None, memoryview(self._sizes)
