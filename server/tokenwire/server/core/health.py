"""Whether a balancer should send this process calls."""

import asyncio


class Health:
    def __init__(self) -> None:
        self.serving = True
        self._changed = asyncio.Event()

    def set(self, *, serving: bool) -> None:
        self.serving = serving
        self._changed.set()
        self._changed.clear()

    async def differs_from(self, serving: bool) -> None:
        while self.serving == serving:
            await self._changed.wait()
