"""The compiled path: a pipeline whose loops run in the kernel.

The kernel calls back into Python for a word or an operation that its tables cannot express. That is
called a fallback.
"""

from array import array
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain
from random import Random
from typing import Literal

from tokenwire.engine._budget import is_limited, spend
from tokenwire.engine._cores import usable_cores
from tokenwire.engine._forking import cached_property
from tokenwire.engine._id_array import IdArray
from tokenwire.engine._native import kernel
from tokenwire.engine._packing import Strings, bits_by_code_point, numbers, strings
from tokenwire.engine._pipeline.finder import Finder
from tokenwire.engine._pipeline.general import (
    ALL_PLAIN,
    AlignedTokens,
    FlatIds,
    Pipeline,
    PlainSpans,
    Shortcut,
)
from tokenwire.engine._pipeline.tables.alphabets import Alphabet, without_alphabet_op
from tokenwire.engine._pipeline.tables.models import model_tables
from tokenwire.engine._pipeline.tables.ops import needs_origins, op_tables
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._text.ops import Op, Replace, Split, SplitScripts
from tokenwire.engine._text.pattern import Span
from tokenwire.engine._text.unicode import charset
from tokenwire.engine.models import Model, WordLevel

# What a fallback costs a budget, in rough microseconds. It is hundreds of times slower than the
# kernel.
_FALLBACK_COST, _FALLBACK_BYTE_COST = 10, 4
_END_OF_PIECE = bytes([kernel.END_OF_PIECE])
# The nanoseconds that the kernel may work between two reports, with a budget and without.
_BUDGETED_CREDIT, _FREE_CREDIT = 100_000, 10_000_000
# Each thread that is in the kernel at the same time needs its own word cache. This many are kept.
# Any further thread gets a small cache that lasts for one call.
_MOST_CACHES = max(usable_cores(), 8)


class CompiledPipeline(Pipeline):
    """A pipeline that gives the same results as `Pipeline`, from tables that the kernel runs.

    The constructor raises NotCompilable if the kernel cannot run the spec at all. If only an
    operation must fall back to Python, `why_slow` gives the reason.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self._normalizer_stage = spec.normalizer
        model, has_normalized = self.model, bool(self.normalized_finder.tokens)
        ops, self._alphabet = without_alphabet_op(
            self.normalizer, self.pre_tokenizer, model, has_normalized
        )
        tables = op_tables(ops)
        self.why_slow = next(filter(None, (each.why_falls_back for each in tables)), None)
        if self.why_slow is None:
            self.character_cost, self.frees_the_gil = 0.01, True
        sees_neighbours = any(t.single_word or t.lstrip or t.rstrip for t in spec.added_tokens)
        splits = any(isinstance(op, Split | SplitScripts) for op in ops)
        # `as_program` in engine/kernel/py_tables.c reads these fields in this order.
        program = (
            tuple((each.kind, each.details) for each in tables),
            len(self.normalizer),
            needs_origins(ops),
            any(isinstance(op, Split) and op.behavior == "Removed" for op in ops),
            _finder_tables(self.raw_finder),
            _finder_tables(self.normalized_finder),
            _char_kinds() if sees_neighbours else None,
            model_tables(model, self._alphabet, gets_whole_texts=not splits),
        )
        run_fallback = partial(_run_fallback, [each.op for each in tables], model, self._alphabet)
        self._kernel = kernel.Kernel(program, run_fallback, _report_work, _MOST_CACHES)

    def normalize(self, text: str) -> str:
        return "".join(self._normalizing.words(text))

    @cached_property
    def _normalizing(self) -> Pipeline:
        """A pipeline of the normalizer alone.

        This pipeline's own tables cannot be used, because they may have combined the normalizer's
        operations with later ones.
        """
        return CompiledPipeline(Spec(WordLevel(), self._normalizer_stage))

    # The kernel returns None for a text that it declines, including an invalid one. The general
    # path then gives the result or raises the error.

    def words(self, text: str) -> list[str]:
        words = self._kernel.words(text, None)
        if words is None:
            return super().words(text)
        return [self._alphabet.spell(word.encode()) for word in words]

    def ids(self, text: str, plain: PlainSpans = (), random: Random | None = None) -> "array[int]":
        ids = self._kernel.ids(text, _spans(plain) if plain else None)
        return super().ids(text, plain) if ids is None else ids

    def prompt_ids(self, text: str, plain: PlainSpans = ()) -> "array[int]":
        spans = _spans(plain) if plain else None
        ids = self._kernel.cached_ids(text, spans, self.prompt_cache_bytes)
        return super().ids(text, plain) if ids is None else ids

    def shortcut(self, plain: PlainSpans, before: "array[int]", after: "array[int]") -> Shortcut:
        # No Python code runs between the caller and the kernel, which matters for short texts.
        spans = _spans(plain) if plain else None
        return partial(self._kernel.wrapped_ids, IdArray, spans, before.tobytes(), after.tobytes())

    def flat_ids(
        self, texts: Sequence[str], plain: PlainSpans, before: "array[int]", after: "array[int]"
    ) -> FlatIds:
        spans = _spans(plain) if plain else None
        flat = self._kernel.flat_ids(tuple(texts), spans, before.tobytes(), after.tobytes())
        return super().flat_ids(texts, plain, before, after) if flat is None else flat

    def packed_ids(
        self, utf8: memoryview, offsets: memoryview, before: "array[int]", after: "array[int]"
    ) -> FlatIds | None:
        return self._kernel.packed_ids(utf8, offsets, True, before.tobytes(), after.tobytes())

    def tokens(
        self, text: str, plain: PlainSpans = (), random: Random | None = None
    ) -> AlignedTokens:
        columns = self._kernel.tokens(text, _spans(plain) if plain else None)
        return super().tokens(text, plain) if columns is None else AlignedTokens(*columns)


def _spans(plain: PlainSpans) -> bytes | Literal[True]:
    """Convert a non-empty `plain` to the form that the kernel takes."""
    return plain is ALL_PLAIN or numbers(chain.from_iterable(plain))


def _report_work(nanoseconds: int) -> int:
    """Charge the budget for the kernel's work, and return how long it may work until it reports."""
    spend(nanoseconds / 1000)
    return _BUDGETED_CREDIT if is_limited() else _FREE_CREDIT


