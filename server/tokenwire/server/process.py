"""One serving process: its pool, its gate and its listeners, from start to drain."""

import asyncio
import contextlib
import gc
from collections.abc import AsyncIterator
from functools import partial

from tokenwire.engine.unstable import warm_chat
from tokenwire.server.core import worker
from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.gate import DRAINING, Gate
from tokenwire.server.core.health import Health
from tokenwire.server.core.ledger import Ledger
from tokenwire.server.core.pool import Pool
from tokenwire.server.core.scheduler import Scheduler
from tokenwire.server.core.tasks import Bytes
from tokenwire.server.listeners.grpcio.listener import GrpcioListener
from tokenwire.server.listeners.http.app import Application
from tokenwire.server.listeners.http.host import HttpListener
from tokenwire.server.rpc.service import Service
from tokenwire.server.settings import Settings
from tokenwire.server.system.secrets import Secrets
from tokenwire.server.telemetry.metrics import Metrics, Reading
from tokenwire.server.vllm import content
from tokenwire.server.vllm.routes import Routes

# The seconds in which calls that a drain has cut short are told so.
_LAST_WORDS = 0.25
_JOB_MODULES = "rpc.jobs", "rpc.json_calls", "vllm.jobs"


class ServingProcess:
    def __init__(
        self, settings: Settings, secrets: Secrets, catalog: Catalog, pickled_catalog: Bytes
    ) -> None:
        self._settings = settings
        for entry in catalog.by_key.values():
            warm_chat(entry.tokenizer)
            content.warm(entry.tokenizer)
        self._metrics = Metrics()
        self._gate = Gate(settings, secrets.token, self._metrics)
        new_worker = partial(
            worker.started,
            settings,
            pickled_catalog,
            [f"tokenwire.server.{name}" for name in _JOB_MODULES],
        )
        self._pool = Pool(settings, new_worker)
        self._scheduler = Scheduler(settings, self._pool)
        self._ledger = Ledger(settings)
        self._health = Health()
        service = Service(self._gate, self._health, catalog, self._scheduler, self._ledger)
        self._listeners: list[GrpcioListener | HttpListener]
        self._listeners = [GrpcioListener(settings, secrets.tls, service)]
        if settings.http_listen:
            routes = Routes(self._gate, catalog, self._scheduler)
            application = Application(settings, service, routes, self._health)
            self._listeners.append(HttpListener(settings, secrets.tls, application))

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Serve for the length of the block, and drain after it."""
        async with self._pool:
            # Otherwise each full collection walks the vocabularies while streams wait.
            gc.freeze()
            for listener in self._listeners:
                await listener.open()
            sweeper = asyncio.create_task(self._gate.end_idle_calls())
            try:
                yield
            finally:
                await self._drain()
                sweeper.cancel()

    async def _drain(self) -> None:
        settings, loop = self._settings, asyncio.get_running_loop()
        self._health.set(serving=False)
        await asyncio.sleep(settings.drain_delay)
        deadline = loop.time() + settings.drain_timeout
        # The ports stay open meanwhile, so that health can say NOT_SERVING.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._gate.drain(), settings.drain_timeout)
        self._gate.end_waits()
        self._pool.give_up(DRAINING)
        grace = max(deadline - loop.time(), _LAST_WORDS)
        await asyncio.gather(*(listener.close(grace) for listener in self._listeners))

    async def read_metrics(self) -> Reading:
        return self._metrics.read(
            open_sequences=self._ledger.count,
            queue_bytes=self._scheduler.queued_bytes,
            queue_tasks=self._pool.waiting_tasks,
            worker_restarts=self._pool.restarts,
        )
