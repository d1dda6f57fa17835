"""Noticing that an HTTP/1.1 caller has hung up while its call is still running.

HTTP/2 has a frame for that, and the host cancels the call. On HTTP/1.1 the caller just closes its
socket, which the host does not look at again until it writes the response. But the socket is one
of this process's own descriptors, so we can look. That needs Linux and a TCP port.
"""

import asyncio
import contextlib
import os
import select
import socket
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from tokenwire.server.core.gate import Wait
from tokenwire.server.errors import Code
from tokenwire.server.listeners.http.exchange import Event

# The seconds between two looks at the sockets.
POLLING_INTERVAL = 0.2
# The loop gets a turn after this many descriptors have been asked for their addresses.
_STRIDE = 256
_UNWATCHED = contextlib.nullcontext()

# What tells a TCP connection from all others here: the caller's host and port, and our port.
_Connection = tuple[str, int, int]


class _WatchedCall(Wait):
    __slots__ = ("scope",)

    scope: Event


class Hangups:
    """The HTTP/1.1 calls that are waiting for their responses."""

    def __init__(self) -> None:
        self._calls: set[Any] = set()

    def watching(self, scope: Event) -> AbstractContextManager[object]:
        """A block that is cancelled, and raises CANCELLED, if the request's caller hangs up."""
        if sys.platform != "linux" or scope["http_version"] == "2" or not scope.get("client"):
            return _UNWATCHED
        call = _WatchedCall(self._calls, 0.0, drains=False)
        call.scope = scope
        return call

    async def cancel_abandoned(self) -> None:
        """Cancel each call whose connection is no longer among the open ones."""
        # Taken first: a call that starts later may have a socket that the listing misses.
        if not (calls := set(self._calls)):
            return
        try:
            descriptors = [int(name) for name in os.listdir("/proc/self/fd")]  # noqa: PTH208
        except OSError:  # no descriptor is free for the listing, so try again next time
            return
        if not (hung_up := _hung_up(descriptors)):
            return
        # A socket that was reset no longer tells its peer, so the open ones are listed instead.
        connections = await _connections([each for each in descriptors if each not in hung_up])
        for call in calls & self._calls:
            if _connection(call.scope["client"], call.scope["server"]) not in connections:
                call.interrupt("the caller has hung up", Code.CANCELLED)


def _hung_up(descriptors: list[int]) -> set[int]:
    """The sockets among these whose other ends have closed."""
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLRDHUP)
    return {descriptor for descriptor, events in poller.poll(0) if events & select.POLLRDHUP}


async def _connections(descriptors: list[int]) -> set[_Connection]:
    """The TCP connections among these descriptors."""
    found = set()
    for count, descriptor in enumerate(descriptors, 1):
        # Many are not connected sockets, and other threads may close any of them at any time.
        with contextlib.suppress(OSError):
            borrowed = socket.socket(fileno=descriptor)
            try:
                if borrowed.family in (socket.AF_INET, socket.AF_INET6):
                    found.add(_connection(borrowed.getpeername(), borrowed.getsockname()))
            finally:
                borrowed.detach()
        if not count % _STRIDE:
            await asyncio.sleep(0)
    return found


def _connection(theirs: Sequence[Any], ours: Sequence[Any]) -> _Connection:
    return theirs[0], theirs[1], ours[1]
