"""One set of options for encoding, ready to apply: what it costs, and what it gives."""

import math
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias, cast

from tokenwire.engine import Encoding, InputError, OffsetUnit, Padding, Tokenizer, Truncation
from tokenwire.engine.unstable import Column, Text, encoder, overflow_size
from tokenwire.server.core import costs
from tokenwire.server.errors import check_response_size

# A text or words, and the second side if it is a pair.
Input: TypeAlias = tuple[Text, Text | None]
# An encoded input. Where ids are all there is to give, they need no Encoding.
Row: TypeAlias = "Encoding | array[int]"

_ALIGNED = {"offset_starts", "offset_ends", "word_ids"}
# A window takes far more memory to build than bytes to send, so each is charged this on top.
_WINDOW_BYTES = 256
# One character, and what parts it from the next: the least that a token's spelling takes.
_SPELLING_BYTES = 3


class Fields(NamedTuple):
    """What a reply holds of each encoding."""

    columns: tuple[Column, ...] = ("ids",)
    tokens: bool = False
    overflowing: bool = False


class PlanOptions(NamedTuple):
    """The keywords of `Tokenizer.encode`, with the server's defaults, and the fields wanted."""

    add_special_tokens: bool = True
    split_special_tokens: bool | None = None
    bos_id: int | None = None
    eos_id: int | None = None
    truncation: Truncation | None = None
    padding: Padding | None = None
    use_file_settings: bool = False
    offset_unit: OffsetUnit = "byte"
    dropout_seed: int | None = None
    fields: Fields = Fields()


class Extent(NamedTuple):
    """How large some rows are, overflow windows included if they were asked for."""

    longest: int = 0
    windows: int = 0
    tokens: int = 0


class Plan:
    def __init__(self, tokenizer: Tokenizer, max_reply_bytes: int, options: PlanOptions) -> None:
        keywords = options._asdict()
        self.fields: Fields = keywords.pop("fields")
        self.max_reply_bytes = max_reply_bytes
        columns, spelt, overflowing = self.fields
        aligned = spelt or not _ALIGNED.isdisjoint(columns)
        self._encoder = encoder(tokenizer, aligned=aligned, **keywords)
        self._token_bytes: int = 4 * len(columns) + _SPELLING_BYTES * spelt
        self._gives_only_ids = self.fields == Fields() and self._encoder.only_wraps
        self._weighs_first = aligned and self._encoder.truncation is None

        padding = self._encoder.padding
        self._pads = padding is not None
        self.overflows = overflowing and self._encoder.truncation is not None
        # If so, no part of a batch can know the whole reply's size or padding.
        self.needs_measuring = self.overflows or (padding is not None and padding.length is None)
        kernel_byte = costs.KERNEL_BYTE * (1 + aligned + 2 * spelt)
        byte = kernel_byte if tokenizer.compiled else costs.PYTHON_BYTE
        self.rate = costs.Rate(byte, costs.COLUMN * (2 + len(columns)))

    def cost(self, size: int, count: int, has_words: Callable[[], bool]) -> float:
        """Of `count` inputs in `size` bytes. `has_words` is asked only if it decides the place."""
        if self.overflows:  # the windows of two short texts can multiply into millions
            return math.inf
        fixed = count * self.rate.item
        if self._pads:  # a text has about as many tokens as bytes at most
            length = self._encoder.padded_length(size)
            fixed += count * length * self._token_bytes * costs.PADDING_BYTE
        # Words are encoded one at a time, and so at Python's speed on either path.
        cost, as_words = fixed + size * self.rate.byte, fixed + size * costs.PYTHON_BYTE
        return as_words if cost <= costs.LOOP < as_words and has_words() else cost

    def encode(self, inputs: Iterable[Input], first: int | None) -> list[Row]:
        """`first` is the first input's index in its batch, or None if there is no batch."""
        rows: list[Row] = []
        try:
            for text, pair in inputs:
                if self._gives_only_ids and pair is None and isinstance(text, str):
                    rows.append(self._encoder.ids(text))
                else:
                    self._refuse_huge(text, pair)
                    rows.append(self._encoder.encode(text, pair))
        except InputError as error:
            if first is None:
                raise
            raise InputError(f"inputs[{first + len(rows)}]: {error}") from None
        return rows

    def _refuse_huge(self, *sides: Text | None) -> None:
        """Ids take a fraction of the memory that offsets do, so a huge text is counted first."""
        texts = [side for side in sides if isinstance(side, str)]
        if self._weighs_first and sum(map(len, texts)) * self._token_bytes > self.max_reply_bytes:
            tokens = sum(len(self._encoder.ids(text)) for text in texts)
            check_response_size(tokens * self._token_bytes, self.max_reply_bytes)

    def measure(self, rows: Sequence[Row]) -> Extent:
        lengths = list(map(len, rows))
        windows, tokens = 0, sum(lengths)
        for row in rows if self.overflows else ():
            more_windows, more_tokens = overflow_size(cast(Encoding, row))
            windows, tokens = windows + more_windows, tokens + more_tokens
        return Extent(max(lengths, default=0), windows, tokens)

    def check_size(self, count: int, extent: Extent) -> None:
        """Refuse a reply of `count` rows that cannot fit, before any of it is built."""
        padded = (count + extent.windows) * self._encoder.padded_length(extent.longest)
        size = max(extent.tokens, padded) * self._token_bytes + extent.windows * _WINDOW_BYTES
        check_response_size(size, self.max_reply_bytes)

    def finish(self, rows: list[Row], longest: int) -> int:
        """Refuse rows that cannot fit, and pad the others in place. Returns their tokens till then.

        `longest` is that of their whole batch, if it was measured.
        """
        if not (self._pads or self.overflows):
            tokens = sum(map(len, rows))
            check_response_size(tokens * self._token_bytes, self.max_reply_bytes)
            return tokens
        extent = self.measure(rows)
        extent = extent._replace(longest=max(longest, extent.longest))
        self.check_size(len(rows), extent)
        if length := self._encoder.padded_length(extent.longest):
            rows[:] = [self._encoder.pad(cast(Encoding, row), length) for row in rows]
        return extent.tokens
