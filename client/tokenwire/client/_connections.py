"""Chooses which of a client's connections each call uses. Most clients only ever need one.

The server's HTTP port closes a connection, with all the calls on it, at the 201st cancellation in
ten seconds. Other HTTP/2 servers and proxies have such a guard too. A client cannot delay its
cancellations, since gRPC sends one whenever a deadline passes. So the client keeps this rule
instead: a connection has at most 180 calls that are open or were recently cancelled.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from types import ModuleType
from typing import Any

from google.protobuf.wrappers_pb2 import Int32Value
from grpc import RpcError, StatusCode

from tokenwire.v1.tokenizer_pb2_grpc import TokenizerServiceStub

from ._channel import Endpoint
from ._errors import FailedPreconditionError

_MAX_CANCELLATIONS = 180
# A connection's cancellations are forgotten after this long without a new one. It is longer than
# the server's ten seconds, to allow for a server that lags.
_FORGET_AFTER_SECONDS = 30.0
# Each connection takes a socket for every replica. Past this many connections, calls share them
# even if that breaks the rule.
_MAX_CONNECTIONS = 16
_CANCELLING = StatusCode.CANCELLED, StatusCode.DEADLINE_EXCEEDED


def _stub_for(channel: Any) -> object:
    """Return the tokenizer service's stub, with the `Check` of gRPC's health service added."""
    stub: Any = TokenizerServiceStub(channel)
    # The health response is one enum in field 1, so it parses as an Int32Value. That spares the
    # clients a dependency on grpcio-health-checking.
    stub.Check = channel.unary_unary(
        "/grpc.health.v1.Health/Check", response_deserializer=Int32Value.FromString
    )
    return stub


@dataclass(eq=False, slots=True)
class _Connection:
    """A gRPC channel, with counts of its open calls and its recent cancellations."""

    channel: Any
    stub: object
    ignores_health: bool
    open: int = 0
    cancelled: int = 0
    last_cancelled: float = 0.0

    def load(self) -> int:
        """Return how many recent cancellations there will be if every open call is cancelled."""
        if self.cancelled and monotonic() > self.last_cancelled + _FORGET_AFTER_SECONDS:
            self.cancelled = 0
        return self.open + self.cancelled


class Connections:
    """The channels of `grpc` or `grpc.aio` that one client has. Threads may share this object.

    A channel is made by its first call, because an aio channel belongs to the loop on which it was
    made. That lets a client be built at import time, before its loop exists.
    """

    def __init__(
        self, endpoint: Endpoint, library: ModuleType, close_channel: Callable[[Any], object]
    ) -> None:
        self.metadata = endpoint.metadata
        self._endpoint, self._library, self._close_channel = endpoint, library, close_channel
        # There is a pool for each value of `ignores_health`, and none once the client is closed.
        self._pools: dict[bool, list[_Connection]] = {False: [], True: []}
        # The lock is reentrant, since garbage collection may end an abandoned generator's call at
        # any point.
        self._lock = threading.RLock()

    def lease(self, ignores_health: bool) -> "ConnectionLease":
        """Reserve room for one call on a connection.

        Unless `ignores_health` is set, the connection avoids replicas that say NOT_SERVING.
        """
        with self._lock:
            connection = self._choose(ignores_health)
            connection.open += 1
        return ConnectionLease(self, connection)

    def release(self, connection: _Connection, code: StatusCode) -> None:
        """Count the end of a call.

        Once a connection is idle and has used half of its cancellations, it is closed, so that
        later calls get a fresh one.
        """
        with self._lock:
            connection.open -= 1
            if code in _CANCELLING:
                connection.cancelled += 1
                connection.last_cancelled = monotonic()
            if connection.open or connection.cancelled < _MAX_CANCELLATIONS // 2:
                return
            if not self._pools:  # The connection was closed with the client.
                return
            self._pools[connection.ignores_health].remove(connection)
        self._close_channel(connection.channel)

    def check_open(self) -> None:
        """Raise `FailedPreconditionError` if the client has been closed."""
        if not self._pools:
            raise FailedPreconditionError("the client is closed") from None

    def close(self) -> None:
        """Close every channel, and refuse all later calls."""
        with self._lock:
            pools, self._pools = self._pools, {}
        for pool in pools.values():
            for connection in pool:
                self._close_channel(connection.channel)

    def _choose(self, ignores_health: bool) -> _Connection:
        self.check_open()
        for connection in (pool := self._pools[ignores_health]):
            if connection.load() < _MAX_CANCELLATIONS:
                return connection
        if len(pool) >= _MAX_CONNECTIONS:
            return min(pool, key=_Connection.load)
        channel = self._endpoint.channel(self._library, ignores_health=ignores_health)
        pool.append(connection := _Connection(channel, _stub_for(channel), ignores_health))
        return connection


class ConnectionLease:
    """One call's use of a connection. A unary call holds it for a `with` block."""

    __slots__ = ("_connection", "_connections", "_has_ended")

    def __init__(self, connections: Connections, connection: _Connection) -> None:
        self._connections, self._connection, self._has_ended = connections, connection, False

    def start(self, method: str, request: object, timeout: float | None) -> Any:
        """Call the RPC named `method`, and return what gRPC's stub returns."""
        call = getattr(self._connection.stub, method)
        try:
            return call(request, timeout=timeout, metadata=self._connections.metadata)
        except ValueError:  # gRPC raises this if another thread has just closed the channel
            self._connections.check_open()
            raise

    def end(self, code: StatusCode) -> None:
        """Release the connection, given the call's final status. Later calls of this do nothing."""
        if not self._has_ended:
            self._has_ended = True
            self._connections.release(self._connection, code)

    def __enter__(self) -> "ConnectionLease":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, RpcError):
            self.end(error.code())
        else:
            self.end(StatusCode.CANCELLED if error else StatusCode.OK)
