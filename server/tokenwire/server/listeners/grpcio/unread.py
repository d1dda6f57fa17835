"""Disconnecting a caller who never reads the last response of its call.

grpcio keeps that response for as long as the caller keeps the call open, and gives a server no way
to cancel a call. The response counts against `--max-queue-bytes` meanwhile, so a few such callers
could get every large response refused forever. Closing the connection frees the response. The HTTP
host does the same by itself.
"""

import asyncio
from typing import Any
from urllib.parse import unquote

import grpc

from tokenwire.server.settings import Settings
from tokenwire.server.system.addresses import host_and_port
from tokenwire.server.system.sockets import TcpConnection, cut_off


def cut_off_if_unread(context: grpc.aio.ServicerContext[Any, Any], settings: Settings) -> None:
    """Close the call's connection, unless the call is done within twice the idle timeout."""
    kind, _, peer = context.peer().partition(":")  # For example, "ipv6:%5B::1%5D:40000"
    if kind not in ("ipv4", "ipv6"):
        return
    connection = TcpConnection.between(host_and_port(unquote(peer)), host_and_port(settings.listen))
    loop = asyncio.get_running_loop()
    timer = loop.call_later(
        2 * settings.idle_timeout, loop.run_in_executor, None, cut_off, connection
    )
    context.add_done_callback(lambda _: timer.cancel())  # type: ignore[arg-type]
