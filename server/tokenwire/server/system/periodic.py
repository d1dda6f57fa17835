"""Work that a process repeats in the background for as long as it runs."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

_log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def keep_doing(work: Callable[[], Awaitable[None]], pause: float) -> AsyncIterator[None]:
    """Call `work` after each `pause` seconds until the block ends. A failure is only logged."""

    async def repeat() -> None:
        while True:
            await asyncio.sleep(pause)
            try:
                await work()
            except Exception:
                _log.exception("a background task met a bug")

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
