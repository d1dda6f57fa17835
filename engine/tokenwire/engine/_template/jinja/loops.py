"""Loops that need no `loop` object, which would cost more than the rest of most turns.

Where a body asks `loop` only for numbers and truths, each becomes a plain variable:
`for x in xs` with `loop.first` is `for x, first in zip(xs, [True, False, ...])`. This matters most
under a budget, since a variable that is known to be a number needs no price.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import repeat
from operator import not_
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.runtime import LoopContext
from jinja2.visitor import NodeTransformer

# Each one's values, for a loop of a given length.
_LOOP_VALUES: dict[str, Callable[[int], Iterable[int]]] = {
    "index0": range,
    "index": lambda length: range(1, length + 1),
    "first": lambda length: map(not_, range(length)),
    "last": lambda length: map(not_, range(length - 1, -1, -1)),
    "length": lambda length: repeat(length, length),
}
# Most loops have no more turns than this, so their facts are worked out once and kept.
_SHORT_LOOP = 16
_PREFIX = "0"  # no template can spell a name that starts with it
# These have scopes of their own, in which `loop` may mean something else.
_SCOPES = nodes.Macro, nodes.CallBlock, nodes.Block, nodes.With, nodes.Include


def with_loop_values(items_and_names: tuple[Any, tuple[str, ...]]) -> Iterable[tuple[Any, ...]]:
    """Each item, with the facts of those names."""
    items, names = items_and_names
    if type(items) is list:
        columns = _short_columns if len(items) <= _SHORT_LOOP else _columns
        return zip(items, *columns(len(items), names))  # noqa: B905  (a keyword would cost too much)
    loop = LoopContext(items, Undefined)
    return ((item, *[getattr(loop, name) for name in names]) for item, _ in loop)


def _columns(length: int, names: tuple[str, ...]) -> list[Iterable[int]]:
    """These are lazy, because a loop that breaks early pays only for the turns that it took."""
    return [_LOOP_VALUES[name](length) for name in names]


@cache
def _short_columns(length: int, names: tuple[str, ...]) -> list[Iterable[int]]:
    return [[*column] for column in _columns(length, names)]


def simplify(template: nodes.Template) -> None:
    for loop in list(template.find_all(nodes.For)):
        if loop.recursive or loop.test or any(map(loop.find, _SCOPES)):
            continue
        own = [node for statement in loop.body for node in _outside_inner_loops(statement)]
        uses: list[Any] = [node for node in own if _is_loop_value(node)]
        # Looking ahead takes items from an iterator, which shows if the loop stops early.
        looks_ahead = any(each.attr in ("last", "length") for each in uses)
        if looks_ahead and any(isinstance(node, nodes.Break) for node in own):
            continue
        if uses and len(uses) == sum(map(_is_loop, own)):
            _replace_with_variables(loop, uses)


def is_variable_of_loop(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Name) and node.name.startswith(_PREFIX)


def _replace_with_variables(loop: nodes.For, uses: list[Any]) -> None:
    names = tuple(sorted({each.attr for each in uses}))
    variables = _AsVariables(uses)
    loop.body = [variables.visit(statement) for statement in loop.body]
    loop.target = nodes.Tuple([loop.target, *(_variable(n, "store") for n in names)], "store")
    arguments = nodes.Tuple([loop.iter, nodes.Const(names)], "load")
    loop.iter = nodes.Call(
        nodes.EnvironmentAttribute("with_loop_values"), [arguments], [], None, None
    )


class _AsVariables(NodeTransformer):
    def __init__(self, uses: list[Any]) -> None:
        self._uses = set(map(id, uses))

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        return _variable(node.attr, "load") if id(node) in self._uses else self.generic_visit(node)


def _variable(name: str, context: str) -> nodes.Name:
    return nodes.Name(_PREFIX + name, context)


def _outside_inner_loops(node: nodes.Node) -> Iterator[nodes.Node]:
    """The node and all in it, but for the bodies of loops, which have a `loop` of their own."""
    yield node
    for child in node.iter_child_nodes(exclude=("body",) if isinstance(node, nodes.For) else None):
        yield from _outside_inner_loops(child)


def _is_loop(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Name) and node.name == "loop"


def _is_loop_value(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Getattr) and _is_loop(node.node) and node.attr in _LOOP_VALUES
