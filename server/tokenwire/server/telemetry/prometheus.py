"""Serving the metrics to Prometheus on `--metrics-listen`."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from threading import Thread
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from tokenwire.server.errors import StartError
from tokenwire.server.system.addresses import host_and_port
from tokenwire.server.system.listening import keeping_open
from tokenwire.server.system.usage import usage_of_tree
from tokenwire.server.telemetry.metrics import FAMILIES, Reading, reading_of

# A caller is disconnected if it neither sends nor reads for this many seconds.
_SILENCE = 10.0


class _Page(Collector):
    """The collector that turns a reading into Prometheus's metrics at each scrape."""

    def __init__(self, read: Callable[[], Coroutine[Any, Any, Reading]]) -> None:
        self._read, self._loop = read, asyncio.get_running_loop()
        self._cpu_seconds = 0.0

    def collect(self) -> Iterator[Metric]:
        """Yield every metric. This runs in a thread of the HTTP server, and not on the loop."""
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


class _Handler(WSGIRequestHandler):
    """A request handler that drops silent callers and logs nothing."""

    # Without a timeout, a caller who sends nothing would hold a thread and a descriptor forever.
    timeout = _SILENCE

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, since a line for each scrape would be noise."""


class _MetricsListener:
    """The `Listener` for the metrics port, whose HTTP server runs in threads."""

    def __init__(self, address: str, read: Callable[[], Coroutine[Any, Any, Reading]]) -> None:
        self.address = address
        self._registry = CollectorRegistry()
        self._registry.register(_Page(read))
        self._server: WSGIServer
        self._thread: Thread

    async def open(self) -> None:
        host, port = host_and_port(self.address)
        try:
            self._server, self._thread = start_http_server(port, host, self._registry)
        except OSError as error:
            raise StartError(f"cannot listen on {self.address}: {error.strerror}") from None
        self._server.RequestHandlerClass = _Handler

    async def wait_ended(self) -> None:
        while self._thread.is_alive():  # noqa: ASYNC110  (a thread's end cannot be awaited)
            await asyncio.sleep(1)
        self._server.server_close()

    async def close(self, grace: float) -> None:
        with self._server:
            self._server.shutdown()


@contextlib.asynccontextmanager
async def exposing(
    address: str | None, read: Callable[[], Coroutine[Any, Any, Reading]]
) -> AsyncIterator[None]:
    """Serve what `read` returns over HTTP during the block. With no address, do nothing."""
    if not address:
        yield
        return
    listener = _MetricsListener(address, read)
    await listener.open()
    try:
        async with keeping_open([listener]):
            yield
    finally:
        await listener.close(0)
