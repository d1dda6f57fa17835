"""Whether a load balancer should send calls to this serving process."""

import asyncio
from typing import Literal

Trouble = Literal["stopping", "no workers", "closed port"]


class Health:
    """The current reasons not to send calls here, which the health checks report."""

    def __init__(self) -> None:
        self._troubles: set[Trouble] = set()
        self._changed = asyncio.Event()

    @property
    def serving(self) -> bool:
        """Whether the process has no trouble, and so reports SERVING."""
        return not self._troubles

    def set(self, trouble: Trouble, present: bool) -> None:
        """Record that a trouble has begun or ended, and wake those who watch the health."""
        (self._troubles.add if present else self._troubles.discard)(trouble)
        self._changed.set()
        self._changed.clear()

    async def differs_from(self, serving: bool) -> None:
        """Wait until `self.serving` is different from the given value."""
        while self.serving == serving:
            await self._changed.wait()
