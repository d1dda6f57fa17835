"""Encoding inputs with one set of options, and estimating the cost and the size of the result."""

import math
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias, cast

from tokenwire.engine import Encoding, InputError, OffsetUnit, Padding, Tokenizer, Truncation
from tokenwire.engine.unstable import Column, Text, encoder, overflow_size
from tokenwire.server.core import costs
from tokenwire.server.errors import check_response_size

# A text or a list of words, and the second one if the input is a pair.
Input: TypeAlias = tuple[Text, Text | None]
# An encoded input. If the response holds only ids, the row is a plain array, which is cheaper.
Row: TypeAlias = "Encoding | array[int]"

_ALIGNED = {"offset_starts", "offset_ends", "word_ids"}
# An overflow window takes far more memory to build than bytes to send, so each counts as this many
# more bytes.
_WINDOW_BYTES = 256
# The least that a token's text takes in a response: a tag, a length and one character.
_TOKEN_TEXT_BYTES = 3


class Fields(NamedTuple):
    """The parts of each encoding that a response holds."""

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


class RowSizes(NamedTuple):
    """The sizes of some rows, including their overflow windows if those were asked for."""

    longest: int = 0
    windows: int = 0
    tokens: int = 0


class EncodingPlan:
    """One tokenizer with one set of options, checked and ready to encode any number of inputs."""

    def __init__(self, tokenizer: Tokenizer, max_reply_bytes: int, options: PlanOptions) -> None:
        keywords = options._asdict()
        self.fields: Fields = keywords.pop("fields")
        self.max_reply_bytes = max_reply_bytes
        columns, has_tokens, overflowing = self.fields
        aligned = has_tokens or not _ALIGNED.isdisjoint(columns)
        self._encoder = encoder(tokenizer, aligned=aligned, **keywords)
        self._token_bytes: int = 4 * len(columns) + _TOKEN_TEXT_BYTES * has_tokens
        self._gives_only_ids = self.fields == Fields() and self._encoder.ids_are_final
        self._counts_first = aligned and self._encoder.truncation is None

        padding = self._encoder.padding
        self._pads = padding is not None
        self.overflows = overflowing and self._encoder.truncation is not None
        # With overflow, or with padding to the longest row, no part of a batch can work out the
        # response's size or padding alone. So all parts are measured first.
        self.needs_measuring = self.overflows or (padding is not None and padding.length is None)
        kernel_byte = costs.KERNEL_BYTE * (1 + aligned + 2 * has_tokens)
        byte = kernel_byte if tokenizer.compiled else costs.PYTHON_BYTE
        self.rate = costs.Rate(byte, costs.COLUMN * (2 + len(columns)))

    def cost(self, size: int, count: int, has_words: Callable[[], bool]) -> float:
        """Return the expected cost of encoding `count` inputs that take `size` bytes.

        `has_words` says whether an input may be a list of words. It scans the request, so it is
        called only if the answer decides between the event loop and a worker.
        """
        if self.overflows:  # The windows of two short texts can multiply into millions.
            return math.inf
        fixed = count * self.rate.item
        if self._pads:  # A text has at most about as many tokens as bytes.
            length = self._encoder.padded_length(size)
            fixed += count * length * self._token_bytes * costs.PADDING_BYTE
        # Words are encoded one at a time, and so at Python's speed on either path.
        cost, as_words = fixed + size * self.rate.byte, fixed + size * costs.PYTHON_BYTE
        return as_words if cost <= costs.LOOP < as_words and has_words() else cost

    def encode(self, inputs: Iterable[Input], first: int | None) -> list[Row]:
        """Return a row for each input, without padding.

        `first` is the first input's index in its batch, for errors. It is None for a single input.
        """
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
        """Refuse a huge text from its count of ids, which take far less memory than its offsets."""
        texts = [side for side in sides if isinstance(side, str)]
        if self._counts_first and sum(map(len, texts)) * self._token_bytes > self.max_reply_bytes:
            tokens = sum(len(self._encoder.ids(text)) for text in texts)
            check_response_size(tokens * self._token_bytes, self.max_reply_bytes)

    def measure(self, rows: Sequence[Row]) -> RowSizes:
        """Return the longest row's length, the number of overflow windows, and all the tokens."""
        lengths = list(map(len, rows))
        windows, tokens = 0, sum(lengths)
        for row in rows if self.overflows else ():
            more_windows, more_tokens = overflow_size(cast(Encoding, row))
            windows, tokens = windows + more_windows, tokens + more_tokens
        return RowSizes(max(lengths, default=0), windows, tokens)

    def check_size(self, count: int, sizes: RowSizes) -> None:
        """Refuse a response of `count` rows that would be too large, before any of it is built."""
        padded = (count + sizes.windows) * self._encoder.padded_length(sizes.longest)
        size = max(sizes.tokens, padded) * self._token_bytes + sizes.windows * _WINDOW_BYTES
        check_response_size(size, self.max_reply_bytes)

    def finish(self, rows: list[Row], longest: int) -> int:
        """Check the response's size, pad the rows in place, and return their tokens before padding.

        `longest` is the length of the longest row in the whole batch if that was measured, or else
        0.
        """
        if not (self._pads or self.overflows):
            tokens = sum(map(len, rows))
            check_response_size(tokens * self._token_bytes, self.max_reply_bytes)
            return tokens
        sizes = self.measure(rows)
        sizes = sizes._replace(longest=max(longest, sizes.longest))
        self.check_size(len(rows), sizes)
        if length := self._encoder.padded_length(sizes.longest):
            rows[:] = [self._encoder.pad(cast(Encoding, row), length) for row in rows]
        return sizes.tokens
