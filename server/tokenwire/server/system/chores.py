"""Work that a process repeats for as long as it runs."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

_log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def keep_doing(chore: Callable[[], Awaitable[None]], pause: float) -> AsyncIterator[None]:
    """Run it after each pause, for the length of the block. A bug in one round stops no other."""

    async def repeat() -> None:
        while True:
            await asyncio.sleep(pause)
            try:
                await chore()
            except Exception:
                _log.exception("a background task met a bug")

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
