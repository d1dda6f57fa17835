"""`str.strip` for text that comes in pieces."""

from tokenwire.engine._replies.held import Held

_SHORT = 48


class Trimmer:
    __slots__ = ("_held", "_trims_end", "begun")

    def __init__(self, *, begun: bool = False, trims_end: bool = True) -> None:
        self.begun, self._trims_end = begun, trims_end
        self._held = Held()

    @property
    def size(self) -> int:
        """The bytes of white space that it holds."""
        return len(self._held)

    def add(self, text: str) -> str:
        """Return what the piece releases. White space waits until something follows it."""
        if not self.begun:
            text = text.lstrip()
            self.begun = bool(text)
        kept = text.rstrip() if self._trims_end else text
        released = self._held.release() + kept if kept and self._held else kept
        if len(kept) < len(text):
            self._held.add(text[len(kept) :])
        return released

    def flush(self) -> str:
        return self._held.release()

    def save(self) -> str | None:
        """Return its state, with no "|" in it. None if it holds more white space than is usual."""
        if len(self._held) > _SHORT:
            return None
        return str(self._held) if self.begun else "-"

    def restore(self, state: str) -> None:
        self.begun = state != "-"
        self._held = Held(state if self.begun else "")
