"""Tells whether a text reached a prompt, for cases that have no placeholder to look for."""

import json
import re

# This table turns each byte that is not an ASCII letter, a digit, "_" or "-" into a space.
_TO_WORDS = re.sub(rb"[^\w-]", b" ", bytes(range(256)))


class WordSearch:
    """A prompt that can be searched with `in`.

    Only a text's longest ASCII word is looked for, since a template may trim, split or escape the
    rest. A text with no such word is looked for whole.
    """

    def __init__(self, prompt: str) -> None:
        self._prompt, self._words = prompt, set(_words(prompt))

    def __contains__(self, text: str) -> bool:
        if words := _words(text):
            return max(words, key=len) in self._words
        return text.strip() in self._prompt or json.dumps(text.strip())[1:-1] in self._prompt


def _words(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_TO_WORDS).split()
