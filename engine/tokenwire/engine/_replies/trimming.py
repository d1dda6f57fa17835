"""`str.strip` for text that comes in pieces."""

_SHORT = 48


class Trimmer:
    __slots__ = ("_held", "_trims_end", "begun")

    def __init__(self, *, begun: bool = False, trims_end: bool = True) -> None:
        self.begun, self._trims_end = begun, trims_end
        self._held: list[str] = []

    def add(self, text: str) -> str:
        """What the piece releases. White space waits until something follows it."""
        if not self.begun:
            text = text.lstrip()
            self.begun = bool(text)
        kept = text.rstrip() if self._trims_end else text
        released = kept
        if kept and self._held:
            released = "".join(self._held) + kept
            self._held.clear()
        if len(kept) < len(text):
            self._held.append(text[len(kept) :])
        return released

    def flush(self) -> str:
        held, self._held = self._held, []
        return "".join(held)

    def save(self) -> str | None:
        """Its state, with no "|" in it. None if it holds more white space than often recurs."""
        if len(self._held) > _SHORT or sum(map(len, self._held)) > _SHORT:
            return None
        return "".join(self._held) if self.begun else "-"

    def restore(self, state: str) -> None:
        self.begun = state != "-"
        self._held = [state] if state and self.begun else []
