"""A worker process, which runs one task at a time, and the serving process's handle on it."""

import pickle
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.tasks import Bytes, Result, Task
from tokenwire.server.errors import StatusError, status_of
from tokenwire.server.system.children import Child, has_died_with_its_children
from tokenwire.server.system.links import Channel
from tokenwire.server.system.usage import cpu_ticks

# Pickling a job looks up about a dozen names, and there are few jobs, so both ways are cached.
_pickled, _unpickled = lru_cache(pickle.dumps), lru_cache(pickle.loads)


@dataclass(frozen=True)
class _Ready:
    """A worker's first message, which says that it can take tasks."""


# After `_Ready`, each direction has only one kind of message. These two travel as plain tuples,
# because pickling a class's name would add a look-up in both processes to every task.
class _RunTask(NamedTuple):
    """The order to run a task. The request's bytes come with it."""

    pickled_job: bytes
    entry_key: str
    arguments: tuple[Any, ...]


class _TaskEnded(NamedTuple):
    """The answer to `_RunTask`. If it has no error, the response's bytes come with it."""

    summary: Any = None
    error: StatusError | None = None


@dataclass(eq=False, kw_only=True)
class Worker(Child):
    """A serving process's handle on one of its workers."""

    # The pid of its fork server.
    parent: int | None

    def send(self, task: Task) -> None:
        """Give the worker a task. It must have answered the previous one."""
        order = _RunTask(_pickled(task.job), task.entry.key, task.arguments)
        self.link.send(tuple(order), task.data)

    async def receive(self) -> Result | StatusError:
        """Wait for the task's result or error. Raise LinkClosedError if the worker dies."""
        fields, response = await self.link.receive()
        ended = _TaskEnded(*fields)
        return ended.error or (response, ended.summary)

    def progress(self) -> int | None:
        """Return a number that grows while the worker runs, or None if the system has none."""
        return cpu_ticks(self.pid)

    def is_orphan(self) -> bool:
        """Return whether its fork server has died, which kills the worker whatever its task is."""
        return self.parent is not None and has_died_with_its_children(self.parent)


def work(entries: Mapping[str, Entry], end: socket.socket) -> None:
    """Run a worker: answer each task that arrives on the socket, until the socket closes."""
    channel = Channel(end)
    channel.send(_Ready())
    while True:
        fields, data = channel.receive()
        ended, response = _run(_RunTask(*fields), entries, data)
        channel.send(tuple(ended), response)
        del data, ended, response  # An idle worker should not keep these in memory.


def _run(order: _RunTask, entries: Mapping[str, Entry], data: Bytes) -> tuple[_TaskEnded, Bytes]:
    try:
        job, entry = _unpickled(order.pickled_job), entries[order.entry_key]
        response, summary = Task(job, entry, data, order.arguments).run()
    except Exception as error:
        return _TaskEnded(error=status_of(error)), b""
    return _TaskEnded(summary), response
