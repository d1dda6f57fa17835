"""A sandbox in which a template pays for all that it does, out of the budget.

A loop's turn and a macro's call pay for their syntax. Whatever looks inside a value pays for the
value's whole size, which is found by a walk that itself pays. An operation that is not known to be
linear pays first, for all that it could make. Only what cannot make much pays afterwards: a sum,
output, and the JSON of input. So no template can hold its thread for long, whether by loops, by
recursion, or by one call such as `center(10**9)`.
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
_WORK_COST = 0.01  # for each character
# Any value counts as this many characters, beside its own.
_VALUE_SIZE = 50
# Up to here, the members of dicts are listed before they are paid for.
_WIDEST_LEVEL = 4096

# By name, filters and tests that look inside none of their arguments...
_FREE = frozenset({
    "boolean", "count", "d", "default", "defined", "false", "integer", "iterable", "length",
    "mapping", "none", "number", "sequence", "true", "undefined",
})  # fmt: skip
# ...filters, tests, methods and functions that do not look inside their first...
_SHALLOW = frozenset({"first", "get", "items", "keys", "last", "safe_range", "values"})
# ...and those that take about as long as copying it, if the other arguments are short.
_LINEAR = frozenset({
    "!=", "==", "_Dict", "_Namespace", "_raise_exception", "endswith", "eq", "equalto", "in",
    "lower", "lstrip", "map", "ne", "reject", "rejectattr", "rstrip", "safe", "select",
    "selectattr", "split", "startswith", "string", "strip", "trim", "upper",
})  # fmt: skip
# These may grow by their largest argument. Any name in none of the sets is beyond every budget.
_PRICED = frozenset({
    *FILTERS, *TESTS, *dir(str), *dir(list), *dir(dict), *dir(LoopContext),
    "%", "*", "**", "Cycler", "Joiner", "LoopContext", "Undefined", "next", "strftime_now",
}) - {"encode", "pprint", "striptags", "urlize", "wordwrap"}  # fmt: skip
_FORMATTING = frozenset({"%", "format", "format_map", "strftime_now"})
# In a format, a width that may be large: written out, or taken from an argument.
_WIDTH = re.compile(r"\d{3}|\*|:[^{}]*\{")
_JSON_OF_INPUT = "json of input"  # no template can spell it
_SCOPES = (nodes.For, nodes.Macro, nodes.CallBlock, nodes.Block)
# Looking inside a shorter string costs no more than the syntax that asks for it.
_SHORT_STRING = 256
_NOT_VALUES = (Environment, Context, nodes.EvalContext)


def _size(value: Any) -> int:
    """Pays for copying the value. What it shares counts each time, as it would when printed."""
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
    """`owner` is the object of a method, in a tuple. An iterator is read first, to be weighed."""
    seen = [list(a) if is_lazy(a) and name not in _SHALLOW else a for a in args]
    _pay(name, [*owner, *seen, *kwargs.values()])
    return call(*(a if a is b else iter(b) for a, b in zip(args, seen, strict=True)), **kwargs)


def _is_quick(method: BuiltinMethodType, args: tuple[Any, ...]) -> bool:
    """Whether it is one of a string's linear methods, given at most one short string."""
    if type(method.__self__) is not str or method.__name__ not in _LINEAR:
        return False
    return not args or (len(args) == 1 and type(args[0]) is str and len(args[0]) < 64)


def _paying(name: str, function: Any) -> Any:
    # `wraps` also copies the marks that tell Jinja what to pass the function.
    paying = wraps(function)(lambda *args, **kwargs: _paid_call(name, function, (), args, kwargs))
    return function if name in _FREE else paying


class _PaymentInserter(NodeTransformer):
    """Puts payments where a template's Python would not otherwise call the sandbox."""

    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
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
    """Whether it is a loop that takes a turn for every item, and so can pay for all first."""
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
    return nodes.Call(nodes.EnvironmentAttribute(method), [value], [], None, None)


class Metered(Sandbox):
    intercepted_binops = frozenset(Sandbox.default_binop_table)
    spend = staticmethod(spend)

    def __init__(self) -> None:
        super().__init__()
        finalize = self.finalize or (lambda value: value)
        self.finalize = lambda value: finalize(self.weighed(value))
        tojson = self.filters["tojson"]

        def json_of_input(value: Any, **options: Any) -> Any:
            """It pays afterwards, since weighing would cost more than writing does."""
            text = tojson(value, **options)
            spend(len(text) * _WORK_COST)
            return text

        self.filters = {name: _paying(name, each) for name, each in self.filters.items()}
        self.filters[_JSON_OF_INPUT] = json_of_input
        # Unlike the filters of those names, they read nothing.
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
        if type(value) is not str:
            _size(value)
        elif len(value) > _SHORT_STRING:
            spend(len(value) * COPY_COST)
        return value

    @staticmethod
    def paid(items_and_cost: tuple[Any, float]) -> Iterable[Any]:
        """Return the items of a loop, having paid for all its turns if their number is known."""
        items, cost = items_and_cost
        if type(items) is not list:
            return _paying_for_each(items, cost)
        spend(len(items) * cost)
        return items

    @staticmethod
    def sliced(value: Any) -> Any:
        if isinstance(value, Sized):
            spend(len(value) * _WORK_COST)
        return value

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is not dict and attribute not in self.safe_attributes.get(kind, ()):
            spend(_LOOKUP_COST)
        return super().getattr(obj, attribute)

    def searched(self, value: Any) -> Any:
        return value if isinstance(value, dict) else self.weighed(value)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if function is self.namespace and not args:  # It only holds what it is given.
            return function(**kwargs)
        call = super().call
        if type(function) is Macro:  # Its body pays.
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
        """It pays afterwards: a few terms that are paid for cannot make much."""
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
