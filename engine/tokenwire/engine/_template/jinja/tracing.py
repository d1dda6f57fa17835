"""Defines a sandbox in which every operation that makes a string also makes its shadow.

The template's decisions depend only on the real text, so tracing never changes the prompt. An
operation that joins or slices strings does the same to their shadows. Any other operation is run a
second time on the shadows. If that result does not line up with the real one, the whole string
counts as the caller's.
"""

from collections.abc import Callable, Iterable, Iterator, Set, ValuesView
from functools import partial, reduce, wraps
from operator import add
from typing import Any

from jinja2.runtime import Context
from jinja2.utils import Namespace
from markupsafe import Markup

from tokenwire.engine._template.jinja.sandbox import Sandbox, bounded, is_lazy
from tokenwire.engine._template.jinja.shadows import (
    OTHER,
    PLAIN_STRINGS,
    Traced,
    join,
    joint_mark,
    lines_up,
    marked,
    marks_within,
    shadow_of,
    with_shadow,
)

# These methods of a string return no string, so there is nothing to trace.
_QUERY_METHODS = frozenset({"startswith", "endswith", "find", "rfind", "count", "isspace"})
_TRIMS = frozenset({"strip", "lstrip", "rstrip", "removeprefix", "removesuffix"})


class _Sentinel(str):
    """An empty piece of output that is recognized by its identity."""

    def __str__(self) -> str:
        return self


GENERATION_START, GENERATION_END = _Sentinel(), _Sentinel()


def _each_string(change: Callable[[str], Any], value: Any) -> Any:
    """Return a copy of a value in which `change` is applied to every string, at any depth."""
    match value:
        case str():
            return change(value)
        case dict():
            return {_each_string(change, k): _each_string(change, v) for k, v in value.items()}
        case tuple():
            return tuple([_each_string(change, item) for item in value])
        case list() | Set() | ValuesView():
            return [_each_string(change, item) for item in value]
        case Namespace():  # It is not copied, so nothing that is made from it will line up.
            return OTHER
    return value


def _as_shadow(text: str) -> str:
    return Markup(shadow_of(text)) if isinstance(text, Markup) else shadow_of(text)


def _as_spaced_shadow(text: str) -> str:
    """Return a shadow that keeps the text's white space, for an operation such as `indent`."""
    pairs = zip(str.__iter__(text), shadow_of(text), strict=True)
    shadow = "".join([char if char.isspace() else mark for char, mark in pairs])
    return Markup(shadow) if isinstance(text, Markup) else shadow


