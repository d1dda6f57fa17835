"""Finds added tokens, whose text becomes one id before the model sees it."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator

from tokenwire.engine._options import AddedToken
from tokenwire.engine._text.unicode import charset

_LONGER = range(2, sys.maxsize)


class StringSearcher:
    """Searches for any of a set of strings, taking the leftmost match and the longest one there."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = frozenset(texts)
        self._lengths = sorted(set(map(len, self._texts)), reverse=True)
        # A regex for the first two characters rules out most positions quickly. Testing only the
        # first character would stop at every `<` of an HTML page.
        alone, first, second = (
            "".join({re.escape(text[at]) for text in self._texts if len(text) in sizes})
            for at, sizes in ((0, [1]), (0, _LONGER), (1, _LONGER))
        )
        heads = [f"[{alone}]"] * bool(alone) + [f"[{first}](?=[{second}])"] * bool(first)
        self._head = re.compile("|".join(heads) or "(?!)")

    def find_all(
        self, text: str, skips: Callable[[int, int], bool] | None = None
    ) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each match.

        A match for which `skips(start, end)` is true is left out, and the search resumes at its
        second character, where another match may start.
        """
        position = 0
        while head := self._head.search(text, position):
            start, position = head.span()
            for length in self._lengths:
                if (found := text[start : start + length]) in self._texts:
                    if not (skips and skips(start, start + len(found))):
                        position = start + len(found)
                        yield start, position
                    break


class Finder:
    """Finds a set of added tokens in text, following each token's options such as `lstrip`."""

    def __init__(self, tokens: dict[str, tuple[int, AddedToken]]) -> None:
        self.tokens = tokens
        self._texts = StringSearcher(tokens)

    def split(
        self, text: str, is_plain: Callable[[int, int], bool] | None, *, splits_special: bool
    ) -> Iterator[tuple[int, int, int | None]]:
        """Yield `(start, end, id)` for each added token, with an id of None for the text between.

        If "<s>" has the id 1, then "a<s>" gives (0, 1, None) and (1, 4, 1). A token is treated as
        ordinary text if `is_plain(start, end)` is true, or if it is special and `splits_special` is
        set.
        """
        done = 0
        for start, end in self._texts.find_all(text, is_plain):
            id, token = self.tokens[text[start:end]]
            if splits_special and token.special:
                continue
            if token.single_word and _touches_word(text, start, end):
                continue
            if token.lstrip:
                start = max(start, done)
                while start > done and text[start - 1] in charset("whitespace"):
                    start -= 1
            if token.rstrip:
                end = max(end, done)  # Do not scan whitespace again that the last token consumed.
                while end < len(text) and text[end] in charset("whitespace"):
                    end += 1
            if done < start:
                yield done, start, None
            if start < end:
                yield start, end, id
            done = end
        if done < len(text):
            yield done, len(text), None


def _touches_word(text: str, start: int, end: int) -> bool:
    neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
    return any(char in charset("word") for char in neighbours)
