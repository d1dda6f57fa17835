r"""Finds the start of a reply inside its prompt, such as `<think>` or a prefilled message.

In a prompt that ends with `<|im_start|>assistant\n<think>\n`, the *cue* is `<|im_start|>assistant`,
and the text after the cue belongs to the reply.
"""

import re

from tokenwire.engine._replies.format import ReplyFormat
from tokenwire.engine._replies.patterns import one_of

# Enough characters to hold any cue.
_OVERLAP = 1024


def _after_cue(format: ReplyFormat, text: str) -> str | None:
    """Return the text after the last cue, or None if there is no cue."""
    ends = [found.end() for found in _places(format.cues, text)]
    return text[max(ends) :] if ends else None


class PromptEnd:
    """Takes a prompt's text in pieces, and keeps in `pieces` the text that belongs to the reply."""

    def __init__(self, format: ReplyFormat) -> None:
        self.pieces: list[str] = []
        self._format, self._overlap, self._has_cue = format, "", False

    def add(self, text: str) -> None:
        """Take the next piece of the prompt. A cue in it discards the pieces that were kept."""
        window, starts = self._overlap + text, self._format.reasoning.starts
        self._overlap = window[-_OVERLAP:]
        if (begun := _after_cue(self._format, window)) is not None:
            self.pieces, self._has_cue = [begun], True
        # A prompt that was not made by the template has no cue, but can still open the reasoning.
        elif not self._has_cue and (places := _places(starts, window)):
            self.pieces = [window[max(found.start() for found in places) :]]
        elif self.pieces:
            self.pieces.append(text)


def _places(markers: tuple[str, ...], text: str) -> list[re.Match[str]]:
    patterns = one_of(*map(str.strip, markers), is_spaced=False).patterns
    return [found for pattern in patterns for found in pattern.whole.finditer(text)]
