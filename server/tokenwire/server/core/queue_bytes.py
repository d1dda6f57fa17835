"""Counting the bytes that a serving process holds for its callers, for `--max-queue-bytes`.

A call's bytes pass through four stages: the request arrives, the request is queued for workers, the
workers' results are gathered, and the response waits to be read.

The limit applies to each stage separately. With one sum, a full queue would refuse the responses of
its own finished work, and a few callers who never read would keep everyone else from the workers.
"""

from tokenwire.server.errors import Code, StatusError

# A message of up to this size is not counted on its way in or out. So health checks, the steps of
# streams and short calls are answered however much the other callers hold.
SMALL_MESSAGE = 32 * 1024


class QueueStage:
    """The bytes that all calls together hold in one stage."""

    def __init__(self, limit: int, contents: str) -> None:
        self.limit, self._contents = limit, contents
        self.held = 0

    def has_room(self, size: int, own: int = 0) -> bool:
        """Return whether a message fits, given that its own call already holds `own` bytes.

        If no other call holds anything, any message fits. Otherwise a message that is larger than
        the limit would be refused as "busy" forever.
        """
        return self.held == own or not self.is_over(size - own)

    def is_over(self, more: float = 0) -> bool:
        """Return whether the stage would exceed its limit with that many more bytes."""
        return self.held + more > self.limit

    def busy(self) -> StatusError:
        """Return the error for a call that this stage has no room for."""
        message = f"the server is busy, with --max-queue-bytes of {self._contents}: try again later"
        return StatusError(Code.RESOURCE_EXHAUSTED, message)


class Share:
    """The bytes that one call holds in a stage. Its owner must call `clear` when it is done."""

    __slots__ = ("_stage", "size")

    def __init__(self, stage: QueueStage) -> None:
        self._stage, self.size = stage, 0

    def add(self, size: int) -> None:
        """Count one more message, or raise RESOURCE_EXHAUSTED if other calls leave no room."""
        if not self._stage.has_room(size, own=self.size):
            raise self._stage.busy()
        self.force(size)

    def force(self, size: int) -> None:
        """Count bytes even if there is no room, because it is too late to refuse them."""
        self._stage.held += size
        self.size += size

    def remove(self, size: int) -> None:
        """Stop counting that many bytes."""
        self._stage.held -= size
        self.size -= size

    def clear(self) -> None:
        """Stop counting all of this call's bytes."""
        self.remove(self.size)


class QueueBytes:
    """The four stages of one serving process."""

    def __init__(self, limit: int) -> None:
        self.arriving = QueueStage(limit, "requests arriving")
        self.queued = QueueStage(limit, "work waiting")
        # This stage refuses nothing. Over its limit, the pool finishes batches one at a time.
        self.gathering = QueueStage(limit, "results being gathered")
        self.unread = QueueStage(limit, "responses that callers have yet to read")
