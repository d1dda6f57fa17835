"""Parsing the addresses to listen on, and checking that they are free."""

import errno
import socket
from pathlib import Path

from tokenwire.server.errors import StartError


def host_and_port(address: str) -> tuple[str, int]:
    """Split an address, such as `[::1]:50051` into `("::1", 50051)`, or raise StartError."""
    host, _, port = address.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 2**16):
        raise StartError(f"cannot listen on {address}: write HOST:PORT, such as 0.0.0.0:50051")
    return host.strip("[]"), int(port)


def check_free(address: str) -> str:
    """Return the address with port 0 replaced by a free one, or raise StartError if it is taken.

    gRPC's own check is not enough. It takes over a Unix socket that is in use, lets two servers
    with `--processes` share a port, and otherwise fails with a page of text.
    """
    try:
        if address.startswith("unix:"):
            _check_path(Path(address.removeprefix("unix:").removeprefix("//")))
            return address
        host, port = host_and_port(address)
        family, *_, target = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(target)
            return f"{address.rpartition(':')[0]}:{probe.getsockname()[1]}"
    except OSError as error:
        raise StartError(f"cannot listen on {address}: {error.strerror or error}") from None
    except UnicodeError:
        raise StartError(f"cannot listen on {address}: that is not a host name") from None


def _check_path(path: Path) -> None:
    """Raise OSError unless a Unix socket can be created at the path."""
    with socket.socket(socket.AF_UNIX) as probe:
        if path.is_socket() and probe.connect_ex(str(path)) == errno.ECONNREFUSED:
            path.unlink()  # A server that was killed has left it behind.
    with socket.socket(socket.AF_UNIX) as probe:
        probe.bind(str(path))
        path.unlink()
