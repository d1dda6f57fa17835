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
from tokenwire.server.system.secrets import Secrets
from tokenwire.server.telemetry.metrics import Reading, add

_log = logging.getLogger(__name__)

_RESPAWN_DELAY = 1.0
# A process that is this late with a reading is reported by its last one.
_READING_TIMEOUT = 2.0
# Beyond the drain's own time, for a process to exit before it is killed.
_EXIT_TIMEOUT = 5.0


@dataclass(eq=False)
class _Member:
    link: Link
    reading: Reading = field(default_factory=lambda: defaultdict(float))
    fresh: asyncio.Event = field(default_factory=asyncio.Event)


class Supervisor:
    def __init__(self, settings: Settings, secrets: Secrets, pickled_catalog: bytes) -> None:
        self._settings, self._secrets, self._catalog = settings, secrets, pickled_catalog
        self._members: set[_Member] = set()
        # What dead processes had counted, so that no counter ever goes down.
        self._inherited: Reading = defaultdict(float)
        self._stopping = False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Serve for the length of the block, and drain after it."""
        settings = self._settings
        starts = [asyncio.get_running_loop().create_future() for _ in range(settings.processes)]
        keepers = [asyncio.create_task(self._keep_member(start)) for start in starts]
        try:
            await asyncio.gather(*starts)
            yield
        finally:
            self._stopping = True
            for member in self._members:
                member.link.send("stop")
            patience = settings.drain_delay + settings.drain_timeout + _EXIT_TIMEOUT
            await asyncio.wait(keepers, timeout=patience)
            for keeper in keepers:
                keeper.cancel()
            await asyncio.wait(keepers)

    async def read_metrics(self) -> Reading:
        members = list(self._members)
        for member in members:
            member.fresh.clear()
            member.link.send("read")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_READING_TIMEOUT):
                for member in members:
                    await member.fresh.wait()
        total = self._inherited.copy()
        for member in self._members:
            add(total, member.reading)
        return total

    async def _keep_member(self, start: "asyncio.Future[None]") -> None:
        """Keep one process running. `start` is told how the first one came up."""
        while not self._stopping:
            try:
                async with Child("tokenwire.server.cluster.member") as child:
                    child.link.send((self._settings, self._secrets), self._catalog)
                    greeting, _ = await child.link.receive()
                    if isinstance(greeting, StartError):
                        raise greeting
                    if not start.done():
                        start.set_result(None)
                    await self._listen(_Member(child.link))
            except (StartError, LinkClosedError, OSError) as error:
                if not start.done():
                    start.set_exception(StartError(str(error) or "a serving process did not start"))
                    return
            if not self._stopping:
                _log.warning("replacing a serving process")
                await asyncio.sleep(_RESPAWN_DELAY)

    async def _listen(self, member: _Member) -> None:
        """Take the process's readings until it is gone."""
        self._members.add(member)
        if self._stopping:
            member.link.send("stop")
        try:
            while True:
                member.reading, _ = await member.link.receive()
                member.fresh.set()
        finally:
            self._members.remove(member)
            add(self._inherited, member.reading, gauges=False)
            member.fresh.set()
