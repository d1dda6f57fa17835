"""Turns a client's address, TLS files and token into gRPC channels and call metadata."""

import json
import os
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import grpc

from ._errors import InvalidArgumentError

_BALANCED: dict[str, object] = {"loadBalancingConfig": [{"round_robin": {}}]}
_WATCHING_HEALTH = {"healthCheckConfig": {"serviceName": ""}}
_OPTIONS = (
    # The server limits its responses, with a flag that its operator can raise.
    ("grpc.max_receive_message_length", -1),
    # Each client gets its own connection, since a server with several processes spreads connections
    # over them, and not calls.
    ("grpc.use_local_subchannel_pool", 1),
    # gRPC's defaults would take up to two minutes to notice that a replica is back or has moved.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # A machine that vanishes closes no socket. Only an unanswered ping frees the calls sent to it.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)


@dataclass(frozen=True, slots=True)
class TLS:
    """The PEM files with which a client uses TLS. `TLS()` trusts the usual public authorities.

    - `ca` is the certificate authority to trust instead of the public ones.
    - `cert` and `key` identify the client in mutual TLS.
    - `server_name` is the name to expect in the server's certificate, if that differs from the host
      in the address.
    """

    ca: str | Path | None = None
    cert: str | Path | None = None
    key: str | Path | None = None
    server_name: str | None = None


class Endpoint:
    """A client's checked address and credentials, from which its channels are made."""

    def __init__(
        self, address: str | Sequence[str], tls: TLS | None, token: str | Path | None
    ) -> None:
        addresses = address.split(",") if isinstance(address, str) else list(address)
        self._target = _target([each.strip() for each in addresses])
        self._options: list[tuple[str, int | str]] = list(_OPTIONS)
        self._credentials = None if tls is None else _credentials(tls)
        self.metadata = _authorization(token)
        if tls and tls.server_name:
            self._options.append(("grpc.default_authority", tls.server_name))
        elif len(addresses) > 1:
            # gRPC would send the whole list as the authority, which a strict HTTP/2 server refuses.
            first = "localhost" if self._target.startswith("unix:") else addresses[0].strip()
            self._options.append(("grpc.default_authority", first))

    def channel(self, library: ModuleType, *, ignores_health: bool) -> Any:
        """Return a new channel of `library`, which is `grpc` or `grpc.aio`.

        Unless `ignores_health` is set, the channel avoids replicas that say NOT_SERVING.
        """
        config = json.dumps(_BALANCED if ignores_health else _BALANCED | _WATCHING_HEALTH)
        options = [*self._options, ("grpc.service_config", config)]
        if self._credentials:
            return library.secure_channel(self._target, self._credentials, options)
        return library.insecure_channel(self._target, options)


def _target(addresses: list[str]) -> str:
    """Return gRPC's target for the addresses.

    `["10.0.0.1:80", "10.0.0.2:80"]` gives `ipv4:10.0.0.1:80,10.0.0.2:80`. gRPC resolves a single
    name itself, but a list may hold only IP addresses of one family, so we resolve those names
    here.
    """
    if not addresses or not all(addresses):
        raise InvalidArgumentError("an address is empty: give HOST:PORT or unix:PATH")
    if addresses[0].startswith(("http://", "https://")):
        raise InvalidArgumentError("an address is HOST:PORT or unix:PATH, not a URL")
    if len(addresses) == 1:
        return addresses[0]
    if all(address.startswith("unix:") for address in addresses):
        return "unix:" + ",".join(str(Path(each[5:]).resolve()) for each in addresses)
    found = [pair for address in addresses for pair in _resolve(address)]
    if not any(":" in host for host, _ in found):
        return "ipv4:" + ",".join(f"{host}:{port}" for host, port in found)
    return "ipv6:" + ",".join(
        f"[{host if ':' in host else f'::ffff:{host}'}]:{port}" for host, port in found
    )


def _resolve(address: str) -> list[tuple[str, str]]:
    """Return each IP address that HOST:PORT resolves to, with the port."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit():
        raise InvalidArgumentError(f"{address!r}: list either HOST:PORT or unix:PATH addresses")
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InvalidArgumentError(f"cannot resolve {address!r}: {error}") from None
    return [(str(entry[4][0]), port) for entry in found]


def _credentials(tls: TLS) -> grpc.ChannelCredentials:
    # gRPC aborts the whole process when it is given one without the other.
    if (tls.cert is None) != (tls.key is None):
        raise InvalidArgumentError("mutual TLS needs both cert and key")
    ca, key, cert = (None if path is None else _read(path) for path in (tls.ca, tls.key, tls.cert))
    # The files are checked here, since gRPC would say only that it cannot connect.
    try:
        for path in filter(None, [tls.ca, tls.cert]):
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError:
        raise InvalidArgumentError(f"{path} holds no PEM certificate") from None
    try:
        if tls.cert:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(tls.cert, tls.key, password="")
    except ssl.SSLError:
        raise InvalidArgumentError(f"{tls.key} is not the plain PEM key of {tls.cert}") from None
    return grpc.ssl_channel_credentials(ca, key, cert)


def _authorization(token: str | Path | None) -> tuple[tuple[str, str], ...]:
    """Return the call metadata for a token, a token's file or else `TOKENWIRE_TOKEN`."""
    if token is None:
        token = os.environ.get("TOKENWIRE_TOKEN", "")
    elif isinstance(token, Path):
        token = _read(token).decode("utf-8-sig", "replace")
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise InvalidArgumentError("the token must be one line of printable ASCII")
    return (("authorization", f"Bearer {token}"),) if token else ()


def _read(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {path}: {error.strerror}") from None
