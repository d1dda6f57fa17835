"""The page that Prometheus reads the metrics from."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from tokenwire.server.errors import StartError
from tokenwire.server.system.addresses import host_and_port
from tokenwire.server.system.usage import usage_of_tree
from tokenwire.server.telemetry.metrics import FAMILIES, Reading, reading_of


class _Page(Collector):
    def __init__(self, read: Callable[[], Coroutine[Any, Any, Reading]]) -> None:
        self._read, self._loop = read, asyncio.get_running_loop()
        self._cpu_seconds = 0.0

    def collect(self) -> Iterator[Metric]:
        """Runs in the HTTP server's thread."""
        reading = asyncio.run_coroutine_threadsafe(self._read(), self._loop).result()
        usage = usage_of_tree(os.getpid())
        # A child that ends while the tree is read can be missed, and a counter must never fall.
        self._cpu_seconds = cpu = max(self._cpu_seconds, usage.cpu_seconds)
        if usage.memory_bytes:
            reading |= reading_of(
                process_resident_memory_bytes=usage.memory_bytes, process_cpu_seconds=cpu
            )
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
    if not address:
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
