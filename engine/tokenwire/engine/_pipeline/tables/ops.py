"""The operations of a normalizer and a pre-tokenizer, as the kernel's tables."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tokenwire.engine._native import kernel
from tokenwire.engine._pipeline.tables import NotCompilable
from tokenwire.engine._pipeline.tables.automaton import machine
from tokenwire.engine._pipeline.tables.shapes import (
    Strings,
    bits_by_code_point,
    padded,
    strings,
)
from tokenwire.engine._text.byte_level import BYTE_CHARS
from tokenwire.engine._text.charset import CharSet
from tokenwire.engine._text.ops import Op, Prefix, Replace, Rewrite, Split, ToBytes
from tokenwire.engine._text.tree import Chars

# Later characters are rare, so each is asked about when it is first met.
_TABULATED = CharSet.from_ranges([(0, 0xD800), (0xE000, 0x10000)])


class OpTables(NamedTuple):
    kind: int
    particular: object
    # Why the kernel must ask Python where this op matches, if it must.
    why_asked: str | None = None


def op_tables(op: Op) -> OpTables:
    match op:
        case Rewrite():
            return OpTables(kernel.REWRITE, _rewrite_tables(op))
        case Replace(pattern, content):
            text = padded(content.encode())
            try:
                return OpTables(kernel.REPLACE, (machine(Split(pattern, "Removed")), text))
            except NotCompilable as error:
                return OpTables(kernel.ASKED_REPLACE, (text,), str(error))
        case Prefix(""):
            raise NotCompilable("Prepend has no text")
        case Prefix():
            text = padded(op.text.encode())
            return OpTables(kernel.PREFIX, (text, op.unless_present, op.first_only))
        case Split():
            try:
                return OpTables(kernel.SPLIT, machine(op))
            except NotCompilable as error:
                return OpTables(kernel.ASKED_SPLIT, (), str(error))
        case ToBytes():
            return OpTables(kernel.SPELL, (strings([char.encode() for char in BYTE_CHARS]),))
    return OpTables(kernel.ASKED_SPLIT, (), "UnicodeScripts has no compiled form")


def needs_origins(ops: Sequence[Op]) -> bool:
    """Whether it takes alignment to tell which piece opens the input, for an op that asks."""
    has_moved = False
    for op in ops:
        if isinstance(op, Prefix) and op.first_only and has_moved:
            return True
        is_swap = isinstance(op, Replace) and isinstance(op.pattern.tree, Chars)
        has_moved |= not (is_swap and isinstance(op, Replace) and len(op.content) == 1)
    return False


@lru_cache(maxsize=8)
def _rewrite_tables(op: Rewrite) -> tuple[bytes, Strings]:
    # Characters that bind to nothing do not act on each other, so one call rewrites them all.
    alone = "".join((op.changed & _TABULATED) - op.binds_previous - op.binds_next)
    replacements = [b""] * (ord(alone[-1]) + 1 if alone else 0)
    for char, source in zip(*op.rewrite(alone), strict=True):
        replacements[ord(alone[source])] += char.encode()
    traits = {
        kernel.CHANGED: op.changed,
        kernel.BINDS_PREVIOUS: op.binds_previous,
        kernel.BINDS_NEXT: op.binds_next,
    }
    return bits_by_code_point(traits), strings(replacements)
