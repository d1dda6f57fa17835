"""One serving process: its tokenizers, pool, gate and listeners, from the start to the drain."""

import asyncio
import contextlib
import gc
import sys
from collections.abc import AsyncIterator, Mapping
from functools import partial

from tokenwire.engine import Tokenizer
from tokenwire.server.core import pickling
from tokenwire.server.core.catalog import Catalog, Entry
from tokenwire.server.core.fork_server import ForkServer
from tokenwire.server.core.gate import DRAINING, Gate
from tokenwire.server.core.health import Health
from tokenwire.server.core.pool import Pool
from tokenwire.server.core.routes import Route
from tokenwire.server.core.scheduler import Scheduler
from tokenwire.server.core.sequence_limits import SequenceLimits
from tokenwire.server.frontend.calls import FrontendServices
from tokenwire.server.frontend.routes import api_routes
from tokenwire.server.frontend.upstreams.client import UpstreamClient
from tokenwire.server.listeners.grpcio.handlers import Handlers
from tokenwire.server.listeners.grpcio.listener import GrpcioListener
from tokenwire.server.listeners.http.app import Application
from tokenwire.server.listeners.http.hangups import POLLING_INTERVAL, Hangups
from tokenwire.server.listeners.http.host import HttpListener
from tokenwire.server.listeners.http.playground.routes import playground_routes
from tokenwire.server.loading import TokenizerSet
from tokenwire.server.rollouts.routes import RolloutRoutes
from tokenwire.server.rollouts.writing import DatabaseWriter
from tokenwire.server.rpc.service import Service
from tokenwire.server.settings import Settings
from tokenwire.server.sources import Options
from tokenwire.server.system.descriptors import connection_limit
from tokenwire.server.system.links import LinkClosedError
from tokenwire.server.system.listening import Listener, keeping_open
from tokenwire.server.system.malloc import give_back_memory
from tokenwire.server.system.periodic import keep_doing
from tokenwire.server.system.secrets import Secrets
from tokenwire.server.telemetry.metrics import Metrics, Reading
from tokenwire.server.telemetry.tracing import tracer_from_environment
from tokenwire.server.vllm.routes import VllmRoutes
from tokenwire.server.warming import prepare

# Even after a drain has run out of time, the ports stay open for up to this many seconds, so that
# interrupted calls get their status.
_LEAST_CLOSING_GRACE = 0.25
_TIDYING_INTERVAL = 1.0
# The seconds that the event loop waits for the GIL, each time that a thread which is loading a
# tokenizer holds it.
_SWITCH_INTERVAL = 0.0002