def _follow(operation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run an operation that has no side effects, and give its result a shadow if it is new text."""
    result = operation(*args, **kwargs)
    if not isinstance(result, str) or isinstance(result, Traced):
        return result
    if not (marks := marks_within((args, kwargs))):
        return result
    for convert in _as_shadow, _as_spaced_shadow:
        shadow_args, shadow_kwargs = _each_string(convert, (args, kwargs))
        try:
            shadow = operation(*shadow_args, **shadow_kwargs)
        except Exception:  # The operation may fail on shadows, as when a key is missing.
            break
        if lines_up(result, shadow):
            return with_shadow(result, str.__str__(shadow))
    return marked(result, joint_mark(marks))


def _followed(function: Any) -> Callable[..., Any]:
    # `wraps` also copies the marks that tell Jinja what to pass the function.
    return wraps(function)(partial(_follow, function))


def _rereadable(value: Any) -> Any:
    """Turn an iterator into a list, because `_follow` reads its arguments more than once."""
    return list(value) if is_lazy(value) else value


def _is_traced(value: Any) -> bool:
    return type(value) is not str and type(value) in PLAIN_STRINGS


def _trimmed(whole: str, name: str, *args: Any) -> str:
    """Call a string's trimming method, such as `strip`, and trim its shadow in the same places."""
    part: str = getattr(whole, name)(*args)
    if len(part) == len(whole):
        return whole
    start = len(whole) - len(part) if name in ("lstrip", "removeprefix") else whole.index(part)
    return with_shadow(part, shadow_of(whole)[start : start + len(part)])


def _parts(whole: str, parts: Iterable[str], gap: int) -> Iterator[str]:
    """Yield the parts of a split text with their shadows. They are at least `gap` apart."""
    position = 0
    for part in parts:
        start = whole.index(part, position)
        yield whole[start : start + len(part)]
        position = start + len(part) + gap


def _is_plain_replace(*operands: Any) -> bool:
    return (
        len(operands) == 3 and PLAIN_STRINGS.issuperset(map(type, operands)) and operands[1] != ""
    )


def _replaced(whole: str, old: str, new: str) -> str:
    """Replace `old` by splitting the real text, since the shadow hides what the caller wrote."""
    return join(new, [*_parts(whole, str.split(whole, old), len(old))])


def _text(value: Any) -> str:
    return str(value) if isinstance(value, str) else _follow(str, value)


class Tracing(Sandbox):
    """The sandbox whose output shows which characters came from the caller's marked strings."""

    generation_start, generation_end = GENERATION_START, GENERATION_END

    def __init__(self) -> None:
        super().__init__(finalize=_text)
        self.safe_attributes |= dict.fromkeys(PLAIN_STRINGS, self.safe_attributes[str])
        tojson = self.filters["tojson"]
        self.filters = {name: _followed(function) for name, function in self.filters.items()}
        joining, trim = self.filters["join"], self.filters["trim"]

        def traced_trim(value: Any, chars: str | None = None) -> Any:
            return _trimmed(value, "strip", chars) if _is_traced(value) else trim(value, chars)

        def traced_json(value: Any, *args: Any, **kwargs: Any) -> Any:
            """Write JSON, and mark all of it if the caller wrote any of it.

            Escapes keep JSON from lining up with its shadow, and no template writes its own tokens
            this way.
            """
            text, marks = tojson(value, *args, **kwargs), marks_within((value, args, kwargs))
            return marked(text, joint_mark(marks)) if marks else text

        self.filters["join"] = wraps(joining)(
            lambda *args, **kw: joining(*map(_rereadable, args), **kw)
        )
        self.filters.update(trim=traced_trim, tojson=traced_json)
        self.globals["strftime_now"] = _followed(self.globals["strftime_now"])

    def concat(self, values: Iterable[Any]) -> str:
        pieces = bounded(each if type(each) in PLAIN_STRINGS else _text(each) for each in values)
        return with_shadow("".join(pieces), "".join(map(shadow_of, pieces)))

    def add(self, terms: tuple[Any, ...]) -> Any:
        """Return the sum of the terms, with a shadow if any of them has one."""
        total, kinds = self.summed(reduce(add, terms)), set(map(type, terms))
        if not isinstance(total, str) or kinds == {str}:
            return total
        if kinds <= PLAIN_STRINGS:
            return with_shadow(total, "".join(map(shadow_of, terms)))
        return reduce(partial(_follow, add), terms)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        return _follow(partial(super().call_binop, context, operator), left, right)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = getattr(function, "__wrapped__", function)  # The sandbox wraps `str.format`.
        owner = getattr(method, "__self__", None)
        if not isinstance(owner, str) or method.__name__ in _QUERY_METHODS:
            return super().call(context, function, *args, **kwargs)
        if _is_traced(owner) and method.__name__ in _TRIMS and not kwargs:
            return _trimmed(owner, method.__name__, *args)
        if method.__name__ == "replace" and _is_plain_replace(owner, *args) and not kwargs:
            return _replaced(owner, *args)

        def invoke(text: str, /, *args: Any, **kwargs: Any) -> Any:
            return self.getattr(text, method.__name__)(*args, **kwargs)

        result = _follow(invoke, owner, *map(_rereadable, args), **kwargs)
        if isinstance(result, list):  # A list comes from a split, which drops its separator.
            separator = args[0] if args else kwargs.get("sep")
            return list(_parts(owner, result, len(separator) if isinstance(separator, str) else 0))
        return tuple(_parts(owner, result, 0)) if isinstance(result, tuple) else result
