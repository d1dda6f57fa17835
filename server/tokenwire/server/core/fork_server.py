"""The fork server: the process from which workers are forked.

It holds every live entry, already warmed up, so a new worker starts at once and shares the
tokenizers' memory. Forking from it is safe because it has one thread and never starts gRPC.

The first fork server is itself a fork of its serving process, made before gRPC starts, so those two
share memory too. A replacement is a fresh interpreter, and is sent the tokenizers as pickles.
"""

import asyncio
import contextlib
import gc
import logging
import select
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, assert_never

from tokenwire.server.core import fork_messages as messages
from tokenwire.server.core import pickling
from tokenwire.server.core.catalog import Catalog, Entry
from tokenwire.server.core.worker import Worker, work
from tokenwire.server.settings import Settings
from tokenwire.server.system import children
from tokenwire.server.system.links import Channel, Link, LinkClosedError, socket_pair
from tokenwire.server.system.malloc import give_back_memory
from tokenwire.server.system.usage import cpu_ticks
from tokenwire.server.telemetry.logs import configure_logs

_log = logging.getLogger(__name__)

# A fork server is frozen if it neither answers nor uses CPU time for this many seconds. A new
# worker has the same time to become ready.
_TIMEOUT = 5.0


class ForkServer:
    """A serving process's handle on its fork server, which is replaced if it dies or freezes.

    Creating it forks, so create it before gRPC or any thread has started.
    """

    def __init__(self, settings: Settings, catalog: Catalog, prepare: messages.Prepare) -> None:
        self._catalog, self._start = catalog, messages.Start(settings, prepare)
        self._held = set(catalog.live)
        ours, theirs = socket_pair()
        self._channel = Channel(ours)
        self._pid: int | None = children.fork(partial(_inherit, catalog), theirs)
        self._channel.send(self._start)
        # Giving an order blocks, so all orders go through this one thread, which also keeps them in
        # sequence.
        self._thread = ThreadPoolExecutor(1)

    @property
    def is_up_to_date(self) -> bool:
        """Whether the fork server holds exactly the catalog's live entries."""
        return self._held == set(self._catalog.live)

    async def update(self) -> None:
        """Make the fork server hold exactly the live entries. Running workers are not changed."""
        try:
            await self._in_thread(self._update, dict(self._catalog.live))
        except LinkClosedError:  # The fork server was dead or frozen, so this starts another.
            await self._in_thread(self._update, dict(self._catalog.live))

    @contextlib.asynccontextmanager
    async def worker(self) -> AsyncIterator[Worker]:
        """Fork a worker, wait until it is ready, and kill it when the block ends."""
        ours, theirs = socket_pair()
        with theirs, contextlib.closing(await Link.over(ours)) as link:
            pid, parent = await self._in_thread(self._fork, dict(self._catalog.live), theirs)
            theirs.close()
            worker = Worker(pid, link, parent=parent)
            try:
                await asyncio.wait_for(link.receive(), _TIMEOUT)
                yield worker
            finally:
                worker.fate = {}
                worker.fate = await self._in_thread(self._finish, pid, parent)

    async def close(self) -> None:
        """Kill the fork server, and wait for it to end."""
        await self._in_thread(self._end)
        self._thread.shutdown(wait=False)

    async def _in_thread(self, order: Callable[..., Any], *arguments: object) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._thread, order, *arguments)

    def _update(self, wanted: dict[str, Entry]) -> None:
        """Start a fork server if there is none, and make it hold exactly the `wanted` entries."""
        if self._pid is None:
            ours, theirs = socket_pair()
            self._channel, self._pid = Channel(ours), children.spawn(_start_empty, theirs)
            self._channel.send(self._start)
            # Sending a large pickle would time out if the new interpreter were still starting.
            self._ask(messages.Ping())
        for key in self._held - wanted.keys():
            self._ask(messages.DropEntry(key))
            self._held = self._held - {key}
        for key in wanted.keys() - self._held:
            self._ask(messages.AddEntry(key), pickling.pack(wanted[key].tokenizer))
            self._held = self._held | {key}

    def _fork(self, wanted: dict[str, Entry], end: socket.socket) -> tuple[int, int | None]:
        """Fork a worker that talks on `end`, and return its pid and the fork server's pid."""
        self._update(wanted)
        answer: messages.Forked | messages.ForkFailed = self._ask(messages.ForkWorker(), end=end)
        match answer:
            case messages.Forked(pid):
                return pid, self._pid
            case messages.ForkFailed(error):
                raise error
            case _:
                assert_never(answer)

    def _finish(self, pid: int, parent: int) -> children.Fate:
        """Have the fork server `parent` kill one of its workers, and return how that one ended."""
        with contextlib.suppress(LinkClosedError):
            if parent == self._pid:
                answer: messages.WorkerFinished = self._ask(messages.FinishWorker(pid))
                return answer.fate
        return {"cause": "the process that it was forked from has died"}

    def _ask(
        self, order: messages.Order, data: bytes = b"", *, end: socket.socket | None = None
    ) -> Any:
        """Send an order and return its answer.

        If the fork server is dead or frozen, this kills it and raises LinkClosedError.
        """
        try:
            self._channel.socket.settimeout(_TIMEOUT)
            self._channel.send(order, data)
            if end:
                self._channel.send_socket(end)
            self._await_answer()
            return self._channel.receive()[0]
        except LinkClosedError:
            _log.warning("replacing the process that workers fork from", extra=self._end())
            raise

    def _await_answer(self) -> None:
        """Wait for as long as the fork server uses CPU time, since a tokenizer can take long."""
        answers = select.poll()
        answers.register(self._channel.socket, select.POLLIN)
        ticks = cpu_ticks(self._pid or 0)
        while not answers.poll(_TIMEOUT * 1000):
            before, ticks = ticks, cpu_ticks(self._pid or 0)
            if ticks is not None and ticks == before:
                raise LinkClosedError

    def _end(self) -> children.Fate:
        """Kill the fork server if there is one, and return how it ended."""
        pid, self._pid, self._held = self._pid, None, set()
        self._channel.socket.close()
        return children.finish(pid) if pid else {}