class ServingProcess:
    """Everything that one serving process runs.

    Creating it forks, so create it before any event loop or thread has started. It empties the
    `tokenizers` dictionary, so that a reload can free them.
    """

    def __init__(
        self,
        settings: Settings,
        secrets: Secrets,
        tokenizers: dict[str, Tokenizer],
        options: dict[str, Options],
    ) -> None:
        self._settings = settings
        self._catalog = Catalog(_entries_of(settings, tokenizers), options)
        tokenizers.clear()  # Otherwise the caller's frame would keep them alive after a reload.
        # Otherwise each full collection walks the vocabularies, and writes to their shared pages.
        gc.collect()
        gc.freeze()
        give_back_memory()
        self._fork_server = ForkServer(settings, self._catalog, prepare)
        sys.setswitchinterval(_SWITCH_INTERVAL)

        self._metrics, self._health, self._limits = Metrics(), Health(), SequenceLimits(settings)
        self._metrics.add_tokenizers(self._catalog.by_name)
        self._gate = Gate(settings, secrets.token, self._metrics, tracer_from_environment())
        stages = self._gate.queue_bytes
        self._pool = Pool(settings, self._fork_server.worker, self._health, stages.gathering)
        self._scheduler = Scheduler(settings, self._pool, stages.queued)
        service = Service(self._gate, self._health, self._catalog, self._scheduler, self._limits)
        handlers = Handlers(service, self._gate)
        has_upstream = any(each.upstream for each in options.values())
        limit = connection_limit(settings, has_upstream=has_upstream)
        self._listeners: list[Listener] = [GrpcioListener(settings, secrets.tls, handlers, limit)]
        self._hangups, self._upstreams = Hangups(), UpstreamClient(settings, limit)
        self._database = DatabaseWriter(settings.rollout_db) if settings.rollout_db else None
        if settings.http_listen:
            application = self._application(service)
            self._listeners.append(HttpListener(settings, secrets.tls, application, limit))
        self._changing = asyncio.Lock()
        # The keys of the entries that the oldest worker may hold. The fork server's own list can be
        # newer, because every fork updates it.
        self._forked_with = set(self._catalog.live)

    def _application(self, service: Service) -> Application:
        shared = self._gate, self._catalog, self._scheduler
        services = FrontendServices(*shared, self._limits, self._upstreams)
        routes = VllmRoutes(*shared).by_path | api_routes(services) | playground_routes(services)
        rollouts = RolloutRoutes(services, self._database, routes["/v1/models"])

        def route_for(path: str) -> Route | None:
            return routes.get(path) or rollouts.route_for(path)

        return Application(self._gate, service, route_for, self._health, self._hangups)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start the workers and open the ports, serve during the block, and drain after it."""
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._fork_server.close)
            if tracer := self._gate.tracer:
                stack.push_async_callback(asyncio.to_thread, tracer.close)
            # The database closes after the workers, because the last connection to close empties
            # SQLite's write-ahead log.
            if self._database:
                await stack.enter_async_context(self._database)
            await stack.enter_async_context(self._pool)
            await stack.enter_async_context(self._upstreams)
            for listener in self._listeners:
                await listener.open()
            sweeping = keep_doing(self._gate.end_idle_calls, self._settings.idle_timeout / 10)
            await stack.enter_async_context(sweeping)
            await stack.enter_async_context(keep_doing(self._tidy, _TIDYING_INTERVAL))
            if self._settings.http_listen:
                watching = keep_doing(self._hangups.cancel_abandoned, POLLING_INTERVAL)
                await stack.enter_async_context(watching)
                interval = min(self._settings.upstream_timeout / 10, _TIDYING_INTERVAL)
                timing = keep_doing(self._upstreams.end_silent_requests, interval)
                await stack.enter_async_context(timing)
            stack.push_async_callback(self._drain)
            async with keeping_open(self._listeners, partial(self._health.set, "closed port")):
                yield

    def exit_if_stuck(self) -> None:
        """Exit the process at once if the HTTP host has not stopped. Call this after all else."""
        for listener in self._listeners:
            if isinstance(listener, HttpListener):
                listener.exit_if_still_running()

    async def adopt(self, tokenizer_set: TokenizerSet) -> None:
        """Serve these tokenizers from now on.

        The names keep their old meanings until this process and its fork server have built every
        new entry. From then on the old workers get no tasks, though a busy one finishes its own.
        """
        async with self._changing:
            live = self._catalog.live
            entries = {
                key: entry for key in tokenizer_set.keys.values() if (entry := live.get(key))
            }
            for key in set(tokenizer_set.keys.values()) - entries.keys():
                entries[key] = live[key] = await asyncio.to_thread(
                    self._entry, tokenizer_set.pickles[key]
                )
            if self._is_stale:
                await self._fork_server.update()
                self._refresh()
            self._metrics.add_tokenizers(tokenizer_set.keys)
            by_name = {name: entries[key] for name, key in tokenizer_set.keys.items()}
            self._catalog.replace(by_name, tokenizer_set.options)

    @property
    def _is_stale(self) -> bool:
        """Whether the fork server or some worker may hold other entries than the live ones."""
        return not self._fork_server.is_up_to_date or self._forked_with != set(self._catalog.live)

    def _refresh(self) -> None:
        """Replace the workers with ones that hold the live entries."""
        self._forked_with = set(self._catalog.live)
        self._pool.refresh()

    def _entry(self, pickled: bytes) -> Entry:
        return prepare(self._settings, pickling.unpack(pickled))

    async def _tidy(self) -> None:
        """Once this process has freed an old entry, free it in the fork server and the workers."""
        async with self._changing:
            if self._is_stale:
                # A failure is logged, and the next round tries again.
                with contextlib.suppress(LinkClosedError):
                    await self._fork_server.update()
                self._refresh()
                await asyncio.to_thread(give_back_memory)

    async def _drain(self) -> None:
        """Report NOT_SERVING, let the calls in flight finish for a while, and close the ports."""
        settings, loop = self._settings, asyncio.get_running_loop()
        self._health.set("stopping", True)
        await asyncio.sleep(settings.drain_delay)
        deadline = loop.time() + settings.drain_timeout
        # The ports stay open meanwhile, so that health can say NOT_SERVING.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._gate.drain(), settings.drain_timeout)
        self._gate.end_waits()
        self._pool.give_up(DRAINING)
        grace = max(deadline - loop.time(), _LEAST_CLOSING_GRACE)
        await asyncio.gather(*(listener.close(grace) for listener in self._listeners))

    async def read_metrics(self) -> Reading:
        """Return the current values of this process's metrics."""
        return self._metrics.read(
            open_sequences=self._limits.count,
            queue_bytes=self._gate.queue_bytes.queued.held,
            unread_bytes=self._gate.queue_bytes.unread.held,
            queue_tasks=self._pool.waiting_tasks,
            worker_restarts=self._pool.restarts,
        )


def _entries_of(settings: Settings, tokenizers: Mapping[str, Tokenizer]) -> dict[str, Entry]:
    """Return each name's entry. Names whose tokenizers have one fingerprint share an entry."""
    distinct = {tokenizer.fingerprint: tokenizer for tokenizer in tokenizers.values()}
    entries = {key: prepare(settings, tokenizer) for key, tokenizer in distinct.items()}
    return {name: entries[each.fingerprint] for name, each in tokenizers.items()}
