"""The result of encoding one input."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, get_args

from tokenwire.engine._encoding.runs import NONE, Column, Filler, Run, Shifted, Stored
from tokenwire.engine._forking import cached_property
from tokenwire.engine._slices import listed, slices


@dataclass(frozen=True)
class Overflow:
    """The windows that truncation cut off: how many there are of each length, and their maker."""

    lengths: Counter[int]
    build: Callable[[], list["Encoding"]]


def overflowing_pairs(first: int, second: int) -> Iterator[tuple[int, int]]:
    """Every pairing of two sequences' windows but the kept one, in the reference's order."""
    for outer in *range(1, first), 0:
        for inner in range(0 if outer else 1, second):
            yield outer, inner


class Encoding:
    """Tokens, and what is known of each. A field is computed when it is first read.

    Offsets count in the unit that was asked for, from the start of the token's own sequence, or
    of its own word when the input was already split. `Tokenizer.encode` makes encodings.
    """

    def __init__(self, runs: Sequence[Run], overflow: Overflow | None = None) -> None:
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
        return listed(self._column("ids"))

    @cached_property
    def tokens(self) -> list[str]:
        return [token for run in self._runs for token in run.spell()]

    @cached_property
    def offsets(self) -> list[tuple[int, int]]:
        starts, ends = slices(self._column("offset_starts")), slices(self._column("offset_ends"))
        both = zip(starts, ends, strict=True)
        return [*chain.from_iterable(zip(*some, strict=True) for some in both)]

    @cached_property
    def type_ids(self) -> list[int]:
        return listed(self._column("type_ids"))

    @cached_property
    def word_ids(self) -> list[int | None]:
        return [None if word == NONE else word for word in self._column("word_ids")]

    @cached_property
    def sequence_ids(self) -> list[int | None]:
        return [None if side == NONE else side for side in self._column("sequence_ids")]

    @cached_property
    def special_tokens_mask(self) -> list[int]:
        """1 for what the post-processor or padding added."""
        return listed(self._column("special_tokens_mask"))

    @cached_property
    def attention_mask(self) -> list[int]:
        """0 for padding."""
        return listed(self._column("attention_mask"))

    @cached_property
    def overflowing(self) -> list["Encoding"]:
        """What truncation cut off, in windows that are each a whole encoding."""
        return self._overflow.build() if self._overflow else []

    @property
    def truncated(self) -> bool:
        return self._overflow is not None

    def token_to_sequence(self, token: int) -> int | None:
        """Which input a token came from: 0, 1 for the pair, or None."""
        return self.sequence_ids[token] if 0 <= token < len(self) else None

    def token_to_chars(self, token: int) -> tuple[int, int] | None:
        """A token's offsets, if it came from an input."""
        return None if self.token_to_sequence(token) is None else self.offsets[token]

    def token_to_word(self, token: int) -> int | None:
        return None if self.token_to_sequence(token) is None else self.word_ids[token]

    def word_to_tokens(self, word: int, sequence: int = 0) -> tuple[int, int] | None:
        """The first token of a word, and the one after its last."""
        return self._word_spans.get((sequence, word))

    def char_to_token(self, offset: int, sequence: int = 0) -> int | None:
        """The first token whose offsets hold this one."""
        tokens = self._tokens_by_char.get(sequence, ())
        return tokens[offset] if 0 <= offset < len(tokens) and tokens[offset] != NONE else None

    @staticmethod
    def merge(encodings: Iterable["Encoding"], *, growing_offsets: bool = True) -> "Encoding":
        """Join encodings. With `growing_offsets`, each one's offsets go on from the last token's.

        Overflow windows are joined in every combination.
        """

        def after(runs: list[Run], more: Encoding) -> list[Run]:
            shift = runs[-1].column("offset_ends")[-1] if growing_offsets and runs else 0
            return [Shifted(run, shift) for run in more._runs if len(run)]

        kept: list[Run] = []
        windows: list[list[Run]] = []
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
        """A field as an array, made with no object per token."""
        first, *rest = self._runs or [Filler((), (), 0)]
        column = first.column(name)
        for run in rest:
            column += run.column(name)
        return column

    def _overflow_size(self) -> tuple[int, int]:
        """How many overflow windows there are, and how many tokens in them, without building."""
        lengths = self._overflow.lengths if self._overflow else Counter()
        return lengths.total(), sum(length * count for length, count in lengths.items())

    def _padded(self, length: int, filler: Callable[[int], Filler], left: bool) -> "Encoding":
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
