"""Describes calls as scripts: generators that say what to send, and never touch the network.

A script yields an action, such as `UnaryCall`. A driver (in `_sync` or `_async`) performs the
action, and then either sends the response into the script or throws a `ClientError` into it. This
way, retrying and resuming are written once for both clients.
"""

import inspect
import math
import random
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, TypeVar, get_args

from google.protobuf.message import Message
from grpc import StatusCode

from ._errors import ClientError, DeadlineExceededError, UnavailableError

T = TypeVar("T")

_FIRST_PAUSE = 0.005
_LONGEST_PAUSE = 0.25
_MAX_SEARCH_TRIES = 32
# Round robin uses only the replicas that are connected. After the quick tries the search slows
# down, so that other replicas have time to connect.
_QUICK_TRIES, _SEARCH_PAUSE = 8, 0.04


@dataclass(slots=True)
class UnaryCall:
    """The action of making a unary call. Its result is the response."""

    method: str
    request: Message | bytes
    timeout: float | None
    ignores_health: bool


@dataclass(slots=True)
class OpenStream:
    """The action of starting a streaming call, after cancelling the current one if there is one."""

    method: str
    timeout: float | None
    ignores_health: bool


@dataclass(slots=True)
class Exchange:
    """The action of queueing requests on the stream, and then reading one response.

    A request of None half-closes the stream. The result is None if the stream has ended.
    """

    requests: Sequence[Message | None]


@dataclass(slots=True)
class Pause:
    """The action of sleeping."""

    seconds: float


Action = UnaryCall | OpenStream | Exchange | Pause
Script = Generator[Action, Any, T]


class RetryPolicy:
    """The deadline of one call or stream, and how long it keeps looking for a replica."""

    def __init__(self, timeout: float | None, retry_for: float) -> None:
        self._deadline = (
            None if timeout is None or timeout == math.inf else time.monotonic() + timeout
        )
        self._retry_for = retry_for
        # Whether the current attempt may go to a replica that says NOT_SERVING. Every third attempt
        # may, since such a replica still answers for a while. It may be the only replica, or the
        # address may be a proxy that has healthy replicas behind it.
        self.ignores_health = False

    def time_left(self) -> float | None:
        """Return the seconds until the deadline, or None if there is no deadline."""
        return None if self._deadline is None else self._deadline - time.monotonic()

    def can_wait(self, seconds: float, total: float) -> bool:
        """Whether there is time for a pause of `seconds`, which brings all pauses to `total`.

        As much time again must remain afterwards. Otherwise the caller would get a deadline error,
        and not the error that was the reason to wait.
        """
        time_left = self.time_left()
        return total <= self._retry_for and (time_left is None or time_left > 2 * seconds)

    def retrying(self, attempt: Callable[[], Script[T]], *lost: StatusCode) -> Script[T]:
        """Run `attempt` again, with growing pauses, for as long as it fails with a `lost` status.

        It gives up `retry_for` seconds after the first failure. Retrying is always safe, since no
        RPC has side effects.
        """
        give_up = None
        pause = _FIRST_PAUSE
        health_choices = cycle([False, False, True])
        while True:
            self.ignores_health = next(health_choices)
            try:
                return (yield from attempt())
            except ClientError as error:
                if error.code not in lost:
                    raise
                give_up = give_up or time.monotonic() + self._retry_for
                if time.monotonic() >= give_up:
                    # Our own channel may have refused the call because every replica is
                    # NOT_SERVING. Such a replica still answers, so the last attempt may go to it.
                    if self.ignores_health:
                        raise
                    health_choices = cycle([True])
                    continue
                # The deadline's own error would hide why nothing got through.
                if (time_left := self.time_left()) is not None and time_left <= pause:
                    raise DeadlineExceededError(f"timed out while retrying: {error}") from None
            # Without jitter, all the streams of a lost replica would reach the next one at once.
            yield Pause(random.uniform(pause / 2, pause))
            pause = min(pause * 2, _LONGEST_PAUSE)


class VersionSearch:
    """A search for a replica that has the pinned version of a tokenizer.

    A client does not know how many replicas there are, so it makes a fixed number of tries, and
    gRPC's round robin sends each to the next replica.
    """

    def __init__(self, policy: RetryPolicy) -> None:
        self._policy, self._tries = policy, 1

    def pause(self) -> Script[None]:
        """Wait before the next try, if the quick tries are used up and there is time to wait."""
        pauses = self._tries - _QUICK_TRIES
        if pauses > 0 and self._policy.can_wait(_SEARCH_PAUSE, pauses * _SEARCH_PAUSE):
            yield Pause(_SEARCH_PAUSE)

    def tries_again(self, code: StatusCode | None) -> bool:
        """Count a try that failed with `code`, and return whether to try the next replica."""
        if code not in (StatusCode.FAILED_PRECONDITION, StatusCode.NOT_FOUND):
            return False
        self._tries += 1
        return self._tries <= _MAX_SEARCH_TRIES


def signature_as_method(script: Callable[..., Script[Any]]) -> inspect.Signature:
    """Return a script's signature as `help` should show it, with `T` in place of `Script[T]`."""
    signature = inspect.signature(script)
    return signature.replace(return_annotation=get_args(signature.return_annotation)[-1])


def expect_response(*requests: Message | None) -> Script[Any]:
    """Send the requests on the stream, and return the next response, which must exist."""
    response = yield Exchange(requests)
    if response is None:
        raise UnavailableError("the stream ended before its response")
    return response
