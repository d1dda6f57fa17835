"""Reports bad records, without a flood of messages for a file in which every record is bad."""

import json
from collections.abc import Callable, Iterable
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple, Self, TypeVar

from tokenwire.engine import InputError, UnsupportedError

_R = TypeVar("_R")
# If a file has no good record, and more bad ones than this, only the first is named.
_MAX_NAMED = 5
_HELD_IN_MEMORY = 1 << 20


class Fault(NamedTuple):
    """Why one record cannot be used."""

    cause: str


class UnreadableError(InputError):
    """A file cannot be read, or not to its end. The message does not name the file."""


def attempt(work: Callable[..., _R], *arguments: Any) -> _R | Fault:
    """Return `work(*arguments)`, or a `Fault` if the work fails because of a bad record."""
    try:
        return work(*arguments)
    except (InputError, UnsupportedError) as error:
        return Fault(str(error))


class FaultLog:
    """Reports the bad records of one file. Use it in a `with` block.

    It holds the messages back until the file has had a good record. If the file has none and many
    bad ones, it is probably of the wrong kind, and gets a single message.
    """

    def __init__(self, place: str, report: Callable[[str], None]) -> None:
        self._place, self._report = place, report
        self._held = SpooledTemporaryFile(_HELD_IN_MEMORY, "w+")  # noqa: SIM115, see __exit__
        self._first = ""
        self.good = self.bad = 0

    def add(self, unit: str, good: int, faults: Iterable[tuple[int, Fault]]) -> None:
        """Record one block's count of good records, and the number and fault of each bad one."""
        for number, fault in faults:
            message = f"{unit} {number}: {fault.cause}"
            self._first, self.bad = self._first or message, self.bad + 1
            print(json.dumps(message), file=self._held)
        self.good += good
        if self.good:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            if self.good or self.bad <= _MAX_NAMED:
                self._release()
            else:
                summary = f"none of its {self.bad:,} records can be used"
                self._report(f"{self._place}: {summary}. The first is {self._first}")

    def _release(self) -> None:
        """Report the messages that have been held back."""
        self._held.seek(0)
        for line in self._held:
            self._report(f"{self._place}, {json.loads(line)}")
        self._held.seek(0)
        self._held.truncate()
