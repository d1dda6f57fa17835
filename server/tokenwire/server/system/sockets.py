"""Finding this process's TCP connections among its descriptors, and looking at them.

Neither gRPC nor the HTTP host hands out a connection's socket, but both name its addresses. Each
function here takes time for every open descriptor, so call it in a thread. They need Linux.
"""

import contextlib
import os
import select
import socket
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

_TCP = socket.AF_INET, socket.AF_INET6


class Connection(NamedTuple):
    """What tells one accepted TCP connection from all the others."""

    peer_host: str
    peer_port: int
    own_port: int

    @classmethod
    def between(cls, peer: Sequence[Any], own: Sequence[Any]) -> "Connection":
        """Make one from two socket addresses. "::ffff:10.0.0.1" becomes "10.0.0.1"."""
        return cls(peer[0].removeprefix("::ffff:"), peer[1], own[1])


def hung_up_among(connections: set[Connection]) -> set[Connection]:
    """Return those of the connections whose other ends have closed."""
    descriptors, poller = _descriptors(), select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLRDHUP)
    closed = {descriptor for descriptor, events in poller.poll(0) if events & select.POLLRDHUP}
    named = {connection for connection, _ in _identified(closed)}
    if len(named) == len(closed):
        return connections & named
    # A socket that was reset no longer names its peer, so the open ones are listed instead.
    return connections - {connection for connection, _ in _identified(descriptors - closed)}


def cut_off(connection: Connection) -> None:
    """Shut a connection down, so that its owner sees it end and closes it."""
    for each, descriptor in _identified(_descriptors()):
        if each == connection:
            # The owner may have closed the descriptor since, so only a checked copy is safe to use.
            with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as copy:
                if copy.family in _TCP and _connection_of(copy) == connection:
                    copy.shutdown(socket.SHUT_RDWR)


def _descriptors() -> set[int]:
    try:
        return {int(name) for name in os.listdir("/proc/self/fd")}  # noqa: PTH208
    except OSError:  # this is not Linux, or no descriptor is free for the listing
        return set()


def _identified(descriptors: Iterable[int]) -> Iterator[tuple[Connection, int]]:
    """Yield each TCP connection among the descriptors, with its descriptor."""
    for descriptor in descriptors:
        # Many are not connected sockets, and other threads may close any of them at any time.
        with contextlib.suppress(OSError):
            borrowed = socket.socket(fileno=descriptor)
            try:
                if borrowed.family in _TCP:
                    yield _connection_of(borrowed), descriptor
            finally:
                borrowed.detach()


def _connection_of(tcp: socket.socket) -> Connection:
    return Connection.between(tcp.getpeername(), tcp.getsockname())
