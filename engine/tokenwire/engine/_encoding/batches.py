"""Encodes many inputs at once, by dividing them into parts that threads encode in parallel.

The threads last for one call only, so there is no thread pool that a fork could break.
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
from tokenwire.engine._encoding.runs import Column, TokenRun
from tokenwire.engine._encoding.side import Text
from tokenwire.engine._errors import InputError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._id_array import IdArray
from tokenwire.engine._options import integer
from tokenwire.engine._pipeline.general import FlatIds

Input = Text | tuple[Text, Text]
_R = TypeVar("_R")

# The bounds of a part, in characters. A smaller part is not worth a thread, and a larger one would
# not fit in the processor's cache.
_LEAST_PART, _LARGEST_PART = 32_000, 256_000
# Each thread needs its own word cache, and more threads than this mostly wait for the GIL.
_MOST_DEFAULT_THREADS = 16
_cores = cache(usable_cores)


def encode_batch(encoder: Encoder, inputs: Iterable[Input], threads: int | None) -> list[Encoding]:
    """Encode each input, and then pad the encodings together if the encoder has padding."""
    encodings = [each for part in _in_parts(_encodings, encoder, inputs, threads) for each in part]
    if encoder.padding is None:
        return encodings
    length = encoder.padded_length(max(map(len, encodings), default=0))
    return [encoder.pad(encoding, length) for encoding in encodings]


def encode_flat(encoder: Encoder, texts: Iterable[str], threads: int | None) -> FlatIds:
    """Return the ids of all the texts in one array, and the number of ids that each text has."""
    ids, lengths = IdArray("i"), IdArray("i")
    for more_ids, more_lengths in _in_parts(_flat_ids, encoder, texts, threads):
        ids.extend(more_ids)
        lengths.extend(more_lengths)
    return ids, lengths


def count(encoder: Encoder, inputs: Iterable[Input], threads: int | None) -> list[int]:
    """Return the number of tokens in each input. The encoder must not truncate or pad."""
    return [each for part in _in_parts(_counts, encoder, inputs, threads) for each in part]


def _in_parts(
    work: Callable[[Encoder, int, list[Any]], _R],
    encoder: Encoder,
    inputs: Iterable[Any],
    threads: int | None,
) -> Iterator[_R]:
    """Divide the inputs into parts, and return what `work` gives for each part, in order.

    `work` gets the encoder, the index of the part's first input, and the part's inputs.
    """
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
        return _run_in_threads(jobs, threads)
    return (job() for job in jobs)


def _parts(ends: list[int], threads: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end index of each part, given the running total of the inputs' sizes.

    The parts get smaller towards the end, so that the threads finish at about the same time.
    """
    start, count = 0, len(ends) - 1
    while start < count:
        size = min(max((ends[-1] - ends[start]) // (2 * threads), _LEAST_PART), _LARGEST_PART)
        end = min(bisect_left(ends, ends[start] + size), count)
        yield start, end
        start = end


def _run_in_threads(jobs: Sequence[Callable[[], _R]], threads: int) -> Iterator[_R]:
    """Run the jobs on up to `threads` threads, and yield their results in order.

    The calling thread runs jobs too, because waking it for each result would cost more. After an
    error or Ctrl-C, the other threads are stopped by ending their budgets.
    """
    outcomes = deque(Future[_R]() for _ in jobs)
    unstarted = deque(zip(jobs, outcomes, strict=True))

    def do_one() -> bool:
        try:
            job, outcome = unstarted.popleft()
        except IndexError:
            return False
        try:
            outcome.set_result(job())
        except Exception as error:  # Raised in order, so the earliest input's error wins.
            outcome.set_exception(error)
        return True

    def assist(budget: Budget) -> None:
        with suppress(OverBudget), budget:
            while do_one():
                pass

    helpers: dict[Thread, Budget] = {}
    try:
        with suppress(RuntimeError):  # No thread can start while Python exits, for example.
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
    """Return the characters in a text or a pair, or the number of words in a list of words."""
    return sum(map(length_hint, item)) if isinstance(item, tuple) else length_hint(item)


class _WholeTextEncoding(Encoding):
    """The encoding of a single text that was not truncated.

    The usual columns are computed straight from the ids. The runs are built only if they are
    needed, because building them takes longer than encoding a short text does.
    """

    _overflow = None

    def __init__(self, encoder: Encoder, text: str, ids: "array[int]") -> None:
        self._encoder, self._text, self._ids = encoder, text, ids

    @cached_property
    def _runs(self) -> Sequence[TokenRun]:  # type: ignore[override]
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
    """Encode one part of a batch, without padding. `first` is the index of its first input."""
    if set(map(type, items)) == {str}:
        known = _ids_of(encoder, items)
        if known and not encoder.truncation:
            return list(map(_WholeTextEncoding, repeat(encoder), items, known))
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
    """Encode all the texts in one call to the kernel, without the post-processor's tokens.

    None means that each text must be encoded separately: the pipeline is not fully compiled, or a
    text is invalid and the error should name its input.
    """
    pipeline, nothing = encoder.reading.pipeline, array("i")
    if pipeline.frees_the_gil:
        with suppress(InputError):
            ids, lengths = pipeline.flat_ids(texts, encoder.reading.plain, nothing, nothing)
            return (ids[start:end] for start, end in pairwise(accumulate(lengths, initial=0)))
    return None


def _flat_ids(encoder: Encoder, first: int, texts: list[str]) -> FlatIds:
    if ends := encoder.single.ends:
        # After an error the texts are encoded one by one, so that the error names its input.
        with suppress(InputError):
            return encoder.reading.pipeline.flat_ids(texts, encoder.reading.plain, *ends)
    rows = _each(encoder.ids, first, texts)
    return array("i", b"".join(rows)), array("i", map(len, rows))


def _counts(encoder: Encoder, first: int, items: list[Any]) -> Sequence[int]:
    if set(map(type, items)) == {str}:
        return _flat_ids(encoder, first, items)[1]
    return list(map(len, _encodings(encoder, first, items)))


def _each(work: Callable[[Any], _R], first: int, items: Sequence[Any]) -> list[_R]:
    """Apply `work` to each item, and put the item's index in the batch into any InputError."""
    results: list[_R] = []
    try:
        for item in items:
            results.append(work(item))
    except InputError as error:
        raise InputError(f"inputs[{first + len(results)}]: {error}") from None
    return results
