"""`tokenwire health` checks whether a server is ready for calls."""

import os
from typing import Annotated

import typer

from tokenwire.cli import connection
from tokenwire.cli.serve import configured_address
from tokenwire.engine import TokenwireError


def health(
    server: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            envvar=["TOKENWIRE_SERVER", "TOKENWIRE_LISTEN"],
            show_default="where serve would listen",
            help="Check the server at HOST:PORT or unix:PATH.",
        ),
    ] = None,
    tls_ca: connection.TlsCa = None,
    client_cert: connection.ClientCert = None,
    client_key: connection.ClientKey = None,
    tls_server_name: connection.TlsServerName = None,
    timeout: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="Wait this long for an answer.")
    ] = 5,
) -> None:
    """Check whether a server is ready for calls.

    The exit status is 0 if the server says SERVING, and 1 if it says NOT_SERVING or does not
    answer. The check needs no token, and never goes through a proxy.
    """
    from tokenwire.client import TLS, Client, ClientError

    if bool(client_cert) != bool(client_key):
        raise TokenwireError("mutual TLS needs both --client-cert and --client-key")
    server = server or configured_address()
    tls = TLS(tls_ca, client_cert, client_key, tls_server_name)
    # A container's proxy is there for reaching the Hub, and cannot reach the container itself.
    for variable in "grpc_proxy", "https_proxy", "http_proxy":
        os.environ.pop(variable, None)
    try:
        client = Client(server, tls=None if tls == TLS() else tls, token="")
    except ClientError as error:
        raise TokenwireError(str(error)) from None
    try:
        with client:
            is_serving = client.is_serving(timeout=timeout)
    except ClientError as error:
        raise TokenwireError(f"{server}: {error.code.name}: {error}") from None
    typer.echo("SERVING" if is_serving else "NOT_SERVING")
    if not is_serving:
        raise typer.Exit(1)
