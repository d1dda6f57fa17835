"""The pipeline with its loops in the kernel. What the tables cannot say, the general path does."""

from array import array
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain
from random import Random
from typing import Literal

from tokenwire.engine._budget import spend
from tokenwire.engine._native import kernel
from tokenwire.engine._pipeline.finder import Finder
from tokenwire.engine._pipeline.general import ALL_PLAIN, Pipeline, Plain, Tokens
from tokenwire.engine._pipeline.tables.models import model_tables
from tokenwire.engine._pipeline.tables.ops import needs_origins, op_tables
from tokenwire.engine._pipeline.tables.shapes import Strings, bits_by_code_point, numbers, strings
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._text.byte_level import spell
from tokenwire.engine._text.ops import Op, Replace, Rewrite, Split, SplitScripts, ToBytes
from tokenwire.engine._text.pattern import Span
from tokenwire.engine._text.unicode import charset
from tokenwire.engine.models import BPE, Model

# A detour is a span that the kernel hands back to Python, which is hundreds of times slower.
_DETOUR_COST, _DETOUR_BYTE_COST = 10, 4
_END_OF_PIECE = bytes([kernel.END_OF_PIECE])


class CompiledPipeline(Pipeline):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        normalizer, pre_tokenizer, model = self.normalizer, self.pre_tokenizer, self.model
        ops = [*normalizer, *pre_tokenizer]
        # The kernel's vocabulary is in bytes, so the text need not be spelt for it.
        self._by_byte = isinstance(model, BPE) and ToBytes() in pre_tokenizer[-1:]
        if self._by_byte:
            ops.pop()
        tables = list(map(op_tables, ops))
        self.why_slow = next(filter(None, (each.why_asked for each in tables)), None)
        if self.why_slow is None:
            self.character_cost = 0.01
        sees_neighbours = any(t.single_word or t.lstrip or t.rstrip for t in spec.added_tokens)
        self._kernel = kernel.Kernel(
            tuple((each.kind, each.particular) for each in tables),
            len(normalizer),
            needs_origins(ops),
            any(isinstance(op, Split) and op.behavior == "Removed" for op in ops),
            _finder_tables(self.raw_finder),
            _finder_tables(self.normalized_finder),
            _char_kinds() if sees_neighbours else None,
            model_tables(model, self._by_byte),
            partial(_answer, ops, model, self._by_byte),
        )

    # For a text that the kernel declines or refuses, the general path has the answer or the error.

    def words(self, text: str) -> list[str]:
        words = self._kernel.words(text, None)
        if words is None:
            return super().words(text)
        return [spell(word.encode()) for word in words] if self._by_byte else words

    def ids(self, text: str, plain: Plain = (), random: Random | None = None) -> "array[int]":
        ids = self._kernel.ids(text, _spans(plain) if plain else None)
        return super().ids(text, plain) if ids is None else ids

    def tokens(self, text: str, plain: Plain = (), random: Random | None = None) -> Tokens:
        columns = self._kernel.tokens(text, _spans(plain) if plain else None)
        return super().tokens(text, plain) if columns is None else Tokens(*columns)


def _spans(plain: Plain) -> bytes | Literal[True]:
    return plain is ALL_PLAIN or numbers(chain.from_iterable(plain))


def _answer(ops: Sequence[Op], model: Model, by_byte: bool, index: int, content: bytes) -> bytes:
    """What the kernel asks of the operation at `index` or, if that is negative, of the model."""
    op = ops[index] if index >= 0 else None
    if isinstance(op, Replace | Split | SplitScripts):
        find = op.pattern.spans if isinstance(op, Replace) else op.kept
        return b"".join(_spans_in(piece, find) for piece in content.split(_END_OF_PIECE)[:-1])
    spend(_DETOUR_COST + _DETOUR_BYTE_COST * len(content))
    text = content.decode()
    starts = _byte_starts(text)
    if isinstance(op, Rewrite):
        rewritten = zip(*op.rewrite(text), strict=True)
        pairs = ((byte, starts[source]) for char, source in rewritten for byte in char.encode())
        return numbers(value for pair in pairs for value in pair)
    if by_byte:
        return numbers(value for token in model._tokenize(spell(content)) for value in token)
    tokens = ((id, starts[start], starts[end]) for id, start, end in model._tokenize(text))
    return numbers(value for token in tokens for value in token)


def _spans_in(piece: bytes, find: Callable[[str], list[Span]]) -> bytes:
    """How many spans there are, and then each one's start and end in bytes."""
    text = piece.decode()
    spans, starts = find(text), _byte_starts(text)
    return numbers([len(spans), *map(starts.__getitem__, chain.from_iterable(spans))])


def _byte_starts(text: str) -> Sequence[int]:
    return range(len(text) + 1) if text.isascii() else kernel.positions(text, False)


def _finder_tables(finder: Finder) -> tuple[Strings, bytes, bytes]:
    ids = numbers(id for id, _ in finder.tokens.values())
    options = bytes(
        token.special * kernel.SPECIAL
        | token.single_word * kernel.SINGLE_WORD
        | token.lstrip * kernel.LSTRIP
        | token.rstrip * kernel.RSTRIP
        for _, token in finder.tokens.values()
    )
    return strings([text.encode() for text in finder.tokens]), ids, options


@cache
def _char_kinds() -> bytes:
    return bits_by_code_point(
        {kernel.IS_SPACE: charset("whitespace"), kernel.IS_WORD: charset("word")}
    )