def _run_fallback(
    ops: list[Op], model: Model, alphabet: Alphabet, index: int, content: bytes
) -> bytes:
    """Run the operation at `index` for the kernel, or the model if `index` is negative.

    An operation gets pieces of text, and returns spans for each piece. The model gets one word, and
    returns an id, a start and an end for each token. All offsets are in bytes.
    """
    op = ops[index] if index >= 0 else None
    if isinstance(op, Replace | Split | SplitScripts):
        find = op.pattern.spans if isinstance(op, Replace) else op.kept
        return b"".join(_spans_in(piece, find) for piece in content.split(_END_OF_PIECE)[:-1])
    spend(_FALLBACK_COST + _FALLBACK_BYTE_COST * len(content))
    starts = range(len(content) + 1) if alphabet.by_byte else _byte_starts(content.decode())
    tokens = model._tokenize(alphabet.spell(content))
    return numbers(each for id, start, end in tokens for each in (id, starts[start], starts[end]))


def _spans_in(piece: bytes, find: Callable[[str], list[Span]]) -> bytes:
    """Return the number of spans that `find` gives, and then each span's start and end in bytes."""
    text = piece.decode()
    spans, starts = find(text), _byte_starts(text)
    return numbers([len(spans), *map(starts.__getitem__, chain.from_iterable(spans))])


def _byte_starts(text: str) -> Sequence[int]:
    return range(len(text) + 1) if text.isascii() else kernel.positions(text, False)


def _finder_tables(finder: Finder) -> tuple[Strings, bytes, bytes]:
    """Return the added tokens' texts, their ids, and a byte of option flags for each."""
    ids = numbers(id for id, _ in finder.tokens.values())
    options = bytes(
        token.special * kernel.SPECIAL
        | token.single_word * kernel.SINGLE_WORD
        | token.lstrip * kernel.LSTRIP
        | token.rstrip * kernel.RSTRIP
        for _, token in finder.tokens.values()
    )
    return strings(list(finder.tokens)), ids, options


@cache
def _char_kinds() -> bytes:
    """Return a table that says of each code point whether it is whitespace or a word character."""
    return bits_by_code_point(
        {kernel.IS_SPACE: charset("whitespace"), kernel.IS_WORD: charset("word")}
    )
