"""The interface of a tracer, which the server can import without OpenTelemetry."""

from collections.abc import Callable, Iterable
from typing import Protocol

from tokenwire.server.errors import Code


class Trace(Protocol):
    """One call's span."""

    id: str

    def add(self, name: str, start: int, end: int, place: str) -> None:
        """Record a finished part of the call as a child span, such as its time in the queue.

        `start` and `end` come from `time.time_ns`. `place` is "loop", "pool" or "worker".
        """

    def end(self, code: Code, tokenizer: str) -> None:
        """End the span, with the call's status and its tokenizer's name."""


class Tracer(Protocol):
    """A source of spans, one for each call."""

    def start(self, method: str, headers: Callable[[str], Iterable[str]]) -> Trace:
        """Start a call's span. `headers` returns the values of a request header."""

    def close(self) -> None:
        """Export the remaining spans. This blocks."""
