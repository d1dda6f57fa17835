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

    def add(self, text: str, count: int) -> tuple[str, str | None]:
        """The content that is let through, and the string that matched, be it too early to stop."""
        stops, seen, window = self._stops, len(self._tail), self._tail + text
        if not stops.strings:
            return self._trimmer.add(text), None
        stop, end = stops.first_match(window, seen) or (None, 0)
        if stop and stops.apply(count):
            if stops.include:
                return self._trimmer.flush() + window[seen:end], stop
            return self._trimmer.add(window[: end - len(stop)]), stop
        self._tail = stops.open_tail(window)
        free = text if stops.include else window[: len(window) - len(self._tail)]
        return self._trimmer.add(free), stop

    def close(self) -> str:
        return "" if self._stops.include else self._trimmer.add(self._tail)

    def save(self) -> str | None:
        held = self._trimmer.save()
        return None if held is None else f"{held}|{self._tail}"

    def restore(self, state: str) -> None:
        held, _, self._tail = state.partition("|")
        self._trimmer.restore(held)
