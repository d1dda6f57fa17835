"""The Jinja environment that chat templates are written for, with a bound on what they write.

A template comes from a model's publisher and may be hostile. The sandbox keeps it from Python and
from the machine. It does not bound time: a server runs templates where it can kill them.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, TemplateSyntaxError, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from tokenwire.engine._errors import InputError, UnsupportedError

MAX_CHARACTERS = 2**26
# A piece of output costs memory and time however short it is, so it counts as at least this long.
_SHORTEST_PIECE = 16
_MAX_MESSAGE = 1000


def run(environment: Callable[[], "Sandbox"], source: str, variables: Mapping[str, Any]) -> str:
    """Render the template `source`. Variables are only ever data."""
    template = _compile(environment, source)
    try:
        return template.render(variables)
    except Exception as error:  # A template is a program, and can fail in any of Python's ways.
        kind = "" if isinstance(error, TemplateError) else f"{type(error).__name__}: "
        message = f"the chat template failed: {kind}{error}"
        raise InputError(message[:_MAX_MESSAGE]) from None


@lru_cache(maxsize=64)
def _compile(environment: Callable[[], "Sandbox"], source: str) -> Template:
    if not source.strip():
        raise UnsupportedError("this tokenizer's chat template is empty")
    try:
        return environment().from_string(source)
    except TemplateSyntaxError as error:
        problem = f"line {error.lineno}: {error.message}"
    except (SyntaxError, RecursionError) as error:  # From the Python that Jinja compiles it to.
        problem = str(error.args[0])
    raise UnsupportedError(f"this tokenizer's chat template is not valid Jinja: {problem}")


def bounded(pieces: Iterable[str]) -> Iterator[str]:
    """The pieces, for as long as their sum is within the limit."""
    size = 0
    for piece in pieces:
        size += max(len(piece), _SHORTEST_PIECE)
        _check_size(size)
        yield piece


def _check_size(size: int) -> None:
    if size > MAX_CHARACTERS:
        raise SecurityError(f"its output is over the limit of {MAX_CHARACTERS:,} characters")


class _Compiler(CodeGenerator):
    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        """Send `~` through `Sandbox.concat`, as Jinja does with all other joining of output."""
        self.write("environment.concat(")
        self.visit(nodes.List(node.nodes), frame)
        self.write(")")


class _Generation(Extension):
    """`{% generation %}` shows trainers the assistant's part. Here it only writes its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


class _Namespace(Namespace):
    """Refuses names such as `__html__`, through which it could pose as another kind of object."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"a namespace cannot have the attribute {name!r}")
        super().__setitem__(name, value)


class _Dict:
    """Stands for `dict`, whose unbound methods would let a template change its inputs."""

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
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise_exception(message: object) -> NoReturn:
    raise TemplateError(str(message))


class Sandbox(ImmutableSandboxedEnvironment):
    """Jinja as transformers sets it up."""

    code_generator_class = _Compiler
    intercepted_binops = frozenset("+*%")

    def __init__(self, finalize: Callable[[Any], str] | None = None) -> None:
        super().__init__(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=[_Generation, loopcontrols],
            finalize=finalize,
            optimized=False,  # Folding constants slows compiling, and templates have few to fold.
        )
        self.filters["tojson"] = _tojson
        self.globals.update(
            raise_exception=_raise_exception,
            strftime_now=lambda format: datetime.now().strftime(format),
            dict=_Dict(),
            namespace=_Namespace,
        )

    def concat(self, values: Iterable[Any]) -> str:
        return "".join(bounded(map(str, values)))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        match operator, left, right:
            case "+", str() | list() | tuple(), str() | list() | tuple():
                _check_size(len(left) + len(right))
            case "*", str() | list() | tuple(), int():
                _check_size(len(left) * right)
            case "*", int(), str() | list() | tuple():
                _check_size(left * len(right))
        return super().call_binop(context, operator, left, right)
