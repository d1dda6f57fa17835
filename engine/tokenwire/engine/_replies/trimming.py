"""`str.strip` for text that comes in pieces."""

from tokenwire.engine._replies.held import Held

# Where the text so far ends: at the start of a line, in a sentence, or right after a word.
_LINE, _SENTENCE, _WORD = "LSW"
# Text after one of these is quoted or stressed, and so counts as part of a sentence.
_QUOTING = tuple("`*(\"'")


class Trimmer:
    __slots__ = ("_held", "_place", "_trims_end", "begun")

    def __init__(self, *, begun: bool = False, trims_end: bool = True) -> None:
        self.begun, self._trims_end = begun, trims_end
        self._held, self._place = Held(), _LINE

    @property
    def in_sentence(self) -> bool:
        """Whether what comes next follows a space or a quote, and so may only be mentioned."""
        return self._place == _SENTENCE

    @property
    def size(self) -> int:
        """The bytes of white space that it holds."""
        return len(self._held)

    def add(self, text: str) -> str:
        """Return what the piece releases. White space waits until something follows it."""
        if not self.begun:
            text = text.lstrip()
            self.begun = bool(text)
        words = text.rstrip()
        if text.endswith("\n"):
            self._place = _LINE
        elif text:
            self._place = _WORD if words == text and not text.endswith(_QUOTING) else _SENTENCE
        kept = words if self._trims_end else text
        released = self._held.release() + kept if kept and self._held else kept
        if len(kept) < len(text):
            self._held.add(text[len(kept) :])
        return released

    def flush(self) -> str:
        return self._held.release()
