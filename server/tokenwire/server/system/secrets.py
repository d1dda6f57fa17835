"""Reading keys, certificates and bearer tokens. An error names the file that is wrong."""

import codecs
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from tokenwire.server.errors import StartError
from tokenwire.server.settings import Settings


@dataclass(frozen=True)
class Tls:
    """The contents of the PEM files for TLS."""

    cert: bytes
    key: bytes = field(repr=False)
    client_ca: bytes | None


@dataclass(frozen=True)
class Secrets:
    """The server's TLS files and bearer token, which are read once, at the start."""

    tls: Tls | None = None
    token: str | None = field(default=None, repr=False)


def read_secrets(settings: Settings) -> Secrets:
    """Read and check the secrets that the settings name, or raise StartError."""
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
    # The files are checked here, because gRPC would say only that it could not bind the port.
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
    """Return the server's token, from the file or else from TOKENWIRE_TOKEN.

    There is no flag for the token itself, because any user can read a command line.
    """
    if file:
        return read_token_file(file)
    token = os.environ.get("TOKENWIRE_TOKEN")
    return None if token is None else _checked_token(token, "TOKENWIRE_TOKEN")


def read_token_file(file: Path) -> str:
    """Return the bearer token in a file, without the whitespace around it."""
    return _checked_token(_read_file(file).decode(errors="replace"), str(file))


def _checked_token(token: str, origin: str) -> str:
    token = token.strip()
    # An empty token must not silently turn authentication off.
    if not (token and token.isascii() and token.isprintable()):
        raise StartError(f"{origin} must hold a token: one line of printable ASCII")
    return token
