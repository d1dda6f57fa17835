"""Several serving processes on one port, kept alive, with their metrics added up."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from tokenwire.server.errors import StartError
from tokenwire.server.settings import Settings
from tokenwire.server.system.children import Child, Link, LinkClosedError
from tokenwire.server.telemetry.metrics import Reading, add

_log = logging.getLogger(__name__)

_RESPAWN_DELAY = 1.0
# A process that is this late with a reading is reported by its last one.
_READING_TIMEOUT = 2.0
# Beyond the drain's own time, for a process to exit before it is killed.
_EXIT_TIMEOUT = 5.0


@dataclass(eq=False)
class _Replica:
    link: Link
    reading: Reading = field(default_factory=lambda: defaultdict(float))
    fresh: asyncio.Event = field(default_factory=asyncio.Event)


class Supervisor:
    def __init__(self, settings: Settings, snapshot: bytes) -> None:
        self._settings, self._snapshot = settings, snapshot
        self._replicas: set[_Replica] = set()
        # What dead processes had counted, so that no counter ever goes down.
        self._inherited: Reading = defaultdict(float)
        self._stopping = False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Serve for the length of the block, and drain after it."""
        settings = self._settings
        starts = [asyncio.get_running_loop().create_future() for _ in range(settings.processes)]
        keepers = [asyncio.create_task(self._keep_replica(start)) for start in starts]
        try:
            await asyncio.gather(*starts)
            yield
        finally:
            self._stopping = True
            for replica in self._replicas:
                replica.link.send("stop")
            patience = settings.drain_delay + settings.drain_timeout + _EXIT_TIMEOUT
            await asyncio.wait(keepers, timeout=patience)
            for keeper in keepers:
                keeper.cancel()
            await asyncio.wait(keepers)

    async def read_metrics(self) -> Reading:
        replicas = list(self._replicas)
        for replica in replicas:
            replica.fresh.clear()
            replica.link.send("read")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_READING_TIMEOUT):
                for replica in replicas:
                    await replica.fresh.wait()
        total = self._inherited.copy()
        for replica in self._replicas:
            add(total, replica.reading)
        return total

    async def _keep_replica(self, start: "asyncio.Future[None]") -> None:
        """Keep one process running. `start` is told how the first one came up."""
        while not self._stopping:
            try:
                async with Child("tokenwire.server.cluster.member") as child:
                    child.link.send(self._settings, self._snapshot)
                    greeting, _ = await child.link.receive()
                    if isinstance(greeting, StartError):
                        raise greeting
                    if not start.done():
                        start.set_result(None)
                    await self._listen(_Replica(child.link))
            except (StartError, LinkClosedError, OSError) as error:
                if not start.done():
                    start.set_exception(StartError(str(error) or "a serving process did not start"))
                    return
            if not self._stopping:
                _log.warning("replacing a serving process")
                await asyncio.sleep(_RESPAWN_DELAY)

    async def _listen(self, replica: _Replica) -> None:
        """Take the process's readings until it is gone."""
        self._replicas.add(replica)
        if self._stopping:
            replica.link.send("stop")
        try:
            while True:
                replica.reading, _ = await replica.link.receive()
                replica.fresh.set()
        finally:
            self._replicas.remove(replica)
            add(self._inherited, replica.reading, gauges=False)
            replica.fresh.set()
