"""Defines `Encoding`, the result of encoding one input."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, get_args

from tokenwire.engine._encoding.runs import NONE, Column, Shifted, SpecialRun, Stored, TokenRun
from tokenwire.engine._forking import cached_property
from tokenwire.engine._slices import listed, slices


@dataclass(frozen=True)
class Overflow:
    """The overflow windows that truncation removed, which are built only on request."""

    # For each length in tokens, how many windows have that length.
    lengths: Counter[int]
    build: Callable[[], list["Encoding"]]


def overflowing_pairs(first: int, second: int) -> Iterator[tuple[int, int]]:
    """Yield each pair of indexes into two sequences' windows, in the order of `tokenizers`.

    The pair (0, 0) is left out, because it is the one that truncation keeps. With two windows each,
    the result is (1, 0), (1, 1), (0, 1).
    """
    for outer in *range(1, first), 0:
        for inner in range(0 if outer else 1, second):
            yield outer, inner


class Encoding:
    """The tokens of one text or pair, with their ids, offsets and masks.

    `Tokenizer.encode` returns an encoding. Each list has one item for each token, and is computed
    when it is first read. With BERT's uncased tokenizer, "Green tea" gives:

        tokens    ['[CLS]', 'green', 'tea', '[SEP]']
        ids       [101, 2665, 5572, 102]
        offsets   [(0, 0), (0, 5), (6, 9), (0, 0)]
        word_ids  [None, 0, 1, None]

    A "sequence" is one text of the input: 0 is the first, and 1 is the second of a pair.
    """

    def __init__(self, runs: Sequence[TokenRun], overflow: Overflow | None = None) -> None:
        self._runs, self._overflow = runs, overflow

    def __len__(self) -> int:
        return sum(map(len, self._runs))

    def __repr__(self) -> str:
        return f"<Encoding of {len(self)} tokens>"

    def __reduce__(self) -> tuple[Any, ...]:
        columns = {name: self._column(name) for name in get_args(Column)}
        overflow = _overflow_of(self.overflowing)
        return Encoding, ([Stored(columns, self.tokens)], overflow)

    @cached_property
    def ids(self) -> list[int]:
        """The id of each token."""
        return listed(self._column("ids"))

    @cached_property
    def tokens(self) -> list[str]:
        """The string of each token, in the vocabulary's notation, such as "Ġtea" or "##ing"."""
        return [token for run in self._runs for token in run.token_strings()]

    @cached_property
    def offsets(self) -> list[tuple[int, int]]:
        """The start and end of each token in its input, or (0, 0) for a token that has no text.

        Offsets are in the `offset_unit` that was asked for, which is characters by default. They
        count from the start of the token's own sequence, or from the start of its own word if the
        input was a list of words.
        """
        starts, ends = slices(self._column("offset_starts")), slices(self._column("offset_ends"))
        both = zip(starts, ends, strict=True)
        return [*chain.from_iterable(zip(*some, strict=True) for some in both)]

    @cached_property
    def type_ids(self) -> list[int]:
        """The segment id of each token. BERT, for example, has 1 for the second text of a pair."""
        return listed(self._column("type_ids"))

    @cached_property
    def word_ids(self) -> list[int | None]:
        """The index of each token's word within its sequence, or None if it has no word.

        A word is one piece from the pre-tokenizer, an added token, or one item of a list of words.
        """
        return [None if word == NONE else word for word in self._column("word_ids")]

    @cached_property
    def sequence_ids(self) -> list[int | None]:
        """The sequence that each token came from: 0, 1, or None if it came from neither."""
        return [None if side == NONE else side for side in self._column("sequence_ids")]

    @cached_property
    def special_tokens_mask(self) -> list[int]:
        """A 1 for each token that the post-processor or padding added, and a 0 for the others.

        A special token that was written in the input has a 0.
        """
        return listed(self._column("special_tokens_mask"))

    @cached_property
    def attention_mask(self) -> list[int]:
        """A 0 for each padding token, and a 1 for the others."""
        return listed(self._column("attention_mask"))

    @cached_property
    def overflowing(self) -> list["Encoding"]:
        """The tokens that truncation removed, divided into windows that are whole encodings.

        Each window is post-processed and padded as this encoding is. `Truncation.stride` sets how
        far the windows overlap.
        """
        return self._overflow.build() if self._overflow else []

    @property
    def truncated(self) -> bool:
        """Whether truncation removed any tokens. Reading this does not build `overflowing`."""
        return self._overflow is not None

    def token_to_sequence(self, token: int) -> int | None:
        """Return the sequence of the token at this index: 0, 1, or None if it has none."""
        return self.sequence_ids[token] if 0 <= token < len(self) else None

    def token_to_chars(self, token: int) -> tuple[int, int] | None:
        """Return the offsets of the token at this index, or None if it is not from the input."""
        return None if self.token_to_sequence(token) is None else self.offsets[token]

    def token_to_word(self, token: int) -> int | None:
        """Return the word index of the token at this index, or None if it is not from the input."""
        return None if self.token_to_sequence(token) is None else self.word_ids[token]

    def word_to_tokens(self, word: int, sequence: int = 0) -> tuple[int, int] | None:
        """Return the start and end index of a word's tokens, or None if there is no such word.

        The end is exclusive, so the word's tokens are `tokens[start:end]`.
        """
        return self._word_spans.get((sequence, word))

    def char_to_token(self, offset: int, sequence: int = 0) -> int | None:
        """Return the index of the first token that covers this offset, or None if none does."""
        tokens = self._tokens_by_char.get(sequence, ())
        return tokens[offset] if 0 <= offset < len(tokens) and tokens[offset] != NONE else None

    @staticmethod
    def merge(encodings: Iterable["Encoding"], *, growing_offsets: bool = True) -> "Encoding":
        """Concatenate encodings into one.

        With `growing_offsets`, each encoding's offsets are shifted by the end offset of the token
        before it. The result's overflow windows are every combination of the encodings' windows.
        """

        def after(runs: list[TokenRun], more: Encoding) -> list[TokenRun]:
            shift = runs[-1].column("offset_ends")[-1] if growing_offsets and runs else 0
            return [Shifted(run, shift) for run in more._runs if len(run)]

        kept: list[TokenRun] = []
        windows: list[list[TokenRun]] = []
        for encoding in encodings:
            firsts, seconds = [kept, *windows], [encoding, *encoding.overflowing]
            pairs = overflowing_pairs(len(firsts), len(seconds))
            windows = [firsts[i] + after(firsts[i], seconds[j]) for i, j in pairs]
            kept += after(kept, encoding)
        return Encoding(kept, _overflow_of(list(map(Encoding, windows))))

    @cached_property
    def _word_spans(self) -> dict[tuple[int | None, int | None], tuple[int, int]]:
        spans: dict[tuple[int | None, int | None], tuple[int, int]] = {}
        for token, key in enumerate(zip(self.sequence_ids, self.word_ids, strict=True)):
            spans[key] = spans.get(key, (token,))[0], token + 1
        return spans

    @cached_property
    def _tokens_by_char(self) -> dict[int | None, "array[int]"]:
        """For each sequence, the index of the first token at each offset, or NONE."""
        # Any number of tokens can share one long span, which must be filled in only once.
        firsts: dict[tuple[int | None, tuple[int, int]], int] = {}
        for token, key in enumerate(zip(self.sequence_ids, self.offsets, strict=True)):
            firsts.setdefault(key, token)
        size = max((end for _, (_, end) in firsts), default=0)
        tables = {sequence: array("i", [NONE]) * size for sequence in set(self.sequence_ids)}
        for (sequence, (start, end)), token in reversed(firsts.items()):
            tables[sequence][start:end] = array("i", [token]) * (end - start)
        return tables

    def _column(self, name: Column) -> "array[int]":
        """Return a field as a new array, without making a Python object for each token."""
        first, *rest = self._runs or [SpecialRun((), (), 0)]
        column = first.column(name)
        for run in rest:
            column += run.column(name)
        return column

    def _overflow_size(self) -> tuple[int, int]:
        """Return the number of overflow windows and their total tokens, without building them."""
        lengths = self._overflow.lengths if self._overflow else Counter()
        return lengths.total(), sum(length * count for length, count in lengths.items())

    def _padded(self, length: int, filler: Callable[[int], SpecialRun], left: bool) -> "Encoding":
        """Return a copy that is padded to `length`. `filler(n)` makes a run of n padding tokens."""
        overflow = None
        if self._overflow:
            lengths: Counter[int] = Counter()
            for size, count in self._overflow.lengths.items():
                lengths[max(size, length)] += count
            overflow = Overflow(
                lengths, lambda: [each._padded(length, filler, left) for each in self.overflowing]
            )
        padding = filler(max(length - len(self), 0))
        return Encoding([padding, *self._runs] if left else [*self._runs, padding], overflow)


def _overflow_of(windows: list[Encoding]) -> Overflow | None:
    return Overflow(Counter(map(len, windows)), windows.copy) if windows else None
