"""Cutting a text into chunks that each fit a number of tokens when they are encoded alone.

Tokens change when text is cut, so they only say how far a chunk may reach. What is cut is counted.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import regex

from tokenwire.engine._budget import spend
from tokenwire.engine._encoding.encoder import Encoder
from tokenwire.engine._errors import InputError
from tokenwire.engine._forking import IMPORTING
from tokenwire.engine._options import integer
from tokenwire.engine._pipeline.general import check_text

_BREAK = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_STOP = r"""[.!?…؟।]["'”’»)\]]*"""
_EASTERN = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
# From the best. A chunk ends where a match does, less any white space before that.
_BOUNDARIES = (
    rf"{_BREAK}[^\S\r\n]*{_BREAK}|\u2029",
    r"[\n\r\v\f\x85\u2028]",
    rf"{_STOP}(?=\s+[^\s\p{{Ll}}]|{_EASTERN})"
    r"|(?:[。！？｡]|．(?!\d))[」』”’）]*(?![。！？｡．」』”’）])",
    rf"{_STOP}(?=\s)",
    rf"[^\S\xa0\u2007\u202f]|[，、；：]|[,;:](?={_EASTERN})",
    r"\p{Hiragana}(?=[\p{Han}\p{Katakana}])",
)
# No boundary needs to see further ahead than this, and no sane grapheme is longer.
_CONTEXT = 32
# Rough microseconds, for a budget.
_CHUNK_COST, _SEARCHED_CHAR_COST = 40, 0.04


class Chunk(NamedTuple):
    """`text[start:end]`, and how many tokens that is alone, special ones included."""

    start: int
    end: int
    token_count: int


class _Patterns(NamedTuple):
    # These search from the right.
    boundaries: list["regex.Pattern[str]"]
    spaces: "regex.Pattern[str]"
    word_start: "regex.Pattern[str]"
    grapheme: "regex.Pattern[str]"


@cache
def _patterns() -> _Patterns:
    with IMPORTING:
        backwards = [regex.compile(each, regex.REVERSE) for each in _BOUNDARIES]
        others = r"[\s\x1c-\x1f]*", r"(?<=[\s，、；：。！？])\S", r"\X"
        return _Patterns(backwards, *map(regex.compile, others))


def chunks(encoder: Encoder, text: str, max_tokens: int, overlap: int) -> Iterator[Chunk]:
    """The encoder adds special tokens, and neither cuts nor pads."""
    special = encoder.single.special_count
    max_tokens, overlap = integer("max_tokens", max_tokens), integer("overlap", overlap, 0)
    if max_tokens <= special + overlap:
        raise InputError(
            f"max_tokens is {max_tokens:,}, which leaves no room beside "
            f"{special} special tokens and an overlap of {overlap:,}"
        )
    check_text(text)
    return _Chunker(encoder, text, max_tokens).chunks(overlap)


class _Chunker:
    def __init__(self, encoder: Encoder, text: str, max_tokens: int) -> None:
        self._encoder, self._pipeline, self._text = encoder, encoder.reading.pipeline, text
        self._max_tokens, self._room = max_tokens, max_tokens - encoder.single.special_count
        self._plain, self._patterns = encoder.reading.plain, _patterns()
        # How many characters to look at for a chunk, going by the last one.
        self._width = 4 * self._room

    def chunks(self, overlap: int) -> Iterator[Chunk]:
        start = fresh = self._after_spaces(0)
        while fresh < len(self._text):
            reach, starts = self._reach(start)
            if chunk := self._fit(start, fresh, reach):
                yield chunk
                fresh = self._after_spaces(chunk.end)
                start = (overlap and self._overlapping(chunk, starts, overlap)) or fresh
            elif start < fresh:
                start = fresh  # nothing new fits beside the overlap
            else:
                raise InputError(f"the character at index {fresh} alone is over max_tokens")

    def _after_spaces(self, at: int) -> int:
        return self._patterns.spaces.match(self._text, at).end()  # type: ignore[union-attr]

    def _reach(self, start: int) -> tuple[int, Sequence[int]]:
        """Where the first token that has no room begins, and where each does from `start`."""
        while True:
            window = self._text[start : start + self._width + _CONTEXT]
            spend(_CHUNK_COST + 3 * len(window) * self._pipeline.character_cost)
            starts = self._pipeline.tokens(window, self._plain).starts
            is_last = start + len(window) == len(self._text)
            # The window's last tokens may be of a word that it cuts.
            if len(starts) > self._room and (is_last or starts[self._room] <= self._width):
                self._width = starts[self._room] * 5 // 4 + 1
                return start + starts[self._room], starts
            if is_last:
                return len(self._text), starts
            self._width *= 2

    def _fit(self, start: int, fresh: int, reach: int) -> Chunk | None:
        """The best chunk from `start` that has the character at `fresh`."""
        # A character may take fewer tokens alone than it did in the window.
        reach, step = max(reach, fresh + 1), 1
        while True:
            end = start + len(self._text[start : self._boundary(fresh, reach)].rstrip())
            if (count := len(self._encoder.ids(self._text[start:end]))) <= self._max_tokens:
                return Chunk(start, end, count)
            if end == fresh + 1:
                return None
            reach, step = max(end - step, fresh + 1), 2 * step

    def _boundary(self, fresh: int, reach: int) -> int:
        """The last of the best kind past `fresh`, with nothing but white space past `reach`."""
        text, limit = self._text, self._after_spaces(reach)
        if limit == len(text):
            return limit
        for pattern in self._patterns.boundaries:
            spend(_SEARCHED_CHAR_COST * (limit + _CONTEXT - fresh))
            for found in pattern.finditer(text, fresh, limit + _CONTEXT):
                if found.end() <= limit:
                    return found.end()
        graphemes = self._patterns.grapheme.finditer(text, max(fresh, reach - _CONTEXT), reach + 1)
        ends = [found.end() for found in graphemes if found.end() <= reach]
        return max(ends, default=reach)

    def _overlapping(self, chunk: Chunk, starts: Sequence[int], most: int) -> int | None:
        """Where its longest tail of no more tokens than that begins, at a word if it has one."""
        text, count = self._text, bisect_left(starts, chunk.end - chunk.start)
        if count <= most:  # all of it again would be no overlap, and part of it a fragment
            return None
        at = chunk.start + max(starts[count - most], 1)
        while at < chunk.end:
            word = self._patterns.word_start.search(text, at, chunk.end)
            at = self._after_spaces(word.start() if word else self._grapheme_from(at, chunk.start))
            if at >= chunk.end:
                break
            spend(len(tail := text[at : chunk.end]) * self._pipeline.character_cost)
            if (excess := len(self._pipeline.ids(tail, self._plain)) - most) <= 0:
                return at
            at += excess
        return None

    def _grapheme_from(self, at: int, floor: int) -> int:
        """The first place from there at which one starts."""
        found = self._patterns.grapheme.finditer(
            self._text, max(floor, at - _CONTEXT), at + _CONTEXT
        )
        return next(each.end() for each in found if each.end() >= at)
