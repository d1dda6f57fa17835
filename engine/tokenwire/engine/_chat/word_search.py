"""Telling whether a text got into a prompt, where there is no marker word to look for."""

import json
import re

# Turns each byte that is not an ASCII letter, a digit, "_" or "-" into a space.
_TO_WORDS = re.sub(rb"[^\w-]", b" ", bytes(range(256)))


class WordSearch:
    """Goes by a text's longest word, since a template may trim, split or escape the rest of it."""

    def __init__(self, prompt: str) -> None:
        self._prompt, self._words = prompt, set(_words(prompt))

    def __contains__(self, text: str) -> bool:
        if words := _words(text):
            return max(words, key=len) in self._words
        return text.strip() in self._prompt or json.dumps(text.strip())[1:-1] in self._prompt


def _words(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_TO_WORDS).split()
