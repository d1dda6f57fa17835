"""What a pattern means, free of any dialect.

Matching is leftmost and backtracking: the options of an `Either` are tried in order. Anchors are
written with `Look`, and case-insensitivity is already folded into `Chars`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tokenwire.engine._text.charset import EVERYTHING, CharSet


@dataclass(frozen=True, slots=True)
class Chars:
    """One character of a set."""

    chars: CharSet


@dataclass(frozen=True, slots=True)
class Concat:
    items: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Either:
    options: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Repeat:
    """An item that can match nothing is repeated at most once, since engines disagree on more."""

    item: Node
    least: int
    most: int | None
    greedy: bool = True


@dataclass(frozen=True, slots=True)
class Atomic:
    """The item's first match, never given back."""

    item: Node


@dataclass(frozen=True, slots=True)
class Look:
    item: Node
    ahead: bool
    negated: bool = False


Node = Chars | Concat | Either | Repeat | Atomic | Look

ANY = Chars(EVERYTHING)
TEXT_START = Look(ANY, ahead=False, negated=True)
TEXT_END = Look(ANY, ahead=True, negated=True)


def concat(*items: Node) -> Node:
    """The items in a row, with no needless nesting."""
    flat = [part for item in items for part in (item.items if isinstance(item, Concat) else [item])]
    return flat[0] if len(flat) == 1 else Concat(tuple(flat))


def either(*options: Node) -> Node:
    return options[0] if len(options) == 1 else Either(options)


def run_of(chars: CharSet, least: int = 1) -> Node:
    return Repeat(Chars(chars), least, None)


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Chars():
            return ()
        case Concat(nodes) | Either(nodes):
            return nodes
        case _:
            return (node.item,)


def walk(node: Node) -> Iterator[Node]:
    """The node and everything below it."""
    yield node
    for child in children(node):
        yield from walk(child)


def can_be_empty(node: Node) -> bool:
    """Whether a match may hold no character."""
    match node:
        case Chars():
            return False
        case Concat(items):
            return all(map(can_be_empty, items))
        case Either(options):
            return any(map(can_be_empty, options))
        case Repeat(item, least):
            return least == 0 or can_be_empty(item)
        case Atomic(item):
            return can_be_empty(item)
        case Look():
            return True
