"""`tokenwire health`."""

from typing import Annotated, Any

import typer

from tokenwire.cli import connection
from tokenwire.cli.serve import configured_address
from tokenwire.engine import TokenwireError


def health(
    server: Annotated[
        str | None,
        typer.Option(
            envvar=["TOKENWIRE_SERVER", "TOKENWIRE_LISTEN"],
            help="The server's address.",
            show_default="where serve would listen",
        ),
    ] = None,
    tls_ca: connection.TlsCa = None,
    client_cert: connection.ClientCert = None,
    client_key: connection.ClientKey = None,
    tls_server_name: connection.TlsServerName = None,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait.")] = 5,
) -> None:
    """Exit with 0 if a server is SERVING, and with 1 if not."""
    import grpc
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    from tokenwire.client import TLS, ClientError
    from tokenwire.client.unstable import Endpoint

    if bool(client_cert) != bool(client_key):
        raise TokenwireError("mutual TLS needs both --client-cert and --client-key")
    server = server or configured_address()
    tls = TLS(tls_ca, client_cert, client_key, tls_server_name)
    try:
        endpoint = Endpoint(server, None if tls == TLS() else tls, token="")
        # A container's `https_proxy` is for reaching the Hub, and cannot reach the container.
        with endpoint.channel(grpc, anywhere=True, proxied=False) as channel:
            stub: Any = health_pb2_grpc.HealthStub(channel)  # its type stubs lack the methods
            reply = stub.Check(health_pb2.HealthCheckRequest(), timeout=timeout)
    except ClientError as error:
        raise TokenwireError(str(error)) from None
    except grpc.RpcError as error:
        raise TokenwireError(f"{server}: {error.code().name}: {error.details()}") from None
    typer.echo(health_pb2.HealthCheckResponse.ServingStatus.Name(reply.status))
    if reply.status != reply.SERVING:
        raise typer.Exit(1)
