"""`--max-queue-bytes`: all counting of the messages that a serving process holds for its callers.

A call's bytes pass through four stages: its request arrives, the request is queued for workers,
their results are gathered, and the response waits to be read. The limit applies to each stage by
itself. With one sum, a full queue would refuse the responses of its own finished work, and a few
callers who never read would keep everyone else from the workers.
"""

from tokenwire.server.errors import Code, StatusError

# A message of up to this size is not counted on its way in or out. So health checks, the steps of
# streams and short calls are answered however much the other callers hold.
SMALL_MESSAGE = 32 * 1024


class Stage:
    """The bytes that all calls together hold in one stage."""

    def __init__(self, limit: int, contents: str) -> None:
        self.limit, self._contents = limit, contents
        self.held = 0

    def has_room(self, size: int, own: int = 0) -> bool:
        """Whether a message fits beside what other calls hold. `own` is what its call holds.

        A message that would be alone always fits, or it could be refused for ever as "busy".
        """
        return self.held == own or not self.is_over(size - own)

    def is_over(self, more: float = 0) -> bool:
        """Whether the stage would be past its limit with that many more bytes."""
        return self.held + more > self.limit

    def busy(self) -> StatusError:
        message = f"the server is busy, with --max-queue-bytes of {self._contents}: try again later"
        return StatusError(Code.RESOURCE_EXHAUSTED, message)


class Share:
    """The bytes that one call holds in a stage. Its owner must `clear` it in the end."""

    __slots__ = ("_stage", "size")

    def __init__(self, stage: Stage) -> None:
        self._stage, self.size = stage, 0

    def add(self, size: int) -> None:
        """Count one more message, or raise RESOURCE_EXHAUSTED if other calls leave no room."""
        if not self._stage.has_room(size, own=self.size):
            raise self._stage.busy()
        self.force(size)

    def force(self, size: int) -> None:
        """Count bytes that are too late to refuse."""
        self._stage.held += size
        self.size += size

    def remove(self, size: int) -> None:
        self._stage.held -= size
        self.size -= size

    def clear(self) -> None:
        self.remove(self.size)


class QueueBytes:
    """The four stages of one serving process."""

    def __init__(self, limit: int) -> None:
        self.arriving = Stage(limit, "requests arriving")
        self.queued = Stage(limit, "work waiting")
        # It refuses nothing. Past its limit, the pool finishes batches one at a time.
        self.gathering = Stage(limit, "results being gathered")
        self.unread = Stage(limit, "responses that callers have yet to read")
