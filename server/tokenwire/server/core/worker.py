"""A worker process, which runs one task at a time, and its parent's hold on it."""

import contextlib
import gc
import importlib
import pickle
from collections.abc import AsyncIterator, Sequence

from tokenwire.server.core.catalog import Catalog
from tokenwire.server.core.tasks import Bytes, Result, Task
from tokenwire.server.errors import StatusError, status_of
from tokenwire.server.settings import Settings
from tokenwire.server.system.children import Child, Link, run_as_child
from tokenwire.server.telemetry.logs import configure_logs


class Worker:
    def __init__(self, child: Child) -> None:
        self._child = child

    def send(self, task: Task) -> None:
        self._child.link.send((task.job, task.entry.key, task.arguments), task.data)

    async def receive(self) -> Result | StatusError:
        """The outcome of the task that it has. Raises LinkClosedError once it is dead."""
        value, reply = await self._child.link.receive()
        return value if isinstance(value, StatusError) else (reply, value)

    def kill(self) -> None:
        self._child.process.kill()


@contextlib.asynccontextmanager
async def started(
    settings: Settings, catalog: Bytes, job_modules: Sequence[str]
) -> AsyncIterator[Worker]:
    """A warm worker, for the length of the block. `catalog` is pickled."""
    async with Child(__name__) as child:
        child.link.send((settings, job_modules), catalog)
        await child.link.receive()
        yield Worker(child)


async def _work(link: Link) -> None:
    (settings, job_modules), data = await link.receive()
    configure_logs(settings)
    for name in job_modules:  # or each one's first task would wait for it
        importlib.import_module(name)
    catalog: Catalog = pickle.loads(data)
    gc.freeze()
    link.send("ready")
    while True:
        (job, key, arguments), data = await link.receive()
        try:
            reply, value = Task(job, catalog.by_key[key], data, arguments).run()
        except Exception as error:
            reply, value = b"", status_of(error)
        link.send(value, reply)
        del data, reply, value


if __name__ == "__main__":
    run_as_child(_work)
