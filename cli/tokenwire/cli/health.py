"""`tokenwire health`."""

from typing import Annotated, Any

import typer

from tokenwire.cli import connection, terminal
from tokenwire.cli.serve import DEFAULT_ADDRESS
from tokenwire.engine import TokenwireError


def health(
    server: Annotated[
        str,
        typer.Option(envvar=["TOKENWIRE_SERVER", "TOKENWIRE_LISTEN"], help="The server's address."),
    ] = DEFAULT_ADDRESS,
    tls_ca: connection.TlsCa = None,
    client_cert: connection.ClientCert = None,
    client_key: connection.ClientKey = None,
    tls_server_name: connection.TlsServerName = None,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait.")] = 5,
) -> None:
    """Exit with 0 if a server is SERVING, and with 1 if not."""
    import grpc
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    if bool(client_cert) != bool(client_key):
        raise TokenwireError("mutual TLS needs both --client-cert and --client-key")
    if tls_ca or client_cert or tls_server_name:
        pems = [
            terminal.read_bytes(path) if path else None
            for path in (tls_ca, client_key, client_cert)
        ]
        options = [("grpc.ssl_target_name_override", tls_server_name)] if tls_server_name else []
        channel = grpc.secure_channel(server, grpc.ssl_channel_credentials(*pems), options)
    else:
        channel = grpc.insecure_channel(server)
    with channel:
        try:
            stub: Any = health_pb2_grpc.HealthStub(channel)  # its type stubs lack the methods
            reply = stub.Check(health_pb2.HealthCheckRequest(), timeout=timeout)
        except grpc.RpcError as error:
            raise TokenwireError(f"{server}: {error.code().name}: {error.details()}") from None
    typer.echo(health_pb2.HealthCheckResponse.ServingStatus.Name(reply.status))
    if reply.status != reply.SERVING:
        raise typer.Exit(1)
