"""Many inputs at once, cut into parts that threads take into the kernel side by side.

Threads last one call, so there is no pool for a fork to break.
"""

from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from itertools import accumulate, pairwise, repeat
from math import inf
from operator import length_hint
from threading import Thread
from typing import Any, TypeVar

from tokenwire.engine._budget import Budget, OverBudget
from tokenwire.engine._cores import usable_cores
from tokenwire.engine._encoding.encoder import Encoder
from tokenwire.engine._encoding.result import Encoding
from tokenwire.engine._encoding.runs import Column, Run
from tokenwire.engine._encoding.side import Text
from tokenwire.engine._errors import InputError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._id_array import IdArray
from tokenwire.engine._options import integer
from tokenwire.engine._pipeline.general import FlatIds

Input = Text | tuple[Text, Text]
_R = TypeVar("_R")

# In characters. Less is not worth a thread, and more would outgrow the processor's cache.
_LEAST_PART, _LARGEST_PART = 32_000, 256_000
# Each has a cache of its own, and past this many they mostly wait for the GIL.
_MOST_DEFAULT_THREADS = 16
_cores = cache(usable_cores)


def encode_batch(encoder: Encoder, inputs: Iterable[Input], threads: int | None) -> list[Encoding]:
    encodings = [each for part in _in_parts(_encodings, encoder, inputs, threads) for each in part]
    if encoder.padding is None:
        return encodings
    length = encoder.padded_length(max(map(len, encodings), default=0))
    return [encoder.pad(encoding, length) for encoding in encodings]


def encode_flat(encoder: Encoder, texts: Iterable[str], threads: int | None) -> FlatIds:
    ids, lengths = IdArray("i"), IdArray("i")
    for more_ids, more_lengths in _in_parts(_flat_ids, encoder, texts, threads):
        ids.extend(more_ids)
        lengths.extend(more_lengths)
    return ids, lengths


def count(encoder: Encoder, inputs: Iterable[Input], threads: int | None) -> list[int]:
    return [each for part in _in_parts(_counts, encoder, inputs, threads) for each in part]


def _in_parts(
    work: Callable[[Encoder, int, list[Any]], _R],
    encoder: Encoder,
    inputs: Iterable[Any],
    threads: int | None,
) -> Iterator[_R]:
    """`work` is given each part, after the index of its first input."""
    if isinstance(inputs, str):
        raise InputError("inputs must be a list, not one str")
    items = list(inputs)
    try:
        ends = list(accumulate(map(str.__len__, items), initial=0))
    except TypeError:
        ends = list(accumulate(map(_size, items), initial=0))
    if threads is None:
        threads = min(_cores(), _MOST_DEFAULT_THREADS) if ends[-1] > _LEAST_PART else 1
    threads = integer("threads", threads, 1)
    jobs = [partial(work, encoder, start, items[start:end]) for start, end in _parts(ends, threads)]
    if threads > 1 and len(jobs) > 1 and encoder.reading.pipeline.frees_the_gil:
        return _side_by_side(jobs, threads)
    return (job() for job in jobs)


