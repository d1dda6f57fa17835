"""Limiting the bytes of the unary requests that grpcio is still receiving.

grpcio tells us nothing about a request until all of it has arrived, and does not limit what it
holds meanwhile. So each unfinished request is assumed to be as large as the recent ones were.
"""

from collections.abc import Awaitable, Callable
from time import monotonic

from tokenwire.server.core.queue_bytes import QueueStage

# This many requests are received at once, however large they are expected to be.
_ALWAYS_RECEIVED = 32
_SAMPLING_INTERVAL = 0.25


class Arrivals:
    """The number of requests that are being received, and a moving average of their sizes."""

    def __init__(self, stage: QueueStage) -> None:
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
            # One request is let through now and then. If none were read, the estimate could never
            # fall, and stalled callers would lock everyone else out.
            self._next_sample = monotonic() + _SAMPLING_INTERVAL
        self._count += 1
        try:
            raw = await read()
        finally:
            self._count -= 1
        if raw is not None:
            self._usual_size += (len(raw) - self._usual_size) / 16
        return raw
