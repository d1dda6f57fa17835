"""Whether a balancer should send this process calls."""

import asyncio
from typing import Literal

Trouble = Literal["stopping", "no workers", "closed port"]


class Health:
    def __init__(self) -> None:
        self._troubles: set[Trouble] = set()
        self._changed = asyncio.Event()

    @property
    def serving(self) -> bool:
        return not self._troubles

    def set(self, trouble: Trouble, present: bool) -> None:
        (self._troubles.add if present else self._troubles.discard)(trouble)
        self._changed.set()
        self._changed.clear()

    async def differs_from(self, serving: bool) -> None:
        while self.serving == serving:
            await self._changed.wait()
