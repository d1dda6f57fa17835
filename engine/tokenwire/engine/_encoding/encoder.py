"""Applies one call's options, which are checked only once, to each of the call's inputs."""

import random
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod

from tokenwire.engine._encoding.result import Encoding, Overflow, overflowing_pairs
from tokenwire.engine._encoding.runs import NONE, SpecialRun, TextRun, TokenRun
from tokenwire.engine._encoding.side import ReadSettings, Side, Text
from tokenwire.engine._encoding.truncation import Windows, truncation_windows
from tokenwire.engine._errors import InputError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._id_array import IdArray
from tokenwire.engine._layout import Layout
from tokenwire.engine._options import Padding, Truncation
from tokenwire.engine._pipeline.general import Shortcut


@dataclass(frozen=True)
class Encoder:
    """Encodes inputs under one set of options. `EncoderFactory` makes encoders."""

    reading: ReadSettings
    # Where the post-processor puts special tokens around a single text.
    single: Layout
    # The same for a pair. It is None when `bos_id` or `eos_id` is given, since they allow no pair.
    pair: Layout | None
    # In these two, the tokenizer's defaults have replaced every field that the caller left as None.
    truncation: Truncation | None
    padding: Padding | None
    dropout_seed: int | None
    has_processor: bool

    def encode(
        self, text: Text, pair: Text | None = None, known: Iterator["array[int]"] | None = None
    ) -> Encoding:
        """Encode a text or a pair, and then truncate and post-process it.

        The result is not padded, because the padded length can depend on the whole batch. If the
        ids have been computed already, `known` yields them for each side that is a str, in order.
        """
        if pair is None:
            layout, sides = self.single, [self._read(text, known)]
        elif self.pair is None:
            raise InputError("bos_id and eos_id wrap one sequence, and cannot be used with a pair")
        elif isinstance(text, str) != isinstance(pair, str):
            raise InputError("both sides of a pair must be text, or both must be words")
        else:
            layout, sides = self.pair, [self._read(text, known), self._read(pair, known)]
        lengths = [len(side.ids) for side in sides]
        windows = self.truncation and truncation_windows(
            lengths, layout.special_count, self.truncation
        )
        if not windows:
            return Encoding(_fill(layout, sides, [(0, length) for length in lengths]))
        kept = _fill(layout, sides, [each.span(0) for each in windows])
        overflow_lengths = _overflow_lengths(layout, windows) - Counter([sum(map(len, kept))])
        return Encoding(
            kept, Overflow(overflow_lengths, partial(_overflow, layout, sides, windows))
        )

    @property
    def ids_are_final(self) -> bool:
        """Whether the `ids` method gives the same ids as `encode` followed by `pad`."""
        return not (self.truncation or self.padding or self.reading.pipeline.model._is_random)

    def ids(self, text: str) -> "array[int]":
        """Return a text's ids as an IdArray, with special tokens but no truncation or padding."""
        if (shortcut := self._shortcut) and (ids := shortcut(text)) is not None:
            return ids
        return IdArray("i", self.single.wrap(self.reading.pipeline.ids(text, self.reading.plain)))

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        ends = self.single.ends
        return self.reading.pipeline.shortcut(self.reading.plain, *ends) if ends else None

    def padded_length(self, longest: int) -> int:
        """Return the length to pad a batch to, given its longest length, or 0 without padding."""
        if self.padding is None:
            return 0
        length = longest if self.padding.length is None else self.padding.length
        return length + -length % (self.padding.pad_to_multiple_of or 1)

    def pad(self, encoding: Encoding, length: int) -> Encoding:
        """Return the encoding and its overflow windows padded to `length`, if padding is on."""
        padding = self.padding
        if padding is None:
            return encoding
        # With no post-processor and no pair, the reference counts padding as part of the sequence.
        sequence = NONE if self.has_processor or len(encoding._runs) > 1 else 0
        ids, tokens = [padding.pad_id or 0], [padding.pad_token or ""]
        filler = partial(
            SpecialRun, ids, tokens, padding.pad_type_id, attention=0, sequence=sequence
        )
        return encoding._padded(length, filler, padding.direction == "left")

    def _read(self, text: Text, known: Iterator["array[int]"] | None) -> Side:
        if known and isinstance(text, str):
            return Side(text, self.reading, None, next(known))
        seed = None
        if self.reading.pipeline.model._is_random:
            seed = random.getrandbits(64) if self.dropout_seed is None else self.dropout_seed
        return Side(text, self.reading, seed)


def _fill(
    layout: Layout, sides: Sequence[Side], spans: Sequence[tuple[int, int]]
) -> list[TokenRun]:
    """Return a run for each slot of the layout. `spans` says which tokens each side keeps."""
    return [
        SpecialRun(slot.ids, slot.tokens, slot.type_id)
        if slot.sequence is None
        else TextRun(
            sides[slot.sequence], *spans[slot.sequence], slot.type_id, slot.sequence, layout.trims
        )
        for slot in layout.slots
    ]


def _overflow(layout: Layout, sides: Sequence[Side], windows: Sequence[Windows]) -> list[Encoding]:
    """Build an encoding for each combination of the sides' windows, except the one that is kept."""
    first, second = (*(each.count for each in windows), 1)[:2]
    if layout.sequences[:1] == [1]:
        pairs = [(i, j) for j, i in overflowing_pairs(second, first)]
    else:
        pairs = list(overflowing_pairs(first, second))
    return [
        Encoding(_fill(layout, sides, list(map(Windows.span, windows, pair)))) for pair in pairs
    ]


def _overflow_lengths(layout: Layout, windows: Sequence[Windows]) -> Counter[int]:
    """Count the combinations of windows by their length in tokens, including the kept one."""
    lengths: Counter[int] = Counter()
    for choice in product(*(each.sizes().items() for each in windows)):
        length = layout.special_count + sum(choice[side][0] for side in layout.sequences)
        lengths[length] += prod(count for _, count in choice)
    return lengths
