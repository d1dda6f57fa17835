"""Finding the part of a reply that its prompt already holds, such as `<think>` or a prefill."""

import re

from tokenwire.engine._replies.format import Format
from tokenwire.engine._replies.patterns import choice

# Enough characters to hold any cue.
_OVERLAP = 1024


def _after_cue(format: Format, text: str) -> str | None:
    """What follows the last cue, if there is one."""
    ends = [found.end() for found in _places(format.cues, text)]
    return text[max(ends) :] if ends else None


class PromptEnd:
    """Takes a prompt's text in pieces, and keeps those that belong to the reply."""

    def __init__(self, format: Format) -> None:
        self.pieces: list[str] = []
        self._format, self._overlap, self._has_cue = format, "", False

    def add(self, text: str) -> None:
        window, starts = self._overlap + text, self._format.reasoning.starts
        self._overlap = window[-_OVERLAP:]
        if (begun := _after_cue(self._format, window)) is not None:
            self.pieces, self._has_cue = [begun], True
        # A prompt that the template did not lay out can still open the reasoning.
        elif not self._has_cue and (places := _places(starts, window)):
            self.pieces = [window[max(found.start() for found in places) :]]
        elif self.pieces:
            self.pieces.append(text)


def _places(markers: tuple[str, ...], text: str) -> list[re.Match[str]]:
    patterns = choice(*map(str.strip, markers), is_spaced=False).patterns
    return [found for pattern in patterns for found in pattern.whole.finditer(text)]
