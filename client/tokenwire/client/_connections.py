"""Which of a client's connections each call uses. Most clients only ever need one.

The server's HTTP port closes a connection, with all the calls on it, at the 201st cancellation in
ten seconds. Other HTTP/2 servers and proxies have such a guard too. A client cannot hold back its
cancellations, since gRPC sends one whenever a deadline passes. So it keeps this rule instead: on
one connection, the calls that are open and those cancelled recently are at most 180 together.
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

_MOST_CANCELLATIONS = 180
# They are forgotten after this many seconds without one, which allows for a server that lags.
_MEMORY = 30.0
# Each is a socket for every replica. Past this many, calls share them and the rule gives way.
_MOST_CONNECTIONS = 16
_CANCELLING = StatusCode.CANCELLED, StatusCode.DEADLINE_EXCEEDED


class _Stub(TokenizerServiceStub):
    """The tokenizer service's methods, and the `Check` of gRPC's standard health service."""

    def __init__(self, channel: Any) -> None:
        super().__init__(channel)
        # The health response is one enum in field 1, so it parses as an Int32Value. That spares
        # the clients a dependency on grpcio-health-checking.
        self.Check = channel.unary_unary(
            "/grpc.health.v1.Health/Check", response_deserializer=Int32Value.FromString
        )


@dataclass(eq=False, slots=True)
class _Connection:
    channel: Any
    stub: object
    anywhere: bool
    open: int = 0
    cancelled: int = 0
    last_cancelled: float = 0.0

    def load(self) -> int:
        """How many cancellations it will have had if all of its open calls are cancelled."""
        if self.cancelled and monotonic() > self.last_cancelled + _MEMORY:
            self.cancelled = 0
        return self.open + self.cancelled


class Connections:
    """The channels of `grpc` or `grpc.aio` that one client has. Threads may share it.

    A channel is made by its first call, because an aio channel belongs to the loop that it was
    made on. A client can then be built at import time, before its loop exists.
    """

    def __init__(
        self, endpoint: Endpoint, library: ModuleType, close_channel: Callable[[Any], object]
    ) -> None:
        self.metadata = endpoint.metadata
        self._endpoint, self._library, self._close_channel = endpoint, library, close_channel
        # For each value of `anywhere`. There is no entry once the client is closed.
        self._pools: dict[bool, list[_Connection]] = {False: [], True: []}
        # Reentrant, since the collector may end an abandoned generator's call at any point.
        self._lock = threading.RLock()

    def take(self, anywhere: bool) -> "Place":
        """Find a place for one call. Unless `anywhere`, it avoids replicas that are NOT_SERVING."""
        with self._lock:
            connection = self._choose(anywhere)
            connection.open += 1
        return Place(self, connection)

    def give_back(self, connection: _Connection, code: StatusCode) -> None:
        """Count a call's end. A connection that has used up half its cancellations is replaced."""
        with self._lock:
            connection.open -= 1
            if code in _CANCELLING:
                connection.cancelled += 1
                connection.last_cancelled = monotonic()
            if connection.open or connection.cancelled < _MOST_CANCELLATIONS // 2:
                return
            if not self._pools:  # it was closed with the client
                return
            self._pools[connection.anywhere].remove(connection)
        self._close_channel(connection.channel)

    def check_open(self) -> None:
        if not self._pools:
            raise FailedPreconditionError("the client is closed") from None

    def close(self) -> None:
        with self._lock:
            pools, self._pools = self._pools, {}
        for pool in pools.values():
            for connection in pool:
                self._close_channel(connection.channel)

    def _choose(self, anywhere: bool) -> _Connection:
        self.check_open()
        for connection in (pool := self._pools[anywhere]):
            if connection.load() < _MOST_CANCELLATIONS:
                return connection
        if len(pool) >= _MOST_CONNECTIONS:
            return min(pool, key=_Connection.load)
        channel = self._endpoint.channel(self._library, anywhere=anywhere)
        pool.append(connection := _Connection(channel, _Stub(channel), anywhere))
        return connection


class Place:
    """One call's place on a connection. A unary call holds it for a `with` block."""

    __slots__ = ("_connection", "_connections", "_has_ended")

    def __init__(self, connections: Connections, connection: _Connection) -> None:
        self._connections, self._connection, self._has_ended = connections, connection, False

    def start(self, method: str, request: object, timeout: float | None) -> Any:
        call = getattr(self._connection.stub, method)
        try:
            return call(request, timeout=timeout, metadata=self._connections.metadata)
        except ValueError:  # gRPC raises this if another thread has just closed the channel
            self._connections.check_open()
            raise

    def end(self, code: StatusCode) -> None:
        """Give the place back, with the status that its call ended with. The first end counts."""
        if not self._has_ended:
            self._has_ended = True
            self._connections.give_back(self._connection, code)

    def __enter__(self) -> "Place":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, RpcError):
            self.end(error.code())
        else:
            self.end(StatusCode.CANCELLED if error else StatusCode.OK)
