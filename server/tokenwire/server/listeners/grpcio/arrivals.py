"""The limit on unary requests that grpcio is still receiving.

grpcio tells nothing about a request until all of it has arrived, and does not bound what it holds
meanwhile. So each unfinished request is taken to be as large as the last few.
"""

from collections.abc import Awaitable, Callable
from time import monotonic

from tokenwire.server.core.queue_bytes import Stage

# This many requests are received at once, however large they are expected to be.
_ALWAYS_RECEIVED = 32
_SAMPLING_INTERVAL = 0.25


class Arrivals:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._count = 0
        self._usual_size = 0.0
        self._next_sample = 0.0

    async def receive(self, read: Callable[[], Awaitable[bytes | None]]) -> bytes | None:
        """Read one request, or refuse it unread if too many bytes are already on their way in."""
        stage, count = self._stage, self._count
        if count >= _ALWAYS_RECEIVED and stage.is_over(count * self._usual_size):
            if monotonic() < self._next_sample:
                raise stage.busy()
            # With none read the estimate could never fall, and stalled callers would lock all out.
            self._next_sample = monotonic() + _SAMPLING_INTERVAL
        self._count += 1
        try:
            raw = await read()
        finally:
            self._count -= 1
        if raw is not None:
            self._usual_size += (len(raw) - self._usual_size) / 16
        return raw