def _parts(ends: list[int], threads: int) -> Iterator[tuple[int, int]]:
    """They shrink towards the end, so that the threads finish together."""
    start, count = 0, len(ends) - 1
    while start < count:
        size = min(max((ends[-1] - ends[start]) // (2 * threads), _LEAST_PART), _LARGEST_PART)
        end = min(bisect_left(ends, ends[start] + size), count)
        yield start, end
        start = end


def _side_by_side(jobs: Sequence[Callable[[], _R]], threads: int) -> Iterator[_R]:
    """The results in order. This thread takes jobs too, as waking it for each would cost more."""
    outcomes = deque(Future[_R]() for _ in jobs)
    unstarted = deque(zip(jobs, outcomes, strict=True))

    def do_one() -> bool:
        try:
            job, outcome = unstarted.popleft()
        except IndexError:
            return False
        try:
            outcome.set_result(job())
        except Exception as error:  # it waits for any that an earlier input has
            outcome.set_exception(error)
        return True

    def assist(budget: Budget) -> None:
        with suppress(OverBudget), budget:
            while do_one():
                pass

    helpers: dict[Thread, Budget] = {}
    try:
        with suppress(RuntimeError):  # no more threads can start, as while Python exits
            for _ in range(min(threads, len(jobs)) - 1):
                helper = Thread(target=assist, args=[budget := Budget(inf)])
                helper.start()
                helpers[helper] = budget
        while outcomes:
            while not outcomes[0].done() and do_one():
                pass
            yield outcomes.popleft().result()
    finally:
        unstarted.clear()
        for budget in helpers.values():
            budget.end()
        for helper in helpers:
            helper.join()


def _size(item: object) -> int:
    """The characters of a text or a pair. Words that are already split are read one by one."""
    return sum(map(length_hint, item)) if isinstance(item, tuple) else length_hint(item)


class _Uncut(Encoding):
    """The encoding of one whole text. Its runs would cost more than a short text's ids do."""

    _overflow = None

    def __init__(self, encoder: Encoder, text: str, ids: "array[int]") -> None:
        self._encoder, self._text, self._ids = encoder, text, ids

    @cached_property
    def _runs(self) -> Sequence[Run]:  # type: ignore[override]
        return self._encoder.encode(self._text, None, iter([self._ids]))._runs

    def __len__(self) -> int:
        layout = self._encoder.single
        return len(self._ids) * len(layout.sequences) + layout.special_count

    def _column(self, name: Column) -> "array[int]":
        layout = self._encoder.single
        if name == "ids":
            return layout.wrap(self._ids[:])
        if name == "attention_mask":
            return array("i", [1]) * len(self)
        if name == "type_ids" and not any(slot.type_id for slot in layout.slots):
            return array("i", [0]) * len(self)
        return super()._column(name)


def _encodings(encoder: Encoder, first: int, items: list[Any]) -> list[Encoding]:
    if set(map(type, items)) == {str}:
        known = _ids_of(encoder, items)
        if known and not encoder.truncation:
            return list(map(_Uncut, repeat(encoder), items, known))
    else:
        sides = (side for item in items for side in (item if isinstance(item, tuple) else [item]))
        known = _ids_of(encoder, [side for side in sides if isinstance(side, str)])

    def encode(item: Input) -> Encoding:
        if not isinstance(item, tuple):
            return encoder.encode(item, None, known)
        if len(item) != 2:
            raise InputError("a tuple is a pair; words that are already split are a list")
        return encoder.encode(*item, known)

    return _each(encode, first, items)


def _ids_of(encoder: Encoder, texts: list[str]) -> Iterator["array[int]"] | None:
    """Each text's bare ids, from one call to the kernel. None leaves each to be read alone."""
    pipeline, nothing = encoder.reading.pipeline, array("i")
    if pipeline.frees_the_gil:
        with suppress(InputError):
            ids, lengths = pipeline.flat_ids(texts, encoder.reading.plain, nothing, nothing)
            return (ids[start:end] for start, end in pairwise(accumulate(lengths, initial=0)))
    return None


def _flat_ids(encoder: Encoder, first: int, texts: list[str]) -> FlatIds:
    if ends := encoder.single.ends:
        # One by one, the error names its input.
        with suppress(InputError):
            return encoder.reading.pipeline.flat_ids(texts, encoder.reading.plain, *ends)
    rows = _each(encoder.ids, first, texts)
    return array("i", b"".join(rows)), array("i", map(len, rows))


def _counts(encoder: Encoder, first: int, items: list[Any]) -> Sequence[int]:
    if set(map(type, items)) == {str}:
        return _flat_ids(encoder, first, items)[1]
    return list(map(len, _encodings(encoder, first, items)))


def _each(work: Callable[[Any], _R], first: int, items: Sequence[Any]) -> list[_R]:
    results: list[_R] = []
    try:
        for item in items:
            results.append(work(item))
    except InputError as error:
        raise InputError(f"inputs[{first + len(results)}]: {error}") from None
    return results
