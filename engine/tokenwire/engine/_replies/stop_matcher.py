"""Ends a reply's content at a stop string, and trims the white space at its end.

With the stop string `END`, the pieces `Hi E` and `ND!` release `Hi`, and then the reply stops.
"""

from tokenwire.engine import _native
from tokenwire.engine._decoding.stops import StopRules
from tokenwire.engine._replies.trimming import Trimmer


class StopMatcher:
    """Filters one reply's content, and holds back what may not belong to the final text."""

    __slots__ = ("_stops", "_tail", "_trimmer")

    def __init__(self, stops: StopRules) -> None:
        self._stops = stops
        # `_tail` may be the start of a stop string. `_trimmer` holds the white space before it,
        # which is dropped if the content ends there.
        self._tail, self._trimmer = "", Trimmer(begun=True)

    @property
    def size(self) -> int:
        """The bytes of white space that are held back."""
        return self._trimmer.size

    @property
    def is_empty(self) -> bool:
        """Whether no text is held back."""
        return not self._tail and not self._trimmer.size

    def add(self, text: str, count: int) -> tuple[str, str | None]:
        """Return the content that this text releases, and the stop string if one ends it.

        `count` is the number of ids so far, since `min_tokens` disables earlier stops.
        """
        stops, seen, window = self._stops, len(self._tail), self._tail + text
        if not (match := stops.first_match(window, seen)) or not stops.apply(count):
            return self._release(text), None
        stop, end = match
        if stops.include:
            return self._trimmer.flush() + window[seen:end], stop
        return self._trimmer.add(window[: end - len(stop)]), stop

    def catch_up(self, text: str) -> None:
        """Take the content that the kernel has read, and has released as far as it could."""
        # The kernel holds back at most MATCHED_START characters of a stop string, so only that many
        # need searching. Searching all the text would be slow.
        start = max(len(text) - _native.kernel.MATCHED_START, 0)
        self._trimmer.add(text[:start])
        self._release(text[start:])

    def _release(self, text: str) -> str:
        """Take text that ends no stop string. Return the content that need not be held back."""
        window = self._tail + text
        self._tail = self._stops.open_tail(window)
        free = text if self._stops.include else window[: len(window) - len(self._tail)]
        return self._trimmer.add(free)

    def close(self) -> str:
        """Return the held-back start of a stop string, which the reply never completed."""
        return "" if self._stops.include else self._trimmer.add(self._tail)
