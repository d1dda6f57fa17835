"""Finding this process's TCP connections among its descriptors, to check or close them.

Neither gRPC nor the HTTP host exposes a connection's socket, but both give its addresses. The
functions here examine every open descriptor, so call them in a thread. They need Linux.
"""

import contextlib
import os
import select
import socket
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

_TCP = socket.AF_INET, socket.AF_INET6


class TcpConnection(NamedTuple):
    """The addresses that tell one accepted TCP connection from all the others."""

    peer_host: str
    peer_port: int
    own_port: int

    @classmethod
    def between(cls, peer: Sequence[Any], own: Sequence[Any]) -> "TcpConnection":
        """Make one from two socket addresses. The host `::ffff:10.0.0.1` becomes `10.0.0.1`."""
        return cls(peer[0].removeprefix("::ffff:"), peer[1], own[1])


def hung_up_among(connections: set[TcpConnection]) -> set[TcpConnection]:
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


def cut_off(connection: TcpConnection) -> None:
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
    except OSError:  # This is not Linux, or no descriptor is free for the listing.
        return set()


def _identified(descriptors: Iterable[int]) -> Iterator[tuple[TcpConnection, int]]:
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


def _connection_of(tcp: socket.socket) -> TcpConnection:
    return TcpConnection.between(tcp.getpeername(), tcp.getsockname())
