"""Reading keys, certificates and the bearer token, and refusing bad ones by name."""

import os
import ssl
from pathlib import Path

from tokenwire.server.errors import StartError
from tokenwire.server.settings import Tls


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise StartError(f"cannot read {path}: {error.strerror}") from None


def read_tls(cert: Path | None, key: Path | None, client_ca: Path | None) -> Tls | None:
    if not (cert or key or client_ca):
        return None
    if not (cert and key):
        raise StartError("TLS needs both --tls-cert and --tls-key")
    tls = Tls(read_file(cert), read_file(key), read_file(client_ca) if client_ca else None)
    # gRPC would say only that it could not bind.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise StartError(f"{cert} and {key} are not a PEM certificate and its plain key") from None
    try:
        if client_ca:
            context.load_verify_locations(client_ca)
    except ssl.SSLError:
        raise StartError(f"{client_ca} holds no PEM certificate") from None
    return tls


def read_token(file: Path | None) -> str | None:
    """There is no flag for the token itself, because any user can read a command line."""
    if file:
        origin, token = str(file), read_file(file).decode("utf-8-sig", errors="replace")
    elif "TOKENWIRE_TOKEN" in os.environ:
        origin, token = "TOKENWIRE_TOKEN", os.environ["TOKENWIRE_TOKEN"]
    else:
        return None
    token = token.strip()
    # An empty one must not quietly turn the check off.
    if not (token and token.isascii() and token.isprintable()):
        raise StartError(f"{origin} must hold a token: one line of printable ASCII")
    return token
