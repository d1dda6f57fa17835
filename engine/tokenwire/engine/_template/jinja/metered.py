"""Defines a sandbox in which a template pays for all its work out of the current budget.

To *pay* is to call `spend`, which raises OverBudget once the budget is used up. These are the
rules:

    Work                                     Pays
    A loop's iteration or a macro's call     for the number of syntax nodes in it
    An operation that reads inside a value   for the whole size of the value
    An operation that may not be linear      in advance, for the largest possible result
    A sum, output, or the JSON of input      afterwards, since the result cannot be huge

Measuring a value's size pays as it goes, too. So no template can hold its thread for long, whether
by loops, by recursion, or by one call such as `center(10**9)`.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sized
from functools import wraps
from math import inf
from types import BuiltinMethodType
from typing import Any

from jinja2 import Environment, nodes
from jinja2.filters import FILTERS
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.tests import TESTS
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from tokenwire.engine._budget import spend
from tokenwire.engine._template.jinja.analysis import Provenance, is_number
from tokenwire.engine._template.jinja.sandbox import COPY_COST, Sandbox, is_lazy

_NODE_COST, _LOOKUP_COST = 0.025, 1.0
_WORK_COST = 0.01  # This is the cost of processing one character.
# Every value counts as this many characters, in addition to the characters that it has.
_VALUE_SIZE = 50
# Until a level of a value has this many members, dicts are listed before they are paid for.
_WIDEST_LEVEL = 4096

# These filters and tests read inside none of their arguments.
_FREE = frozenset({
    "boolean", "count", "d", "default", "defined", "false", "integer", "iterable", "length",
    "mapping", "none", "number", "sequence", "true", "undefined",
})  # fmt: skip
# These filters, tests, methods and functions do not read inside their first argument.
_SHALLOW = frozenset({"first", "get", "items", "keys", "last", "safe_range", "values"})
# These take about as long as copying their first argument, if the other arguments are short.
_LINEAR = frozenset({
    "!=", "==", "_Dict", "_Namespace", "_raise_exception", "endswith", "eq", "equalto", "in",
    "lower", "lstrip", "map", "ne", "reject", "rejectattr", "rstrip", "safe", "select",
    "selectattr", "split", "startswith", "string", "strip", "trim", "upper",
})  # fmt: skip
# These may multiply a size by their largest argument. A name that is in none of the four sets costs
# more than any budget has.
_PRICED = frozenset({
    *FILTERS, *TESTS, *dir(str), *dir(list), *dir(dict), *dir(LoopContext),
    "%", "*", "**", "Cycler", "Joiner", "LoopContext", "Undefined", "next", "strftime_now",
}) - {"encode", "pprint", "striptags", "urlize", "wordwrap"}  # fmt: skip
_FORMATTING = frozenset({"%", "format", "format_map", "strftime_now"})
# This matches a format's width that may be large: a long number, or one taken from an argument.
_WIDTH = re.compile(r"\d{3}|\*|:[^{}]*\{")
_JSON_OF_INPUT = "json of input"  # No template can name a filter that has spaces.
_SCOPES = (nodes.For, nodes.Macro, nodes.CallBlock, nodes.Block)
# Looking inside a shorter string costs no more than the syntax that asks for it.
_SHORT_STRING = 256
_NOT_VALUES = (Environment, Context, nodes.EvalContext)


def _size(value: Any) -> int:
    """Return a value's size in characters, and pay for copying it.

    A member that the value holds several times counts each time, as it would when printed.
    """
    size, level = 0, [value]
    while level:
        paid = size
        below: list[Any] = []
        for each in level:
            if type(each) is str:
                size += len(each)
            elif type(each) is dict and len(below) < _WIDEST_LEVEL:
                below += each
                below += each.values()
            else:
                size += _size_and_members(each, below)
        size += _VALUE_SIZE * len(level)
        spend((size - paid) * COPY_COST)
        level = below
    return size


def _size_and_members(value: Any, members: list[Any]) -> int:
    """Return the size of a value without its members, and add its members to `members`."""
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, int):
        return value.bit_length()
    value = vars(value) if isinstance(value, Namespace) else value
    if isinstance(value, Collection):
        spend(len(value) * _VALUE_SIZE * COPY_COST)
        members += [*value, *value.values()] if isinstance(value, dict) else value
    return 0


def _pay(name: str, arguments: Iterable[Any]) -> None:
    """Pay in advance for the operation called `name` on these arguments."""
    subject, *others = [each for each in arguments if not isinstance(each, _NOT_VALUES)] or [None]
    sizes = [_size(other) - _VALUE_SIZE for other in others]
    if name in _SHALLOW:
        return
    size = _size(subject)
    if name in _LINEAR:
        spend(size * sum(sizes) / 256 * COPY_COST)
    elif name not in _PRICED or (name in _FORMATTING and _may_be_wide(subject)):
        spend(inf)
    else:
        numbers = (abs(each) for each in (subject, *others) if isinstance(each, int))
        growth = min(max([0, *sizes, *numbers]), 2**32)
        spend(size * (1 + size / 2**14) * (_WORK_COST + growth * COPY_COST))


def _may_be_wide(format: Any) -> bool:
    return not isinstance(format, str) or bool(_WIDTH.search(format))


def _paid_call(name: str, call: Callable[..., Any], owner: Any, args: Any, kwargs: Any) -> Any:
    """Pay for a call, and then make it.

    `owner` is a tuple that holds a method's object, and is empty for a function. An iterator among
    the arguments is read into a list first, so that it can be measured.
    """
    seen = [list(a) if is_lazy(a) and name not in _SHALLOW else a for a in args]
    _pay(name, [*owner, *seen, *kwargs.values()])
    return call(*(a if a is b else iter(b) for a, b in zip(args, seen, strict=True)), **kwargs)


def _is_quick(method: BuiltinMethodType, args: tuple[Any, ...]) -> bool:
    """Return whether this is a linear method of a string, given at most one short string."""
    if type(method.__self__) is not str or method.__name__ not in _LINEAR:
        return False
    return not args or (len(args) == 1 and type(args[0]) is str and len(args[0]) < 64)


def _paying(name: str, function: Any) -> Any:
    """Return a filter or a test that pays before it runs, unless it is free."""
    # `wraps` also copies the marks that tell Jinja what to pass the function.
    paying = wraps(function)(lambda *args, **kwargs: _paid_call(name, function, (), args, kwargs))
    return function if name in _FREE else paying


class _PaymentInserter(NodeTransformer):
    """Inserts payments where a compiled template would not otherwise call the sandbox."""

    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        """Insert the payments for a node and for all its descendants."""
        if isinstance(node, _SCOPES) and not _is_paid_at_once(node):
            cost = _cost_of_syntax(node)
            node.body.insert(0, nodes.ExprStmt(_sandbox_call("spend", cost), lineno=node.lineno))
            if isinstance(node, nodes.For) and node.test:
                node.test = nodes.Or(_sandbox_call("spend", cost), node.test)
        if isinstance(node, nodes.Filter) and self._is_json_of_input(node):
            node.name = _JSON_OF_INPUT
        node = super().generic_visit(node, *args, **kwargs)
        match node:
            case nodes.Compare(ops=[nodes.Operand(op="eq" | "ne", expr=nodes.Const())]):
                pass
            case nodes.Compare(ops=[nodes.Operand(op=op, expr=other)]) if "in" not in op and (
                is_number(node.expr) or is_number(other)
            ):
                pass
            case nodes.Compare(expr=nodes.Const(), ops=[nodes.Operand(op="in" | "notin")]):
                node.ops[0].expr = _sandbox_call("searched", node.ops[0].expr)
            case nodes.Compare():
                node.expr = _sandbox_call("weighed", node.expr)
                for operand in node.ops:
                    operand.expr = _sandbox_call("weighed", operand.expr)
            case nodes.Getitem(arg=nodes.Slice()):
                node.node = _sandbox_call("sliced", node.node)
            case nodes.Getitem(arg=key) if not (isinstance(key, nodes.Const) or is_number(key)):
                node.arg = _sandbox_call("weighed", key)
            case nodes.Pair():
                node.key = _sandbox_call("weighed", node.key)
            case nodes.Call() | nodes.Filter() | nodes.Test():
                node.dyn_args = node.dyn_args and _sandbox_call("weighed", node.dyn_args)
                node.dyn_kwargs = node.dyn_kwargs and _sandbox_call("weighed", node.dyn_kwargs)
        return node

    def _is_json_of_input(self, filter: nodes.Filter) -> bool:
        options = filter.args, filter.dyn_args, filter.dyn_kwargs
        widens = any(options) or any(each.key != "ensure_ascii" for each in filter.kwargs)
        return filter.name == "tojson" and not widens and self._provenance.is_input(filter.node)


def _is_paid_at_once(node: nodes.Node) -> bool:
    """Return whether a node is a loop that runs for every item, and so can pay in advance."""
    return isinstance(node, nodes.For) and not (
        node.recursive or node.test or node.find(nodes.Break)
    )


def _cost_of_syntax(node: nodes.Node) -> nodes.Const:
    return nodes.Const(_NODE_COST * (10 + sum(1 for _ in node.find_all(nodes.Node))))


def _paying_for_each(items: Iterable[Any], cost: float) -> Iterator[Any]:
    for item in items:
        spend(cost)
        yield item


def _sandbox_call(method: str, value: nodes.Expr) -> nodes.Expr:
    """Return a node that calls one of the sandbox's methods with a value."""
    return nodes.Call(nodes.EnvironmentAttribute(method), [value], [], None, None)


