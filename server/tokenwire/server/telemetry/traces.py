"""What the server asks of a tracer."""

from collections.abc import Callable, Iterable
from typing import Protocol

from tokenwire.server.errors import Code


class Trace(Protocol):
    """One call's span."""

    id: str

    def add(self, name: str, start: int, end: int, place: str) -> None:
        """A part of the call that is over. Times are those of `time.time_ns`."""

    def end(self, code: Code, tokenizer: str) -> None: ...


class Tracer(Protocol):
    def start(self, method: str, headers: Callable[[str], Iterable[str]]) -> Trace: ...

    def close(self) -> None:
        """Send what is left. It blocks."""
