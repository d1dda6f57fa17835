"""Compiles a template to Python that is faster than Jinja's, and checks more sizes."""

from collections.abc import Mapping
from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.ext import Extension
from jinja2.parser import Parser

from tokenwire.engine._template.jinja.analysis import is_number, missing_defaults, namespaces

# The size of a sum is checked only once, after its last term. So the number of terms bounds how far
# a sum can exceed the size limit.
_MOST_TERMS = 8
# A sum that gives a string shorter than this needs no size check and no payment.
_SHORT_SUM = 4096
# For each of the usual tests, the Python to write before the tested value and after it.
_TESTS = {
    "defined": ("(not isinstance(", ", Undefined))"),
    "undefined": ("isinstance(", ", Undefined)"),
    "string": ("isinstance(", ", str)"),
    # A template may test a literal, and Python would warn about `"text" is None`.
    "none": ("(type(", ") is type(None))"),
}


class Compiler(CodeGenerator):
    """Jinja's code generator, with shortcuts for the expressions that chat templates use most."""

    environment: Any

    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        """Analyse the whole template, and then compile it."""
        self._namespaces, self._missing_defaults = namespaces(node), missing_defaults(node)
        super().visit_Template(node, frame)

    def write_commons(self) -> None:
        """Give the sandbox's helpers local names, which are faster to read than attributes."""
        super().write_commons()
        self.writeline("ask_getattr, ask_getitem = environment.getattr, environment.getitem")
        for name in "look_up", "namespace", "nothing":
            self.writeline(f"{name} = environment.{name}")

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        """Compile `x.name`."""
        # In Jinja an attribute wins over a key, so `x.items` is the method whatever keys `x` has.
        if hasattr(dict, node.attr):
            super().visit_Getattr(node, frame)
        else:
            self._key_or("getattr", node, node.attr, frame)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        """Compile `x[key]`, with a shortcut if the key is a literal string."""
        if isinstance(node.arg, nodes.Const) and isinstance(node.arg.value, str):
            self._key_or("getitem", node, node.arg.value, frame)
        else:
            super().visit_Getitem(node, frame)

    def _key_or(
        self, method: str, node: nodes.Getattr | nodes.Getitem, key: str, frame: Frame
    ) -> None:
        """Compile a look-up that reads a plain dict or a namespace directly.

        Such a value needs no safety check. For any other owner, the sandbox's `method` is called.
        """
        owner = node.node
        if isinstance(owner, nodes.Name) and owner.name in self._namespaces:
            name = self.temporary_identifier()
            self.write(f"({name}.__dict__[{key!r}] if type({name} := ")
            self.visit(owner, frame)
            self.write(f") is namespace and {key!r} in {name}.__dict__")
            self.write(f" else ask_{method}({name}, {key!r}))")
            return
        # Making an Undefined for a missing key would cost more than the rest of a loop's iteration.
        default = "" if hasattr(dict, key) else self._missing_defaults.get(id(node), "")
        self.write("look_up(")
        self.visit(owner, frame)
        self.write(f", {key!r}, ask_{method}, {default})")

    def visit_Test(self, node: nodes.Test, frame: Frame) -> None:
        """Compile `x is defined` and the other usual tests to Python that does not call Jinja."""
        if node.name not in _TESTS or node.args or node.kwargs or node.dyn_args or node.dyn_kwargs:
            super().visit_Test(node, frame)
            return
        before, after = _TESTS[node.name]
        self.write(before)
        self.visit(node.node, frame)
        self.write(after)

    def visit_Add(self, node: nodes.BinExpr, frame: Frame) -> None:
        """Compile `a + b + c` as one sum, whose size is checked once."""
        terms = [node.left, node.right]
        if any(map(is_number, terms)):
            self._plainly("+", node, frame)
            return
        while isinstance(first := terms[0], nodes.Add) and len(terms) < _MOST_TERMS:
            terms[:1] = first.left, first.right
        if hasattr(self.environment, "add"):  # Only the tracing sandbox has it, to trace each term.
            self._call("add", terms, frame)
            return
        total = self.temporary_identifier()
        self.write(f"({total} if type({total} := ")
        for index, term in enumerate(terms):
            self.write(" + " if index else "")
            self.visit(term, frame)
        self.write(f") is str and len({total}) < {_SHORT_SUM} else environment.summed({total}))")

    def visit_Sub(self, node: nodes.BinExpr, frame: Frame) -> None:
        """Compile `a - b`, bypassing the sandbox if `b` is known to be a number."""
        if is_number(node.right):
            self._plainly("-", node, frame)
        else:
            super().visit_Sub(node, frame)

    def _plainly(self, operator: str, node: nodes.BinExpr, frame: Frame) -> None:
        self.write("(")
        self.visit(node.left, frame)
        self.write(f" {operator} ")
        self.visit(node.right, frame)
        self.write(")")

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        """Compile `a ~ b` as a call to `Sandbox.concat`, which checks the size of the result."""
        self._call("concat", node.nodes, frame)

    def _call(self, method: str, values: list[nodes.Expr], frame: Frame) -> None:
        self.write(f"environment.{method}(")
        self.visit(nodes.Tuple(values, "load"), frame)
        self.write(")")

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        """Compile a call. The calls to the sandbox that we inserted need no safety check."""
        # A template's own source cannot produce such a node, so we must have inserted it.
        if isinstance(node.node, nodes.EnvironmentAttribute):
            self.write(f"environment.{node.node.name}(")
            self.visit(node.args[0], frame)
            self.write(")")
        else:
            super().visit_Call(node, frame, forward_caller=forward_caller)

    def _output_child_pre(self, node: nodes.Expr, frame: Frame, finalize: Any) -> None:
        """Start an output expression, so that a plain string is written with no call."""
        if not _escapes(frame):
            self.write("(text if type(text := ")
        else:
            super()._output_child_pre(node, frame, finalize)

    def _output_child_post(self, node: nodes.Expr, frame: Frame, finalize: Any) -> None:
        if not _escapes(frame):
            self.write(") is str else ")
            super()._output_child_pre(node, frame, finalize)
            self.write("text)")
        super()._output_child_post(node, frame, finalize)

    def _output_child_to_const(self, node: nodes.Expr, frame: Frame, finalize: Any) -> str:
        """Fold only literals. Jinja would also run filters while compiling, with no limits."""
        if not isinstance(node, nodes.Const | nodes.TemplateData):
            raise nodes.Impossible
        return super()._output_child_to_const(node, frame, finalize)

    def pop_assign_tracking(self, frame: Frame) -> None:
        """Skip building a dict of a loop's variables, since `signature` passes none on."""
        if frame.loop_frame:
            self._assign_stack.pop()
        else:
            super().pop_assign_tracking(frame)

    def signature(
        self, node: Any, frame: Frame, extra_kwargs: Mapping[str, Any] | None = None
    ) -> None:
        """Write a call's arguments without the loop's variables, which no function here reads."""
        wanted = {"caller": "caller"} if extra_kwargs and "caller" in extra_kwargs else None
        super().signature(node, frame, wanted)


def _escapes(frame: Frame) -> bool:
    return bool(frame.eval_ctx.volatile or frame.eval_ctx.autoescape)


class GenerationTag(Extension):
    """The `{% generation %}` tag, with which a template shows trainers the assistant's text.

    The tag's body is written between two empty strings, which the tracing sandbox can recognize.
    """

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        """Parse the tag and its body, through `{% endgeneration %}`."""
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        opening, closing = (
            nodes.Output([nodes.EnvironmentAttribute(name)], lineno=line)
            for name in ("generation_start", "generation_end")
        )
        return nodes.Scope([opening, *body, closing], lineno=line)
