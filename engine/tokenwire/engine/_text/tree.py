"""The syntax tree of a regular expression, which is independent of any dialect.

For example, `ab+` is a `Concat` of `Chars` for "a" and a `Repeat` of `Chars` for "b".

The leftmost match wins, and matching backtracks, so the options of an `Either` are tried in order.
Anchors are expressed with `Look`. If a pattern ignores case, its `Chars` already hold every case.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tokenwire.engine._text.charset import EVERYTHING, CharSet


@dataclass(frozen=True, slots=True)
class Chars:
    """Matches one character of a set."""

    chars: CharSet


@dataclass(frozen=True, slots=True)
class Concat:
    """Matches its items one after another."""

    items: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Either:
    """Matches one of its options, and prefers the earlier ones."""

    options: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Repeat:
    """Matches its item from `least` to `most` times, where None means no limit.

    If the item can match the empty text, `most` is at most 1, because regex engines disagree about
    further repeats.
    """

    item: Node
    least: int
    most: int | None
    greedy: bool = True


@dataclass(frozen=True, slots=True)
class Atomic:
    """Matches its item's first match, and never backtracks into it: `(?>...)`."""

    item: Node


@dataclass(frozen=True, slots=True)
class Look:
    """A look-ahead or look-behind, which tests for its item without consuming any text."""

    item: Node
    ahead: bool
    negated: bool = False


Node = Chars | Concat | Either | Repeat | Atomic | Look

ANY = Chars(EVERYTHING)
TEXT_START = Look(ANY, ahead=False, negated=True)
TEXT_END = Look(ANY, ahead=True, negated=True)


def concat(*items: Node) -> Node:
    """Return a node that matches the items one after another, without needless nesting."""
    flat = [part for item in items for part in (item.items if isinstance(item, Concat) else [item])]
    return flat[0] if len(flat) == 1 else Concat(tuple(flat))


def either(*options: Node) -> Node:
    """Return a node that matches one of the options. A single option is returned as it is."""
    return options[0] if len(options) == 1 else Either(options)


def run_of(chars: CharSet, least: int = 1) -> Node:
    """Return a node that greedily matches at least `least` characters of a set."""
    return Repeat(Chars(chars), least, None)


def children(node: Node) -> tuple[Node, ...]:
    """Return the nodes directly below a node."""
    match node:
        case Chars():
            return ()
        case Concat(nodes) | Either(nodes):
            return nodes
        case _:
            return (node.item,)


def walk(node: Node) -> Iterator[Node]:
    """Yield the node and every node below it, parents first."""
    yield node
    for child in children(node):
        yield from walk(child)


def can_be_empty(node: Node) -> bool:
    """Return whether a node may match without consuming a character."""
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
