"""Child processes that cannot outlive their parent, and the link between the two.

A child is a fresh interpreter, because forking is unsafe once gRPC runs.
"""

import asyncio
import ctypes
import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Coroutine
from typing import Any, cast

import uvloop

from tokenwire.server.system.malloc import CHILD_ENVIRONMENT

_SIZES = struct.Struct("QQ")
_PR_SET_PDEATHSIG = 1
# The kernel caps this. The larger it is, the fewer times a large message wakes the loop.
_SOCKET_BUFFER = 4 * 2**20


class LinkClosedError(Exception):
    """The process at the other end is gone."""


class Link(asyncio.BufferedProtocol):
    """Messages over a socket: each a pickled value, then bytes that are not copied on the way."""

    def __init__(self) -> None:
        self._transport: asyncio.Transport
        self._inbox: asyncio.Queue[tuple[memoryview, memoryview] | None] = asyncio.Queue()
        self._sizes = bytearray(_SIZES.size)
        self._body: memoryview | None = None
        self._unfilled = memoryview(self._sizes)

    @classmethod
    async def over(cls, end: socket.socket) -> "Link":
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
        _, link = await asyncio.get_running_loop().create_unix_connection(cls, sock=end)
        return link

    def send(self, value: object, data: bytes | memoryview = b"") -> None:
        """A message to a closed link is lost, and `receive` tells of it."""
        pickled = pickle.dumps(value)
        if not self._transport.is_closing():
            self._transport.writelines([_SIZES.pack(len(pickled), len(data)) + pickled, data])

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


class Child:
    """The parent's hold on a process that runs `module`. Leaving the `async with` kills it."""

    def __init__(self, module: str) -> None:
        self._module = module

    async def __aenter__(self) -> "Child":
        ours, theirs = socket.socketpair()
        with theirs:
            self.link = await Link.over(ours)
            try:
                self.process = self._spawn(theirs)
            except OSError:
                self.link.close()
                raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self.process.kill()
        self.link.close()
        await asyncio.to_thread(self.process.wait)

    def _spawn(self, end: socket.socket) -> "subprocess.Popen[bytes]":
        # In a session of its own, the child is spared the terminal's Ctrl-C: it stops when told.
        command = [sys.executable, "-P", "-m", self._module, str(os.getpid())]
        env = {**CHILD_ENVIRONMENT, **os.environ}
        return subprocess.Popen(command, stdin=end.fileno(), env=env, start_new_session=True)


def run_as_child(main: Callable[[Link], Coroutine[Any, Any, None]]) -> None:
    """The other side of `Child`."""
    # A service manager signals every process in a group, and a child must last through the drain.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform == "linux":
        # A closed link would go unnoticed by a child that is busy.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != int(sys.argv[1]):
        return

    async def run() -> None:
        await main(await Link.over(socket.socket(fileno=os.dup(0))))

    try:
        uvloop.run(run())
    except LinkClosedError:
        return
