"""Rewrites loops so that they need no `loop` object, which is the main cost of most iterations.

If a loop's body reads only numbers and booleans from `loop`, each becomes a plain variable. So
`for x in xs` with `loop.first` becomes `for x, first in zip(xs, [True, False, ...])`. This matters
most under a budget, since using a variable that is known to be a number needs no payment.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import repeat
from operator import not_
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.runtime import LoopContext
from jinja2.visitor import NodeTransformer

# For each attribute of `loop`, a function that gives its values in a loop of some length.
_LOOP_VALUES: dict[str, Callable[[int], Iterable[int]]] = {
    "index0": range,
    "index": lambda length: range(1, length + 1),
    "first": lambda length: map(not_, range(length)),
    "last": lambda length: map(not_, range(length - 1, -1, -1)),
    "length": lambda length: repeat(length, length),
}
# Most loops have no more items than this, so their values are computed once and cached.
_SHORT_LOOP = 16
# This starts the names of the new variables, since no name in a template can start with a digit.
_PREFIX = "0"
# These have scopes of their own, in which `loop` may mean something else.
_SCOPES = nodes.Macro, nodes.CallBlock, nodes.Block, nodes.With, nodes.Include


def with_loop_values(items_and_names: tuple[Any, tuple[str, ...]]) -> Iterable[tuple[Any, ...]]:
    """Return each item of a loop together with the named attributes of `loop`.

    `(["a", "b"], ("first",))` gives `("a", True)` and `("b", False)`.
    """
    items, names = items_and_names
    if type(items) is list:
        columns = _short_columns if len(items) <= _SHORT_LOOP else _columns
        return zip(items, *columns(len(items), names))  # noqa: B905  (a keyword would cost too much)
    loop = LoopContext(items, Undefined)
    return ((item, *[getattr(loop, name) for name in names]) for item, _ in loop)


def _columns(length: int, names: tuple[str, ...]) -> list[Iterable[int]]:
    """Return each attribute's values lazily, since a loop that breaks pays only up to there."""
    return [_LOOP_VALUES[name](length) for name in names]


@cache
def _short_columns(length: int, names: tuple[str, ...]) -> list[Iterable[int]]:
    return [[*column] for column in _columns(length, names)]


def simplify(template: nodes.Template) -> None:
    """Rewrite in place each loop of a template that can do without its `loop` object."""
    for loop in list(template.find_all(nodes.For)):
        if loop.recursive or loop.test or any(map(loop.find, _SCOPES)):
            continue
        own = [node for statement in loop.body for node in _outside_inner_loops(statement)]
        uses: list[Any] = [node for node in own if _is_loop_value(node)]
        # `last` and `length` read ahead in an iterator, which a template could notice after a
        # `break`.
        looks_ahead = any(each.attr in ("last", "length") for each in uses)
        if looks_ahead and any(isinstance(node, nodes.Break) for node in own):
            continue
        if uses and len(uses) == sum(map(_is_loop, own)):
            _replace_with_variables(loop, uses)


def is_variable_of_loop(node: nodes.Node) -> bool:
    """Return whether a node is one of the variables that `simplify` made."""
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
    """Replaces the given uses of `loop`, such as `loop.first`, with plain variables."""

    def __init__(self, uses: list[Any]) -> None:
        self._uses = set(map(id, uses))

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        """Return a variable if the node is one of the given uses."""
        return _variable(node.attr, "load") if id(node) in self._uses else self.generic_visit(node)


def _variable(name: str, context: str) -> nodes.Name:
    return nodes.Name(_PREFIX + name, context)


def _outside_inner_loops(node: nodes.Node) -> Iterator[nodes.Node]:
    """Yield a node and its descendants, skipping loops' bodies, which have their own `loop`."""
    yield node
    for child in node.iter_child_nodes(exclude=("body",) if isinstance(node, nodes.For) else None):
        yield from _outside_inner_loops(child)


def _is_loop(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Name) and node.name == "loop"


def _is_loop_value(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Getattr) and _is_loop(node.node) and node.attr in _LOOP_VALUES
