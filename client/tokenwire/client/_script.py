"""Calls as scripts: generators that say what to send, and never touch the network.

A script yields an action. Its driver carries that out, then sends the reply into the script, or
throws the `ClientError` into it. So retrying and resuming are written once for both clients.
"""

import math
import random
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, TypeVar

from google.protobuf.message import Message
from grpc import StatusCode

from ._errors import ClientError, DeadlineExceededError, UnavailableError

T = TypeVar("T")

_FIRST_PAUSE = 0.005
_LONGEST_PAUSE = 0.25
_MOST_REPLICAS = 32
# Turns go only to replicas that are connected, so after these the search slows to let others join.
_QUICK_TRIES, _SEARCH_PAUSE = 8, 0.04


@dataclass(slots=True)
class Unary:
    """Make a unary call, and give its reply."""

    method: str
    request: Message | bytes
    timeout: float | None
    anywhere: bool


@dataclass(slots=True)
class Dial:
    """Drop the current stream, if there is one, and start another."""

    method: str
    timeout: float | None
    anywhere: bool


@dataclass(slots=True)
class Turn:
    """Queue requests on the stream (None half-closes it). Give one reply, or None at its end."""

    requests: Sequence[Message | None]


@dataclass(slots=True)
class Pause:
    seconds: float


Action = Unary | Dial | Turn | Pause
Script = Generator[Action, Any, T]


class Budget:
    """The time that one call or stream may take, and how long it waits for a replica."""

    def __init__(self, timeout: float | None, retry_for: float) -> None:
        self._deadline = (
            None if timeout is None or timeout == math.inf else time.monotonic() + timeout
        )
        self._retry_for = retry_for
        # Whether this attempt may go to a replica that says NOT_SERVING. Every third one may: such
        # a replica still answers for a while, and it may be the only one, or stand for a proxy.
        self.anywhere = False

    def left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    def can_wait(self, seconds: float, in_all: float) -> bool:
        """With as long again to spare, so that the deadline does not hide the reason to wait."""
        left = self.left()
        return in_all <= self._retry_for and (left is None or left > 2 * seconds)

    def retrying(self, attempt: Callable[[], Script[T]], *lost: StatusCode) -> Script[T]:
        """Run `attempt` until it gets past the `lost` statuses. No method has side effects."""
        give_up = None
        pause = _FIRST_PAUSE
        places = cycle([False, False, True])
        while True:
            self.anywhere = next(places)
            try:
                return (yield from attempt())
            except ClientError as error:
                if error.code not in lost:
                    raise
                give_up = give_up or time.monotonic() + self._retry_for
                if time.monotonic() >= give_up:
                    # Our own channel may have refused the call because every replica is
                    # NOT_SERVING. Such a replica still answers, so the last attempt may go to it.
                    if self.anywhere:
                        raise
                    places = cycle([True])
                    continue
                # The deadline's own error would hide why nothing got through.
                if (left := self.left()) is not None and left <= pause:
                    raise DeadlineExceededError(f"timed out while retrying: {error}") from None
            # Jitter, or every stream of a lost replica would land on the next in one instant.
            yield Pause(random.uniform(pause / 2, pause))
            pause = min(pause * 2, _LONGEST_PAUSE)


class Search:
    """For a replica that has a pinned version. A client does not know how many there are."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._tries = budget, 1

    def pause(self) -> Script[None]:
        """Before the next try."""
        pauses = self._tries - _QUICK_TRIES
        if pauses > 0 and self._budget.can_wait(_SEARCH_PAUSE, pauses * _SEARCH_PAUSE):
            yield Pause(_SEARCH_PAUSE)

    def goes_on(self, code: StatusCode | None) -> bool:
        """Whether to try the next replica, after this one's answer."""
        if code not in (StatusCode.FAILED_PRECONDITION, StatusCode.NOT_FOUND):
            return False
        self._tries += 1
        return self._tries <= _MOST_REPLICAS


def expect_reply(*requests: Message | None) -> Script[Any]:
    reply = yield Turn(requests)
    if reply is None:
        raise UnavailableError("the stream ended before its reply")
    return reply
