"""Noticing that an HTTP/1.1 caller has hung up while its call is still running.

HTTP/2 has a frame for that, and the host cancels the call. On HTTP/1.1 the caller just closes its
socket, which the host does not look at again until it writes the response. But the socket is one
of this process's own descriptors, so we can look. That needs Linux and a TCP port.
"""

import asyncio
import contextlib
import sys
from contextlib import AbstractContextManager
from typing import Any

from tokenwire.server.core.gate import CallerWait
from tokenwire.server.errors import Code
from tokenwire.server.listeners.http.exchange import HttpExchange
from tokenwire.server.system.sockets import TcpConnection, hung_up_among

# The seconds between two checks of the sockets.
POLLING_INTERVAL = 0.2
_UNWATCHED = contextlib.nullcontext()


class _WatchedCall(CallerWait):
    """A call in progress, with the exchange whose connection is watched."""

    __slots__ = ("exchange",)

    exchange: HttpExchange


class Hangups:
    """The HTTP/1.1 calls that are waiting for their responses."""

    def __init__(self) -> None:
        self._calls: set[Any] = set()

    def watching(self, exchange: HttpExchange) -> AbstractContextManager[object]:
        """Return a block that is interrupted with CANCELLED if the request's caller hangs up."""
        scope = exchange.scope
        if sys.platform != "linux" or scope["http_version"] == "2" or not scope.get("client"):
            return _UNWATCHED
        call = _WatchedCall(self._calls, 0.0, drains=False)
        call.exchange = exchange
        return call

    async def cancel_abandoned(self) -> None:
        """Cancel each call whose caller has closed its connection."""
        # The calls are listed before the search, which could miss the socket of a call that starts
        # later.
        calls = {}
        for call in self._calls:
            # The host itself notices when a caller to whom it is writing has gone.
            if not (exchange := call.exchange).has_written:
                calls[call] = TcpConnection.between(
                    exchange.scope["client"], exchange.scope["server"]
                )
            exchange.has_written = False
        if not calls:
            return
        hung_up = await asyncio.to_thread(hung_up_among, set(calls.values()))
        for call, connection in calls.items():
            if connection in hung_up and call in self._calls:
                call.interrupt("the caller has hung up", Code.CANCELLED)
