"""The end of a reply's content: at a stop string, and without white space."""

from tokenwire.engine._decoding.stops import StopRules
from tokenwire.engine._replies.trimming import Trimmer


class Watch:
    __slots__ = ("_stops", "_tail", "_trimmer")

    def __init__(self, stops: StopRules) -> None:
        self._stops = stops
        # What may be the start of a stop string, and the white space that would then end the text.
        self._tail, self._trimmer = "", Trimmer(begun=True)

    @property
    def size(self) -> int:
        """The bytes of white space that it holds."""
        return self._trimmer.size

    @property
    def is_empty(self) -> bool:
        return not self._tail and not self._trimmer.size

    def add(self, text: str, count: int) -> tuple[str, str | None]:
        """Return the content that is let through, and the stop string if one ends it."""
        stops, seen, window = self._stops, len(self._tail), self._tail + text
        if not (match := stops.first_match(window, seen)) or not stops.apply(count):
            return self.let_through(text), None
        stop, end = match
        if stops.include:
            return self._trimmer.flush() + window[seen:end], stop
        return self._trimmer.add(window[: end - len(stop)]), stop

    def let_through(self, text: str) -> str:
        """Take text in which no stop string counts, and return the content that is let through."""
        window = self._tail + text
        self._tail = self._stops.open_tail(window)
        free = text if self._stops.include else window[: len(window) - len(self._tail)]
        return self._trimmer.add(free)

    def close(self) -> str:
        return "" if self._stops.include else self._trimmer.add(self._tail)
