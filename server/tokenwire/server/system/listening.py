"""Keeping ports open, so that a server that has lost a port never goes on as if it were healthy."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Protocol

from tokenwire.server.errors import StartError

_log = logging.getLogger(__name__)

# A port usually closes for lack of descriptors, which passes, so reopening is tried several times.
_PAUSE, _ATTEMPTS = 1.0, 10


class Listener(Protocol):
    """One port, and whatever accepts its connections."""

    address: str

    async def open(self) -> None:
        """Start to accept connections, or raise StartError. It is also how a port is reopened."""

    async def wait_ended(self) -> BaseException | None:
        """Wait until connections are no longer accepted, and return the cause if it is known."""

    async def close(self, grace: float) -> None:
        """Stop, and give open connections up to `grace` seconds to finish."""


@contextlib.asynccontextmanager
async def keeping_open(
    listeners: Sequence[Listener], report: Callable[[bool], None] = lambda _: None
) -> AsyncIterator[None]:
    """Reopen any of these open listeners that ends during the block.

    `report` is told whether any port is closed, whenever that may have changed. If a port cannot
    be reopened, the block is cancelled and raises StartError.
    """
    closed: set[Listener] = set()

    async def watch(listener: Listener) -> None:
        while True:
            cause = await listener.wait_ended()
            _log.error("a port has closed", extra={"address": listener.address, "cause": cause})
            closed.add(listener)
            report(True)
            await _reopen(listener)
            _log.info("the port is open again", extra={"address": listener.address})
            closed.remove(listener)
            report(bool(closed))

    try:
        async with asyncio.TaskGroup() as group:
            watchers = [group.create_task(watch(listener)) for listener in listeners]
            yield
            for watcher in watchers:
                watcher.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def _reopen(listener: Listener) -> None:
    for _ in range(_ATTEMPTS - 1):
        await asyncio.sleep(_PAUSE)
        with contextlib.suppress(StartError):
            return await listener.open()
    return await listener.open()
