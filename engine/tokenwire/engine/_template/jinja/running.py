"""Compiles a template for the sandbox that a call needs, and runs it."""

import traceback
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import accumulate, repeat
from typing import Any, NamedTuple

from jinja2 import Environment, Template, TemplateError, TemplateSyntaxError, nodes
from jinja2.runtime import Context
from jinja2.utils import missing

from tokenwire.engine._budget import is_budgeted
from tokenwire.engine._errors import InputError, UnsupportedError
from tokenwire.engine._forking import IMPORTING
from tokenwire.engine._template.jinja.metered import Metered
from tokenwire.engine._template.jinja.sandbox import Sandbox, bounded
from tokenwire.engine._template.jinja.tracing import GENERATION_END, GENERATION_START, Tracing

_MAX_MESSAGE = 1000
_missing = repeat(missing).__next__


class _MeteredTracing(Metered, Tracing):
    """The sandbox that both traces a template's text and makes the template pay."""


class _FastContext(Context):
    """A context that looks names up without running Python code, as a loop may do very often."""

    def __init__(self, environment: Environment, variables: Mapping[str, Any], blocks: Any) -> None:
        super().__init__(environment, {}, None, blocks)
        self.vars = values = defaultdict(_missing, environment.globals)
        values.update(variables)
        self.resolve_or_missing = values.__getitem__  # type: ignore[method-assign, assignment]


class Rendering(NamedTuple):
    """The text that a template wrote."""

    text: str
    # The ranges of the `{% generation %}` blocks in the text, if the text was traced.
    generated: tuple[tuple[int, int], ...] = ()


def run(source: str, variables: Mapping[str, Any], *, traced: bool = False) -> Rendering:
    """Run a template on JSON values. Raises InputError if the template fails.

    Under a budget, the template pays for its work. With `traced`, the text has a shadow, which
    shows where the marked strings among the variables went.
    """
    sandbox_types: tuple[Callable[[], Sandbox], ...]
    sandbox_types = (Metered, _MeteredTracing) if is_budgeted() else (Sandbox, Tracing)
    template = _compiled(sandbox_types[traced], source)
    environment = template.environment
    try:
        context = _FastContext(environment, variables, template.blocks)
        pieces = bounded(template.root_render_func(context))
        if not traced:
            return Rendering("".join(pieces))
        return Rendering(environment.concat(pieces), _generated(pieces))
    except Exception as error:  # A template is a program, and can fail in any of Python's ways.
        kind = "" if isinstance(error, TemplateError) else f"{type(error).__name__}: "
        message = f"the chat template failed{_at_line(template, error)}: {kind}{error}"
        raise InputError(message[:_MAX_MESSAGE]) from None


def compile_all(source: str) -> None:
    """Compile the template for every sandbox, so that no later call has to."""
    for sandbox_type in Sandbox, Tracing, Metered, _MeteredTracing:
        _compile(sandbox_type, source)


def syntax_tree(source: str) -> nodes.Template:
    """Return a template's parsed source. Raises UnsupportedError if it does not compile."""
    _compiled(Sandbox, source)
    with IMPORTING:
        return Sandbox().parse(source)


def _compiled(sandbox_type: Callable[[], Sandbox], source: str) -> Template:
    template = _compile(sandbox_type, source)
    if isinstance(template, str):
        raise UnsupportedError(f"this tokenizer's chat template {template}")
    return template


@lru_cache(maxsize=256)
def _compile(sandbox_type: Callable[[], Sandbox], source: str) -> Template | str:
    """Return the compiled template, or its problem as text, so that failures are cached too."""
    if not source.strip():
        return "is empty"
    sandbox = sandbox_type()
    try:
        with IMPORTING:
            return sandbox.from_string(sandbox.prepared(sandbox.parse(source)))
    except TemplateSyntaxError as error:
        return f"is not valid Jinja: line {error.lineno}: {error.message}"
    except (SyntaxError, RecursionError) as error:  # Python itself may refuse the compiled code.
        return f"is not valid Jinja: {error.args[0]}"


def _generated(pieces: list[str]) -> tuple[tuple[int, int], ...]:
    """Return the ranges of the generation blocks. Blocks that touch count as one."""
    blocks: list[tuple[int, int]] = []
    start = 0
    for piece, at in zip(pieces, accumulate(map(len, pieces)), strict=True):
        if piece is GENERATION_START:
            start = at
        elif piece is GENERATION_END and start < at:
            blocks.append((blocks.pop()[0] if blocks and blocks[-1][1] == start else start, at))
    return tuple(blocks)


def _at_line(template: Template, error: Exception) -> str:
    """Return text such as ` at line 3` for where the template failed, or "" if that is unknown."""
    lines = [
        line
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__jinja_template__") is template
    ]
    return f" at line {template.get_corresponding_lineno(lines[-1])}" if lines else ""
