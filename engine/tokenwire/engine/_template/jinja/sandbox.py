"""Defines the Jinja environment that chat templates expect, with a limit on what they write.

A template comes from a model's publisher and may be hostile. The sandbox keeps it from reaching
Python's internals or the machine. The sandbox does not limit time. That takes `metered`, or a
process that can be killed.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache
from types import BuiltinMethodType
from typing import Any, NoReturn

from jinja2 import TemplateError, Undefined, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import loopcontrols
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from tokenwire.engine._budget import spend
from tokenwire.engine._template.jinja import loops
from tokenwire.engine._template.jinja.compiler import Compiler, GenerationTag
from tokenwire.engine._template.jinja.steps import look_up, take_texts

MAX_CHARACTERS = 2**26
COPY_COST = 0.002  # This is the cost of copying one character.
# A piece of output costs memory and time however short it is, so it counts as this much longer.
_PIECE_CHARACTERS = 16
_SIZED = (str, list, tuple)
# `json.dumps` would build this encoder for each value, which costs more than using it. The encoder
# does not check for cycles, since no template can build a cyclic value that JSON takes.
_usual_json = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None,
    json.JSONEncoder().default,
    json.encoder.encode_basestring,
    None,
    ": ",
    ", ",
    False,
    False,
    True,
)
_DICT_ATTRIBUTES = frozenset(dir(dict))


def bounded(pieces: Iterable[str]) -> list[str]:
    """Return the pieces of some output as a list, or raise as soon as they exceed the limit."""
    kept, size = take_texts(pieces, MAX_CHARACTERS, _PIECE_CHARACTERS)
    if size > MAX_CHARACTERS:
        _refuse_size()
    spend(size * COPY_COST)
    return kept


def is_lazy(value: Any) -> bool:
    """Return whether a value is an iterator that can be read into a list, as `map` gives.

    A template's `loop` is an iterator too, but reading it would end the loop.
    """
    return isinstance(value, Iterator) and not isinstance(value, LoopContext)


def _refuse_size() -> NoReturn:
    raise SecurityError(f"its output is over the limit of {MAX_CHARACTERS:,} characters")


class _Namespace(Namespace):
    """Jinja's `namespace`, without names such as `__html__` that let it pose as another type."""

    __getattribute__ = object.__getattribute__

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        for name, value in (dict(*args, **kwargs) if args else kwargs).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"a namespace cannot have the attribute {name!r}")
        self.__dict__[name] = value

    def __repr__(self) -> str:
        return f"<Namespace {self.__dict__!r}>"


class _Dict:
    """A replacement for `dict`, whose unbound methods would let a template change its inputs."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        return dict(*args, **kwargs)


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    # Jinja's own filter sorts keys and escapes HTML, which is not what models were trained on.
    if indent is None and separators is None and ensure_ascii is sort_keys is False:
        return "".join(_usual_json(value, 0))
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def strftime_now(format: str) -> str:
    """Return the local time in a format such as `%d %b %Y`. Templates write the date with this."""
    return datetime.now().strftime(format)


def _raise_exception(message: object) -> NoReturn:
    raise TemplateError(str(message))


@cache
def _safe_attributes() -> dict[type, frozenset[str]]:
    """Return the attributes that Jinja's sandbox allows unchanged, for each of the usual types.

    For these types Jinja's verdict depends only on the type and the name, so one sample is enough.
    """
    jinja = ImmutableSandboxedEnvironment()

    def is_safe(sample: object, name: str) -> bool:
        value = getattr(sample, name)
        return jinja.is_safe_attribute(sample, name, value) and not jinja.wrap_str_format(value)

    samples: tuple[object, ...] = "", [], {}, LoopContext([], Undefined)
    return {type(each): frozenset(n for n in dir(each) if is_safe(each, n)) for each in samples}


class Sandbox(ImmutableSandboxedEnvironment):
    """Jinja as transformers sets it up, with shortcuts that give the same results as Jinja."""

    code_generator_class = Compiler
    intercepted_binops = frozenset("+*%")
    generation_start = generation_end = ""
    with_loop_values = staticmethod(loops.with_loop_values)
    look_up = staticmethod(look_up)
    namespace = _Namespace
    # This is the shared default for a missing value that is only tested.
    nothing = Undefined()

    def __init__(self, finalize: Callable[[Any], Any] | None = None) -> None:
        super().__init__(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=[GenerationTag, loopcontrols],
            finalize=finalize,
            optimized=False,  # Folding constants slows compiling, and templates have few to fold.
        )
        self.safe_attributes = dict(_safe_attributes())
        self.filters["tojson"] = _tojson
        self.globals.update(
            raise_exception=_raise_exception,
            strftime_now=strftime_now,
            dict=_Dict(),
            namespace=_Namespace,
        )

    def prepared(self, template: nodes.Template) -> nodes.Template:
        """Rewrite a parsed template in place for this sandbox, and return it."""
        loops.simplify(template)
        template.set_environment(self)
        return template

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Return `obj.attribute` as Jinja would, skipping the checks whose result is known."""
        kind = type(obj)
        if kind is _Namespace and attribute in (values := obj.__dict__):
            return values[attribute]  # The template itself stored this value.
        if kind is dict and attribute not in obj and attribute not in _DICT_ATTRIBUTES:
            return Undefined(None, obj, attribute)
        if attribute in self.safe_attributes.get(kind, ()):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call a function for the template, skipping the checks whose result is known."""
        # None of these can be marked unsafe, or ask for the context.
        if type(function) is BuiltinMethodType or function is _Namespace:
            return function(*args, **kwargs)
        if type(function) is Macro:
            return function(context.eval_ctx, *args, **kwargs)
        return super().call(context, function, *args, **kwargs)

    def concat(self, values: Iterable[Any]) -> str:
        """Join values as text, if the result is within the limit."""
        return "".join(bounded(map(str, values)))

    def summed(self, total: Any) -> Any:
        """Return the result of a `+`, if it is within the limit."""
        if isinstance(total, _SIZED) and len(total) > MAX_CHARACTERS:
            _refuse_size()
        return total

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Apply an operator, but refuse a repetition such as `"a" * 10**9` before it is built."""
        if operator == "*":
            for items, count in (left, right), (right, left):
                is_repeat = isinstance(items, _SIZED) and isinstance(count, int)
                if is_repeat and len(items) * count > MAX_CHARACTERS:
                    _refuse_size()
        return self.binop_table[operator](left, right)
