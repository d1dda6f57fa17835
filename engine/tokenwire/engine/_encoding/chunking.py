"""Splits a text into chunks, each of which fits a token limit when it is encoded alone.

Splitting a text can change the tokens around the split. So the tokens of the longer text only give
an estimate of how far a chunk can extend, which is called its reach. `boundaries` chooses an end
within that reach, and then the chunk is encoded alone to check its real count.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tokenwire.engine._budget import spend
from tokenwire.engine._encoding.boundaries import CONTEXT, Boundaries
from tokenwire.engine._encoding.encoder import Encoder
from tokenwire.engine._encoding.outline import after_spaces
from tokenwire.engine._errors import InputError
from tokenwire.engine._options import integer
from tokenwire.engine._pipeline.general import check_text

# The cost that is charged to a budget for each chunk, in rough microseconds.
_CHUNK_COST = 40


class Chunk(NamedTuple):
    """One part of a text that `Tokenizer.chunk` has split. Its text is `text[start:end]`.

    Attributes:
        start: The index of the chunk's first character.
        end: The index after its last character.
        token_count: How many tokens the chunk has when it is encoded alone, special ones included.
    """

    start: int
    end: int
    token_count: int


def chunks(encoder: Encoder, text: str, max_tokens: int, overlap: int) -> Iterator[Chunk]:
    """Split the text into chunks. The encoder must add special tokens, and not truncate or pad."""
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
        self._plain, self._boundaries = encoder.reading.plain, Boundaries(text, self._fits)
        # How many characters to encode in search of a chunk's reach. It adapts to the last chunk.
        self._width = 4 * self._room

    def chunks(self, overlap: int) -> Iterator[Chunk]:
        """Yield the chunks in order. Each repeats up to `overlap` tokens of the one before it."""
        # A chunk begins at `start`. Its text is new from `fresh` on, after any overlap.
        start = fresh = after_spaces(self._text, 0)
        while fresh < len(self._text):
            reach, starts = self._reach(start)
            chunk = self._fit(start, fresh, reach, self._boundaries.best_end)
            if not chunk and start < fresh:
                start = fresh  # The text that must stay whole does not fit, so drop the overlap.
                continue
            # If not even one grapheme fits, it is split between its code points.
            chunk = chunk or self._fit(start, fresh, reach, lambda _, reach: reach)
            if not chunk:
                raise InputError(f"the character at index {fresh} alone is over max_tokens")
            yield chunk
            fresh = after_spaces(self._text, chunk.end)
            start = (overlap and self._overlapping(chunk, starts, overlap)) or fresh

    def _reach(self, start: int) -> tuple[int, Sequence[int]]:
        """Return where the first token begins that a chunk from `start` has no room for.

        Also return where each token starts, counted from `start`.
        """
        while True:
            window = self._text[start : start + self._width + CONTEXT]
            spend(_CHUNK_COST + 3 * len(window) * self._pipeline.character_cost)
            starts = self._pipeline.tokens(window, self._plain).starts
            is_last = start + len(window) == len(self._text)
            # The window may end inside a word, so its last tokens cannot be trusted.
            if len(starts) > self._room and (is_last or starts[self._room] <= self._width):
                self._width = starts[self._room] * 5 // 4 + 1
                return start + starts[self._room], starts
            if is_last:
                return len(self._text), starts
            self._width *= 2

    def _fits(self, start: int, end: int) -> bool:
        """Return whether `text[start:end]` fits, without encoding all of a range that is huge."""
        if end > after_spaces(self._text, self._reach(start)[0]) + CONTEXT:
            return False
        return len(self._encoder.ids(self._text[start:end])) <= self._max_tokens

    def _fit(
        self, start: int, fresh: int, reach: int, choose_end: Callable[[int, int], int]
    ) -> Chunk | None:
        """Return a chunk from `start` that has the character at `fresh`, if one fits.

        While the chunk is too long, `choose_end(fresh, reach)` is asked again with less reach.
        """
        too_far, step = len(self._text) + 1, 1
        while True:
            # A character may take fewer tokens alone than it did in the window.
            piece = self._text[start : choose_end(fresh, max(reach, fresh + 1))].rstrip()
            if (end := start + len(piece)) >= too_far:
                return None
            if (count := len(self._encoder.ids(piece))) <= self._max_tokens:
                return Chunk(start, end, count)
            too_far, reach, step = end, end - step, 2 * step

    def _overlapping(self, chunk: Chunk, starts: Sequence[int], most: int) -> int | None:
        """Return where the next chunk starts, to repeat up to `most` tokens of this one."""
        text, count = self._text, bisect_left(starts, chunk.end - chunk.start)
        # An overlap would have to repeat the whole chunk, or else an arbitrary fragment of it.
        if count <= most:
            return None
        at = chunk.start + max(starts[count - most], 1)
        while at < chunk.end:
            if (at := self._boundaries.overlap_start(at, chunk.end)) >= chunk.end:
                break
            spend(len(tail := text[at : chunk.end]) * self._pipeline.character_cost)
            if (excess := len(self._pipeline.ids(tail, self._plain)) - most) <= 0:
                return at
            at += excess
        return None
