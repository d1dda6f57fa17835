r"""Strips the white space around text that arrives in pieces, as `str.strip` does for whole text.

The pieces `"\nHi "`, `"there"` and `"\n"` release `"Hi"`, `" there"` and nothing.
"""

from tokenwire.engine._replies.text_buffer import TextBuffer

# Where the text so far ends: at the start of a line, in a sentence, or right after a word.
_LINE, _SENTENCE, _WORD = "LSW"
# Text after one of these characters is quoted or emphasized, so it counts as part of a sentence.
_QUOTING = tuple("`*(\"'")


class Trimmer:
    """Trims one reply's reasoning or content, and remembers how that text ends so far.

    1. `add` drops leading white space, and holds trailing white space back until more text follows.
    2. `in_sentence` tells the reader whether the next marker is in the middle of a sentence, as in
       `Use <think> here`. The trimmer tracks this because it already examines the end of each
       piece.
    """

    __slots__ = ("_held", "_place", "_trims_end", "begun")

    def __init__(self, *, begun: bool = False, trims_end: bool = True) -> None:
        """`begun` says that the start is past, so leading white space is kept.

        Without `trims_end`, trailing white space is released at once.
        """
        self.begun, self._trims_end = begun, trims_end
        self._held, self._place = TextBuffer(), _LINE

    @property
    def in_sentence(self) -> bool:
        """Whether the text ends in a space or a quote, so a marker here may be a mere mention."""
        return self._place == _SENTENCE

    @property
    def size(self) -> int:
        """The bytes of white space that are held back."""
        return len(self._held)

    def add(self, text: str) -> str:
        """Take the next piece, and return the text that it releases."""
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
        """Return the white space that is held back, for a caller that wants to keep it."""
        return self._held.release()