def _inherit(catalog: Catalog, end: socket.socket) -> None:
    """Run the first fork server, which takes its entries from its copy of the parent's memory."""
    entries = dict(catalog.live)
    # The parent's frames are still on this stack, and their catalog would keep old entries alive.
    catalog.replace({}, {})
    obey(entries, Channel(end))


def _start_empty(end: socket.socket) -> None:
    """Run a replacement fork server, which has no entries until it is sent some."""
    obey({}, Channel(end))


def obey(entries: dict[str, Entry], channel: Channel) -> None:
    """Carry out the serving process's orders until the channel closes."""
    start: messages.Start = channel.receive()[0]
    configure_logs(start.settings)
    while True:
        order: messages.Order
        order, data = channel.receive()
        answer: messages.Answer = messages.Done()
        match order:
            case messages.Ping():
                pass
            case messages.AddEntry(key):
                entries[key] = start.prepare(start.settings, pickling.unpack(data))
                del data
                _compact_memory()
            case messages.DropEntry(key):
                del entries[key]
                _compact_memory()
            case messages.ForkWorker():
                answer = _fork_worker(entries, channel)
            case messages.FinishWorker(pid):
                answer = messages.WorkerFinished(children.finish(pid))
            case _:
                assert_never(order)
        channel.send(answer)


def _fork_worker(entries: dict[str, Entry], channel: Channel) -> messages.Answer:
    try:
        return messages.Forked(children.fork(partial(work, entries), channel.receive_socket()))
    except OSError as error:
        return messages.ForkFailed(error)


def _compact_memory() -> None:
    """Free all garbage, and hide what is left from the garbage collector.

    Otherwise a collection in a worker would write to every page that the worker shares.
    """
    gc.collect()
    gc.freeze()
    give_back_memory()
