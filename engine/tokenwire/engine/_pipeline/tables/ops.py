"""Compiles the operations of a normalizer and a pre-tokenizer to the kernel's tables."""

from collections.abc import Sequence
from typing import NamedTuple

from tokenwire.engine._native import kernel
from tokenwire.engine._packing import padded, strings
from tokenwire.engine._pipeline.tables import NotCompilable
from tokenwire.engine._pipeline.tables.ascii_rules import ascii_rules
from tokenwire.engine._pipeline.tables.automaton import automata
from tokenwire.engine._pipeline.tables.machines import Automata, chained, machine
from tokenwire.engine._pipeline.tables.rewrites import rewrite_tables
from tokenwire.engine._text.byte_level import BYTE_CHARS
from tokenwire.engine._text.ops import Op, Prefix, Replace, Rewrite, Split, ToBytes
from tokenwire.engine._text.tree import Chars, Concat, Node, can_be_empty


class OpTables(NamedTuple):
    """The tables for one pass of the kernel over a text."""

    # The operation. If several splits were chained into this pass, it is the last of them.
    op: Op
    kind: int
    # The tables that this kind of operation needs. `as_op` in py_tables.c reads them.
    details: object
    # The reason why the kernel must ask Python where this operation matches, if it must.
    why_falls_back: str | None = None


def op_tables(ops: Sequence[Op]) -> list[OpTables]:
    """Return the tables for the operations.

    Consecutive splits are chained into one pass over the text, while their automata stay small.
    """
    tables: list[OpTables] = []
    last: Automata | None = None
    for index, op in enumerate(ops):
        if not isinstance(op, Split):
            tables.append(_tables(op))
            last = None
            continue
        try:
            own = automata(op)
        except NotCompilable as error:
            tables.append(OpTables(op, kernel.ASKED_SPLIT, (), str(error)))
            last = None
            continue
        if both := last and chained(last, own):
            tables.pop()
        last = both or own
        is_first = all(each.kind not in (kernel.SPLIT, kernel.ASKED_SPLIT) for each in tables)
        splits = [each for each in ops[: index + 1] if isinstance(each, Split)]
        rules = ascii_rules(splits) if is_first else 0
        tables.append(OpTables(op, kernel.SPLIT, (machine(last), rules)))
    return tables


def _tables(op: Op) -> OpTables:
    """Return the tables for any operation except a `Split`."""
    match op:
        case Rewrite():
            return OpTables(op, *rewrite_tables(op))
        case Replace(pattern, content):
            text = padded(content.encode())
            try:
                if can_be_empty(pattern.tree):
                    raise NotCompilable("a pattern to replace can match nothing")
                matcher = machine(automata(Split(pattern, "Removed")))
            except NotCompilable as error:
                return OpTables(op, kernel.ASKED_REPLACE, (text,), str(error))
            return OpTables(op, kernel.REPLACE, (matcher, padded(_literal(pattern.tree)), text))
        case Prefix(""):
            raise NotCompilable("Prepend has no text")
        case Prefix():
            text = padded(op.text.encode())
            return OpTables(op, kernel.PREFIX, (text, op.unless_present, op.first_only))
        case ToBytes():
            return OpTables(op, kernel.SPELL, (strings(BYTE_CHARS),))
    return OpTables(op, kernel.ASKED_SPLIT, (), "UnicodeScripts has no compiled form")


def _literal(tree: Node) -> bytes:
    """Return the pattern's text if it is a plain literal, or else b""."""
    items = tree.items if isinstance(tree, Concat) else [tree]
    sets = [item.chars for item in items if isinstance(item, Chars) and len(item.chars) == 1]
    text = "".join(char for chars in sets for char in chars)
    return text.encode(errors="surrogatepass") if len(sets) == len(items) else b""


def needs_origins(ops: Sequence[Op]) -> bool:
    """Return whether the kernel must track offsets even when only ids are wanted.

    A prefix with `first_only` goes only on the piece that starts the input. If an earlier operation
    may have moved or removed text, only the offsets can tell which piece that is.
    """
    has_moved = False
    for op in ops:
        if isinstance(op, Prefix) and op.first_only and has_moved:
            return True
        has_moved |= not (
            isinstance(op, Replace) and isinstance(op.pattern.tree, Chars) and len(op.content) == 1
        )
    return False
