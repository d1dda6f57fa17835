"""Follows the caller's text through a template, to tell its special tokens from the template's.

A string that holds any of the caller's text carries a shadow: the same string with the caller's
characters blacked out. Whatever makes a string from strings is done to their shadows as well:

    "<s>" + content | trim      text    <s>say </s>
                                shadow  <s>███ ████

The template decides on the real text, so the prompt is the one it always writes. If a result and
its shadow do not line up, as after `tojson` has escaped a quote, all of it counts as the caller's.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Set, ValuesView
from functools import lru_cache, partial, wraps
from typing import Any, SupportsIndex

from jinja2.runtime import Context
from jinja2.utils import Namespace
from markupsafe import Markup

from tokenwire.engine._chat.sandbox import Sandbox, bounded
from tokenwire.engine._errors import InputError
from tokenwire.engine._options import AddedToken
from tokenwire.engine._pipeline.finder import Finder

_BLACK = "█"
_LEGIBLE = re.compile(f"[^{_BLACK}]+")
# Whitespace stays, so that trimming a shadow takes off as much as trimming its text.
_VISIBLE = re.compile(r"\S")
# Some templates spell a token as "<|" + role + "|>", so these count as the template's own words.
_ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function", "ipython")


class _Traced(str):
    _shadow: str

    def __str__(self) -> str:
        return _with_shadow(str.__str__(self), self._shadow)

    def __getitem__(self, key: SupportsIndex | slice) -> str:
        return _with_shadow(super().__getitem__(key), self._shadow[key])

    def __iter__(self) -> Iterator[str]:
        return map(_with_shadow, super().__iter__(), self._shadow)


class _TracedMarkup(_Traced, Markup):  # type: ignore[misc]
    """What the `safe` filter gives. It has to go on escaping whatever is added to it."""

    def __new__(cls, text: str) -> Markup:  # type: ignore[misc]
        return Markup(text)  # Markup's methods make their results this way, with no shadow.

    def __repr__(self) -> str:
        return repr(Markup(self))


def _with_shadow(text: str, shadow: str) -> str:
    traced = str.__new__(_TracedMarkup if isinstance(text, Markup) else _Traced, str.__str__(text))
    traced._shadow = str.__str__(shadow)
    return traced


def trace(variables: dict[str, Any]) -> dict[str, Any]:
    """The same variables, with every string in their values known as the caller's."""
    try:
        traced = {name: _callers(value) for name, value in variables.items()}
    except RecursionError:
        raise InputError("messages, tools or template_kwargs are nested too deeply") from None
    for message in traced["messages"]:
        if message.get("role") in _ROLES:
            message["role"] = str.__str__(message["role"])
    return traced


def callers_tokens(text: str, special_tokens: Collection[str]) -> list[tuple[int, int]]:
    """The spans of the special tokens in `text` that the caller wrote any part of."""
    if not isinstance(text, _Traced):
        return []
    spans = _finder(frozenset(special_tokens)).split(str.__str__(text), lambda start, end: False)
    return [
        (start, end)
        for start, end, id_ in spans
        if id_ is not None and _BLACK in text._shadow[start:end]
    ]


@lru_cache(maxsize=16)
def _finder(tokens: frozenset[str]) -> Finder:
    return Finder({token: (0, AddedToken(token)) for token in tokens})


def _each_string(change: Callable[[str], str], value: Any) -> Any:
    each = partial(_each_string, change)
    match value:
        case str():
            return change(value)
        case dict():
            return {each(key): each(item) for key, item in value.items()}
        case tuple():
            return tuple(map(each, value))
        case list() | Set() | ValuesView():
            return list(map(each, value))
        case Namespace():  # It cannot be looked into, and printing it shows what it holds.
            return _BLACK
    return value


def _callers(value: Any) -> Any:
    return _each_string(lambda text: _with_shadow(text, _VISIBLE.sub(_BLACK, text)), value)


def _shadow_of(text: str) -> str:
    if not isinstance(text, _Traced):
        return text
    return Markup(text._shadow) if isinstance(text, Markup) else text._shadow


def _follow(operation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The result of an operation that has no side effects, with a shadow if it is a new string."""
    result = operation(*args, **kwargs)
    if not isinstance(result, str) or isinstance(result, _Traced):
        return result
    shadow_args, shadow_kwargs = _each_string(_shadow_of, (args, kwargs))
    if (shadow_args, shadow_kwargs) == (args, kwargs):
        return result
    try:
        shadow = operation(*shadow_args, **shadow_kwargs)
    except Exception:  # Shadows are not what it expects: a key is missing, say.
        shadow = None
    return _with_shadow(result, shadow) if _lines_up(result, shadow) else _callers(result)


def _lasting(value: Any) -> Any:
    """`_follow` reads its arguments twice, which the generator from a `map` does not allow."""
    return list(value) if isinstance(value, Iterator) else value


def _lines_up(text: str, shadow: Any) -> bool:
    return (
        isinstance(shadow, str)
        and len(shadow) == len(text)
        and all(text.startswith(run[0], run.start()) for run in _LEGIBLE.finditer(shadow))
    )


def _followed(function: Any) -> Callable[..., Any]:
    # `wraps` also copies the marks that tell Jinja what to pass the function.
    return wraps(function)(partial(_follow, function))


def _parts(whole: str, parts: Iterable[str], gap: int) -> Iterator[str]:
    """Parts cut from `whole`, at least `gap` apart, each with its share of the shadow."""
    position = 0
    for part in parts:
        start = whole.index(part, position)
        yield whole[start : start + len(part)]
        position = start + len(part) + gap


def _text(value: Any) -> str:
    return str(value) if isinstance(value, str) else _follow(str, value)


class TracingSandbox(Sandbox):
    """A sandbox in which every way of making a string keeps its shadow."""

    def __init__(self) -> None:
        super().__init__(finalize=_text)
        self.filters = {name: _followed(function) for name, function in self.filters.items()}
        join = self.filters["join"]
        self.filters["join"] = wraps(join)(lambda *args, **kw: join(*map(_lasting, args), **kw))
        self.globals["strftime_now"] = _followed(self.globals["strftime_now"])

    def concat(self, values: Iterable[Any]) -> str:
        pieces = list(bounded(map(_text, values)))
        return _with_shadow("".join(pieces), "".join(map(_shadow_of, pieces)))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "+" and {type(left), type(right)} <= {str, _Traced}:
            return self.concat((left, right))  # The usual case, and it needs no lining up.
        return _follow(partial(super().call_binop, context, operator), left, right)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = getattr(function, "__wrapped__", function)  # The sandbox wraps `str.format`.
        if not isinstance(owner := getattr(method, "__self__", None), str):
            return super().call(context, function, *args, **kwargs)

        def invoke(text: str, /, *args: Any, **kwargs: Any) -> Any:
            return self.getattr(text, method.__name__)(*args, **kwargs)

        # Jinja slips its own local variables in among the keywords.
        kwargs = {k: v for k, v in kwargs.items() if k not in ("_loop_vars", "_block_vars")}
        result = _follow(invoke, owner, *map(_lasting, args), **kwargs)
        if isinstance(result, list):  # From one of the splits, which drop their separator.
            separator = args[0] if args else kwargs.get("sep")
            return list(_parts(owner, result, len(separator) if isinstance(separator, str) else 0))
        return tuple(_parts(owner, result, 0)) if isinstance(result, tuple) else result
