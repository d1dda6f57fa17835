"""A worker process, which runs one task at a time, and its serving process's hold on it."""

import pickle
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.tasks import Result, Task
from tokenwire.server.errors import StatusError, status_of
from tokenwire.server.system.children import Child, has_taken_its_children
from tokenwire.server.system.links import Channel
from tokenwire.server.system.usage import cpu_ticks

# A job is a dozen names to look up, and there are few jobs.
_pickled, _unpickled = lru_cache(pickle.dumps), lru_cache(pickle.loads)


@dataclass(eq=False, kw_only=True)
class Worker(Child):
    # The pid of its fork server.
    parent: int | None

    def send(self, task: Task) -> None:
        self.link.send((_pickled(task.job), task.entry.key, task.arguments), task.data)

    async def receive(self) -> Result | StatusError:
        """The outcome of the task that it has. Raises LinkClosedError once it is dead."""
        value, reply = await self.link.receive()
        return value if isinstance(value, StatusError) else (reply, value)

    def progress(self) -> int | None:
        """A number that grows while it runs, if the system tells."""
        return cpu_ticks(self.pid)

    def is_orphan(self) -> bool:
        """Whether it dies with its fork server, whatever its task."""
        return self.parent is not None and has_taken_its_children(self.parent)


def work(entries: Mapping[str, Entry], end: socket.socket) -> None:
    channel = Channel(end)
    channel.send("ready")
    while True:
        (job, key, arguments), data = channel.receive()
        try:
            reply, value = Task(_unpickled(job), entries[key], data, arguments).run()
        except Exception as error:
            reply, value = b"", status_of(error)
        channel.send(value, reply)
        del data, reply, value
