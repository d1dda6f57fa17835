"""Finding added tokens: text that becomes one id before the model sees it."""

import re
from collections.abc import Callable, Iterator

from tokenwire.engine._options import AddedToken
from tokenwire.engine._text.unicode import charset


class Finder:
    """Finds a set of added tokens in text: the leftmost first, and the longest there."""

    def __init__(self, tokens: dict[str, tuple[int, AddedToken]]) -> None:
        self.tokens = tokens
        self._lengths = sorted({len(text) for text in tokens}, reverse=True)
        initials = "".join({re.escape(text[0]) for text in tokens})
        self._initial = re.compile(f"[{initials}]" if tokens else "(?!)")

    def split(
        self, text: str, is_plain: Callable[[int, int], bool]
    ) -> Iterator[tuple[int, int, int | None]]:
        """Spans of the text, each with its token's id, or None for the text between tokens.

        A special token is passed over where `is_plain` holds for its span.
        """
        done = 0
        for start, end in self._matches(text):
            id, token = self.tokens[text[start:end]]
            if token.special and is_plain(start, end):
                continue
            if token.single_word and _touches_word(text, start, end):
                continue
            if token.lstrip:
                start = max(start, done)
                while start > done and text[start - 1] in charset("whitespace"):
                    start -= 1
            if token.rstrip:
                end = max(end, done)  # a run that the last token took in is not walked again
                while end < len(text) and text[end] in charset("whitespace"):
                    end += 1
            if done < start:
                yield done, start, None
            if start < end:
                yield start, end, id
            done = end
        if done < len(text):
            yield done, len(text), None

    def _matches(self, text: str) -> Iterator[tuple[int, int]]:
        position = 0
        while initial := self._initial.search(text, position):
            start, position = initial.span()
            for length in self._lengths:
                if start + length <= len(text) and text[start : start + length] in self.tokens:
                    position = start + length
                    yield start, position
                    break


def _touches_word(text: str, start: int, end: int) -> bool:
    neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
    return any(char in charset("word") for char in neighbours)
