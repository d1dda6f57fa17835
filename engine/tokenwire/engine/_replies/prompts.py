"""Finding the part of a reply that its prompt already holds, such as `<think>` or a prefill."""

import re

from tokenwire.engine._replies.format import Format
from tokenwire.engine._replies.phrases import Phrase, choice

# Enough characters to hold any cue.
_OVERLAP = 1024


def _after_cue(format: Format, text: str) -> str | None:
    """What follows the last cue, if there is one."""
    ends = [found.end() for cue in format.cues for found in _places(cue, text)]
    return text[max(ends) :] if ends else None


class PromptEnd:
    """Takes a prompt's text in pieces, and keeps those that belong to the reply."""

    def __init__(self, format: Format) -> None:
        self.pieces: list[str] = []
        self._format, self._overlap, self._has_cue = format, "", False

    def add(self, text: str) -> None:
        window, reasoning = self._overlap + text, self._format.reasoning
        self._overlap = window[-_OVERLAP:]
        if (begun := _after_cue(self._format, window)) is not None:
            self.pieces, self._has_cue = [begun], True
        # A prompt that the template did not lay out can still open the reasoning.
        elif reasoning and not self._has_cue and (starts := _places(reasoning.start, window)):
            self.pieces = [window[starts[-1].start() :]]
        elif self.pieces:
            self.pieces.append(text)


def _places(phrase: Phrase, text: str) -> list[re.Match[str]]:
    return list(choice(phrase, padding="").patterns[0].whole.finditer(text))
