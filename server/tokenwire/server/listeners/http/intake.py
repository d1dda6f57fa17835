"""The limits on requests that are still arriving, or being inflated."""

from tokenwire.server.errors import Code, HttpError, StatusError
from tokenwire.server.settings import Settings

# A small request is let in however full the room is, as it is to the loop.
_SMALL = 32 * 1024


class Intake:
    """Those of a whole process. `held` is the bytes that they have so far."""

    def __init__(self, settings: Settings) -> None:
        self.largest, self._room = settings.max_request_bytes, settings.max_queue_bytes
        self.held = 0

    def check(self, size: int) -> None:
        if size > self.largest:
            what = f"the request is larger than --max-request-bytes ({self.largest:,})"
            raise HttpError(Code.RESOURCE_EXHAUSTED, f"{what}: send less at a time", 413)

    def grow(self, before: int, size: int) -> None:
        """One request now holds `size` bytes. Alone, it may take any room."""
        others = self.held - before
        if size > max(before, _SMALL) and others and others + size > self._room:
            message = "the server is busy, with --max-queue-bytes arriving: try again later"
            raise StatusError(Code.RESOURCE_EXHAUSTED, message)
        self.held = others + size
