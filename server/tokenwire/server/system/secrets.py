"""Reading keys, certificates and the bearer token, and refusing bad ones by name."""

import codecs
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from tokenwire.server.errors import StartError
from tokenwire.server.settings import Settings


@dataclass(frozen=True)
class Tls:
    """The contents of the PEM files."""

    cert: bytes
    key: bytes = field(repr=False)
    client_ca: bytes | None


@dataclass(frozen=True)
class Secrets:
    tls: Tls | None = None
    token: str | None = field(default=None, repr=False)


def read_secrets(settings: Settings) -> Secrets:
    tls = _read_tls(settings.tls_cert, settings.tls_key, settings.tls_client_ca)
    return Secrets(tls, _read_token(settings.token_file))


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise StartError(f"cannot read {path}: {error.strerror}") from None


def _read_tls(cert: Path | None, key: Path | None, client_ca: Path | None) -> Tls | None:
    if not (cert or key or client_ca):
        return None
    if not (cert and key):
        raise StartError("TLS needs both --tls-cert and --tls-key")
    tls = Tls(_read_file(cert), _read_file(key), _read_file(client_ca) if client_ca else None)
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


def _read_token(file: Path | None) -> str | None:
    """There is no flag for the token itself, because any user can read a command line."""
    if file:
        return read_token_file(file)
    token = os.environ.get("TOKENWIRE_TOKEN")
    return None if token is None else _checked_token(token, "TOKENWIRE_TOKEN")


def read_token_file(file: Path) -> str:
    return _checked_token(_read_file(file).decode(errors="replace"), str(file))


def _checked_token(token: str, origin: str) -> str:
    token = token.strip()
    # An empty one must not quietly turn the check off.
    if not (token and token.isascii() and token.isprintable()):
        raise StartError(f"{origin} must hold a token: one line of printable ASCII")
    return token
