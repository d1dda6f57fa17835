"""Running grpcio's server, from binding its port to closing it."""

import asyncio
import logging

import grpc

from tokenwire.server.errors import StartError
from tokenwire.server.listeners.grpcio.handlers import Handlers
from tokenwire.server.settings import Settings
from tokenwire.server.system.secrets import Tls

_NO_LIMIT = 2**31 - 1


class GrpcioListener:
    """The `Listener` for `--listen`."""

    def __init__(
        self, settings: Settings, tls: Tls | None, handlers: Handlers, max_connections: int
    ) -> None:
        self._options = _options(settings, max_connections)
        self._tls, self._handlers = tls, handlers
        self.address = settings.listen
        self._server: grpc.aio.Server

    async def open(self) -> None:
        """Bind the port and start to accept calls, or raise StartError."""
        logging.getLogger("grpc._cython.cygrpc").addFilter(_is_worth_logging)
        self._server = grpc.aio.server(handlers=[self._handlers], options=self._options)
        _bind(self._server, self.address, self._tls)
        await self._server.start()

    async def wait_ended(self) -> None:
        """Wait until grpcio's server has stopped."""
        # Cancelling this wait would cancel the future that `stop` waits for too.
        await asyncio.shield(self._server.wait_for_termination())

    async def close(self, grace: float) -> None:
        """Stop the server, and cancel the calls that are still open after `grace` seconds."""
        await self._server.stop(grace)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drop the error that gRPC logs when a caller leaves in mid-response, which is no fault."""
    return not (record.exc_info and isinstance(record.exc_info[1], grpc.aio.InternalError))


def _options(settings: Settings, max_connections: int) -> list[tuple[str, int]]:
    age = settings.max_connection_age
    return [
        # Beyond these limits, gRPC would drop calls as CANCELLED before any handler or metric saw
        # them.
        ("grpc.server.max_pending_requests", _NO_LIMIT),
        ("grpc.server.max_pending_requests_hard_limit", _NO_LIMIT),
        ("grpc.server_max_unrequested_time_in_server", _NO_LIMIT),
        # The age only makes a caller reconnect for its new calls. Open streams go on.
        ("grpc.max_connection_age_ms", round(min(age * 1000, _NO_LIMIT)) if age else _NO_LIMIT),
        ("grpc.max_allowed_incoming_connections", max_connections),
        ("grpc.so_reuseport", settings.processes > 1),
        ("grpc.max_receive_message_length", settings.max_request_bytes),
        # We do not serve channelz, and its counters add a cost to every message.
        ("grpc.enable_channelz", False),
        # By default a client that pings more often than every five minutes is thrown out.
        ("grpc.http2.min_ping_interval_without_data_ms", 1000),
        ("grpc.keepalive_permit_without_calls", True),
        # Our own pings find callers that have vanished, and so free their sequences.
        ("grpc.keepalive_time_ms", 60_000),
    ]


def _bind(server: grpc.aio.Server, address: str, tls: Tls | None) -> None:
    try:
        if tls:
            credentials = grpc.ssl_server_credentials(
                [(tls.key, tls.cert)], tls.client_ca, require_client_auth=bool(tls.client_ca)
            )
            server.add_secure_port(address, credentials)
        else:
            server.add_insecure_port(address)
    except RuntimeError:
        raise StartError(f"cannot listen on {address}") from None
