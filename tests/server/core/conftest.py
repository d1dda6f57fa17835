"""Fake workers and a clock that moves only when a test says so, which make each race repeatable."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from tokenwire.server.core import gate
from tokenwire.server.core.health import Health
from tokenwire.server.core.pool import Pool
from tokenwire.server.core.queue_bytes import QueueBytes
from tokenwire.server.settings import Settings
from tokenwire.server.system.links import LinkClosedError


class Clock:
    now = 1000.0

    async def run(self, seconds=0):
        """Advance the clock by that many seconds, and run everything that becomes ready."""
        end = self.now + seconds
        while True:
            self.now = min(self.now + 0.125, end)
            for _ in range(20):
                await asyncio.sleep(0)
            if self.now == end:
                return


@pytest.fixture
async def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: clock.now)
    monkeypatch.setattr(gate, "monotonic", lambda: clock.now)
    return clock


class Worker:
    def __init__(self):
        self.tasks, self.killed = [], False
        self.is_frozen, self.ticks, self.fate = False, 0, {"signal": "SIGKILL"}
        self.has_lost_its_fork_server = False
        self._outcomes = asyncio.Queue()

    def send(self, task):
        self.tasks.append(task)

    async def receive(self):
        if (outcome := await self._outcomes.get()) is None:
            raise LinkClosedError
        return outcome

    def progress(self):
        self.ticks += not self.is_frozen
        return self.ticks

    def is_orphan(self):
        return self.has_lost_its_fork_server

    def kill(self):
        self.killed = True

    def answer(self, outcome=None):
        """By default, the response is the task itself."""
        self._outcomes.put_nowait(outcome or (self.tasks[-1], None))

    def die(self):
        self._outcomes.put_nowait(None)


@pytest.fixture
async def start_pool(clock):
    """A function that starts a pool, and returns it with the list of all workers it starts."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(size=1, failures=0, **settings):
            farm = SimpleNamespace(
                workers=[], failures=failures, error=LinkClosedError, health=Health()
            )

            @contextlib.asynccontextmanager
            async def new_worker():
                if farm.failures:
                    farm.failures -= 1
                    raise farm.error
                farm.workers.append(worker := Worker())
                try:
                    yield worker
                finally:
                    worker.kill()

            farm.settings = Settings(workers=size, **settings)
            gathering = QueueBytes(farm.settings.max_queue_bytes).gathering
            farm.pool = await stack.enter_async_context(
                Pool(farm.settings, new_worker, farm.health, gathering)
            )
            return farm

        yield start
