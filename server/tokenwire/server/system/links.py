"""Sending messages between two processes over a socket pair.

A message is a pickled value, followed by raw bytes. The bytes are never copied into the pickle, so
they suit large requests and responses. A `Link` is an end that runs on an event loop, and a
`Channel` is an end that blocks. Either kind can talk to either kind.
"""

import asyncio
import pickle
import socket
import struct
from typing import Any, cast

_SIZES = struct.Struct("QQ")
# The larger the buffer is, the less often a large message wakes the loop. The system may cap it.
_SOCKET_BUFFER = 4 * 2**20


class LinkClosedError(Exception):
    """The process at the other end is gone."""


def socket_pair() -> tuple[socket.socket, socket.socket]:
    """Return two connected sockets with large buffers."""
    ends = socket.socketpair()
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
    return ends


def _head(value: object, data: bytes | memoryview) -> bytes:
    """Return all that precedes a message's raw bytes: the two sizes, and the pickled value."""
    pickled = pickle.dumps(value)
    return _SIZES.pack(len(pickled), len(data)) + pickled


class Channel:
    """A blocking end of a socket pair. Its methods raise LinkClosedError if the peer is gone."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end

    def send(self, value: object, data: bytes | memoryview = b"") -> None:
        """Send a value, and any raw bytes with it."""
        head = _head(value, data)
        try:
            sent = self.socket.sendmsg([head, data])
            for rest in head[sent:], memoryview(data)[max(sent - len(head), 0) :]:
                if rest:
                    self.socket.sendall(rest)
        except OSError:
            raise LinkClosedError from None

    def receive(self) -> tuple[Any, memoryview]:
        """Wait for the next message, and return its value and its raw bytes."""
        value_size, data_size = _SIZES.unpack(self._read(_SIZES.size))
        body = self._read(value_size + data_size)
        return pickle.loads(body[:value_size]), body[value_size:]

    def send_socket(self, end: socket.socket) -> None:
        """Pass a socket to the other process, which must call `receive_socket` next."""
        try:
            socket.send_fds(self.socket, [b"."], [end.fileno()])
        except OSError:
            raise LinkClosedError from None

    def receive_socket(self) -> socket.socket:
        """Return the socket that the other process passed with `send_socket`."""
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
    """An end of a socket pair that runs on the event loop and never blocks it."""

    def __init__(self) -> None:
        self._transport: asyncio.Transport
        self._inbox: asyncio.Queue[tuple[memoryview, memoryview] | None] = asyncio.Queue()
        self._sizes = bytearray(_SIZES.size)
        self._body: memoryview | None = None
        self._unfilled = memoryview(self._sizes)

    @classmethod
    async def over(cls, end: socket.socket) -> "Link":
        """Return a link that takes over a connected socket."""
        _, link = await asyncio.get_running_loop().create_unix_connection(cls, sock=end)
        return link

    def send(self, value: object, data: bytes | memoryview = b"") -> None:
        """Queue a message. If the link is closed, the message is lost and `receive` raises."""
        if not self._transport.is_closing():
            self._transport.writelines([_head(value, data), data])

    async def receive(self) -> tuple[Any, memoryview]:
        """Return the next message's value and raw bytes, or raise LinkClosedError."""
        message = await self._inbox.get()
        if message is None:
            self._inbox.put_nowait(None)
            raise LinkClosedError
        return pickle.loads(message[0]), message[1]

    def close(self) -> None:
        """Close the link at once, and drop whatever has not been sent."""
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
