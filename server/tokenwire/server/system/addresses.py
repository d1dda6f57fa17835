"""Addresses to listen on."""

import errno
import socket
from pathlib import Path

from tokenwire.server.errors import StartError


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 2**16):
        raise StartError(f"cannot listen on {address}: write HOST:PORT, such as 0.0.0.0:50051")
    return host.strip("[]"), int(port)


def check_free(address: str) -> str:
    """Fail if the address is taken. Returns it, with a free port in place of port 0.

    gRPC's own check will not do: it takes over a live Unix socket, shares a port between servers
    that both run several processes, and otherwise fails with a page of text.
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
    with socket.socket(socket.AF_UNIX) as probe:
        if path.is_socket() and probe.connect_ex(str(path)) == errno.ECONNREFUSED:
            path.unlink()  # left by a server that was killed
    with socket.socket(socket.AF_UNIX) as probe:
        probe.bind(str(path))
        path.unlink()