class Metered(Sandbox):
    """The sandbox that makes a template pay for its work."""

    intercepted_binops = frozenset(Sandbox.default_binop_table)
    spend = staticmethod(spend)

    def __init__(self) -> None:
        super().__init__()
        finalize = self.finalize or (lambda value: value)
        self.finalize = lambda value: finalize(self.weighed(value))
        tojson = self.filters["tojson"]

        def json_of_input(value: Any, **options: Any) -> Any:
            """Write JSON and pay afterwards, since measuring would cost more than writing."""
            text = tojson(value, **options)
            spend(len(text) * _WORK_COST)
            return text

        self.filters = {name: _paying(name, each) for name, each in self.filters.items()}
        self.filters[_JSON_OF_INPUT] = json_of_input
        # Unlike the filters of the same names, these tests only look at a value's type.
        free = {name: self.tests[name] for name in ("string", "float")}
        self.tests = {name: _paying(name, each) for name, each in self.tests.items()} | free

    def prepared(self, template: nodes.Template) -> nodes.Template:
        provenance = Provenance(template)
        for loop in filter(_is_paid_at_once, [*template.find_all(nodes.For)]):
            loop.iter = _sandbox_call(
                "paid", nodes.Tuple([loop.iter, _cost_of_syntax(loop)], "load")
            )
        _PaymentInserter(provenance).visit(super().prepared(template))
        template.set_environment(self)
        return template

    @staticmethod
    def weighed(value: Any) -> Any:
        """Return a value, after paying for its whole size."""
        if type(value) is not str:
            _size(value)
        elif len(value) > _SHORT_STRING:
            spend(len(value) * COPY_COST)
        return value

    @staticmethod
    def paid(items_and_cost: tuple[Any, float]) -> Iterable[Any]:
        """Return a loop's items, paying for all now if they are a list, and else one by one."""
        items, cost = items_and_cost
        if type(items) is not list:
            return _paying_for_each(items, cost)
        spend(len(items) * cost)
        return items

    @staticmethod
    def sliced(value: Any) -> Any:
        """Return a value, after paying for a shallow copy of it."""
        if isinstance(value, Sized):
            spend(len(value) * _WORK_COST)
        return value

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is not dict and attribute not in self.safe_attributes.get(kind, ()):
            spend(_LOOKUP_COST)
        return super().getattr(obj, attribute)

    def searched(self, value: Any) -> Any:
        """Return the right side of `in`, after paying to search it. Searching a dict is free."""
        return value if isinstance(value, dict) else self.weighed(value)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if function is self.namespace and not args:  # It only stores its arguments.
            return function(**kwargs)
        call = super().call
        if type(function) is Macro:  # The macro's body pays for itself.
            return call(context, function, *args, **kwargs)
        if type(function) is BuiltinMethodType and _is_quick(function, args) and not kwargs:
            spend(len(function.__self__) * _WORK_COST)  # type: ignore[arg-type]
            return function(*args)
        method = getattr(function, "__wrapped__", function)  # The sandbox wraps `str.format`.
        owner = (method.__self__,) if hasattr(method, "__self__") else ()
        name = getattr(method, "__name__", type(method).__name__)
        return _paid_call(
            name, lambda *a, **k: call(context, function, *a, **k), owner, args, kwargs
        )

    def concat(self, values: Iterable[Any]) -> str:
        return super().concat(map(self.weighed, values))

    def summed(self, total: Any) -> Any:
        """Check the result of a `+` and pay afterwards, since a few paid terms cannot be huge."""
        super().summed(total)
        if type(total) is str:
            spend(len(total) * COPY_COST)
            return total
        return self.sliced(total) if isinstance(total, Sized) else self.weighed(total)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator in ("*", "**") or isinstance(left, str):
            _pay(operator, (left, right))
        else:
            self.weighed((left, right))
        return super().call_binop(context, operator, left, right)
