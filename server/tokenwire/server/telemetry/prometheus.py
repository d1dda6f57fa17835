"""The page that Prometheus reads the metrics from."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from tokenwire.server.errors import StartError
from tokenwire.server.system.addresses import host_and_port
from tokenwire.server.telemetry.metrics import FAMILIES, Reading


class _Page(Collector):
    def __init__(self, read: Callable[[], Coroutine[Any, Any, Reading]]) -> None:
        self._read, self._loop = read, asyncio.get_running_loop()

    def collect(self) -> Iterator[Metric]:
        """Runs in the HTTP server's thread."""
        reading = asyncio.run_coroutine_threadsafe(self._read(), self._loop).result()
        for family, (kind, description) in FAMILIES.items():
            metric = Metric(f"tokenwire_{family}", description, kind)
            for (sample_family, suffix, labels), value in reading.items():
                if sample_family == family:
                    metric.add_sample(metric.name + suffix, dict(labels), value)
            yield metric


@contextlib.contextmanager
def exposing(
    address: str | None, read: Callable[[], Coroutine[Any, Any, Reading]]
) -> Iterator[None]:
    """Serve the readings over HTTP, if there is an address to do so on."""
    if address is None:
        yield
        return
    registry = CollectorRegistry()
    registry.register(_Page(read))
    host, port = host_and_port(address)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise StartError(f"cannot listen on {address}: {error.strerror}") from None
    with server:
        try:
            yield
        finally:
            server.shutdown()
