"""The Python that a template becomes. It is faster than Jinja's own, and bounds more."""

from collections.abc import Mapping
from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.ext import Extension
from jinja2.parser import Parser

from tokenwire.engine._template.jinja.analysis import is_number, missing_defaults, namespaces

# A sum's size is checked once, at its end, so this bounds how far past the limit it can get.
_MOST_TERMS = 8
# A sum that is a string of fewer characters needs no check, and costs no more than its syntax.
_SHORT_SUM = 4096
# The usual tests, as the Python to write before their value and after it.
_TESTS = {
    "defined": ("(not isinstance(", ", Undefined))"),
    "undefined": ("isinstance(", ", Undefined)"),
    "string": ("isinstance(", ", str)"),
    # Python would warn of `"text" is None`, which a template may well amount to.
    "none": ("(type(", ") is type(None))"),
}


class Compiler(CodeGenerator):
    environment: Any

    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        self._namespaces, self._missing_defaults = namespaces(node), missing_defaults(node)
        super().visit_Template(node, frame)

    def write_commons(self) -> None:
        super().write_commons()
        self.writeline("ask_getattr, ask_getitem = environment.getattr, environment.getitem")
        for name in "look_up", "namespace", "nothing":
            self.writeline(f"{name} = environment.{name}")

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        # An attribute comes before a key, so `x.items` is the method whatever `x` holds.
        if hasattr(dict, node.attr):
            super().visit_Getattr(node, frame)
        else:
            self._key_or("getattr", node, node.attr, frame)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        if isinstance(node.arg, nodes.Const) and isinstance(node.arg.value, str):
            self._key_or("getitem", node, node.arg.value, frame)
        else:
            super().visit_Getitem(node, frame)

    def _key_or(
        self, method: str, node: nodes.Getattr | nodes.Getitem, key: str, frame: Frame
    ) -> None:
        """A value in a plain dict or a namespace needs no check. Anything else asks the sandbox."""
        owner = node.node
        if isinstance(owner, nodes.Name) and owner.name in self._namespaces:
            name = self.temporary_identifier()
            self.write(f"({name}.__dict__[{key!r}] if type({name} := ")
            self.visit(owner, frame)
            self.write(f") is namespace and {key!r} in {name}.__dict__")
            self.write(f" else ask_{method}({name}, {key!r}))")
            return
        # Making an Undefined for a missing key would cost more than all the rest of a turn.
        default = "" if hasattr(dict, key) else self._missing_defaults.get(id(node), "")
        self.write("look_up(")
        self.visit(owner, frame)
        self.write(f", {key!r}, ask_{method}, {default})")

    def visit_Test(self, node: nodes.Test, frame: Frame) -> None:
        if node.name not in _TESTS or node.args or node.kwargs or node.dyn_args or node.dyn_kwargs:
            super().visit_Test(node, frame)
            return
        before, after = _TESTS[node.name]
        self.write(before)
        self.visit(node.node, frame)
        self.write(after)

    def visit_Add(self, node: nodes.BinExpr, frame: Frame) -> None:
        terms = [node.left, node.right]
        if any(map(is_number, terms)):
            self._plainly("+", node, frame)
            return
        while isinstance(first := terms[0], nodes.Add) and len(terms) < _MOST_TERMS:
            terms[:1] = first.left, first.right
        if hasattr(self.environment, "add"):  # Only the tracing sandbox, which follows each term.
            self._call("add", terms, frame)
            return
        total = self.temporary_identifier()
        self.write(f"({total} if type({total} := ")
        for index, term in enumerate(terms):
            self.write(" + " if index else "")
            self.visit(term, frame)
        self.write(f") is str and len({total}) < {_SHORT_SUM} else environment.summed({total}))")

    def visit_Sub(self, node: nodes.BinExpr, frame: Frame) -> None:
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
        """Send `~` through `Sandbox.concat`, as Jinja does with all other joining of output."""
        self._call("concat", node.nodes, frame)

    def _call(self, method: str, values: list[nodes.Expr], frame: Frame) -> None:
        self.write(f"environment.{method}(")
        self.visit(nodes.Tuple(values, "load"), frame)
        self.write(")")

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        # No template can spell such a node: it is a call that we put there.
        if isinstance(node.node, nodes.EnvironmentAttribute):
            self.write(f"environment.{node.node.name}(")
            self.visit(node.args[0], frame)
            self.write(")")
        else:
            super().visit_Call(node, frame, forward_caller=forward_caller)

    def _output_child_pre(self, node: nodes.Expr, frame: Frame, finalize: Any) -> None:
        """A plain string is written as it is, with no call."""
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
        """Jinja would run a filter of constants now, where nothing bounds it."""
        if not isinstance(node, nodes.Const | nodes.TemplateData):
            raise nodes.Impossible
        return super()._output_child_to_const(node, frame, finalize)

    def pop_assign_tracking(self, frame: Frame) -> None:
        """A loop need not keep a dict of its variables, since `signature` passes on none."""
        if frame.loop_frame:
            self._assign_stack.pop()
        else:
            super().pop_assign_tracking(frame)

    def signature(
        self, node: Any, frame: Frame, extra_kwargs: Mapping[str, Any] | None = None
    ) -> None:
        """Calls are not given the loop's variables: nothing in the sandbox takes the context."""
        wanted = {"caller": "caller"} if extra_kwargs and "caller" in extra_kwargs else None
        super().signature(node, frame, wanted)


def _escapes(frame: Frame) -> bool:
    return bool(frame.eval_ctx.volatile or frame.eval_ctx.autoescape)


class GenerationTag(Extension):
    """`{% generation %}` shows trainers the assistant's part. It writes its body between edges."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        opening, closing = (
            nodes.Output([nodes.EnvironmentAttribute(name)], lineno=line)
            for name in ("generation_start", "generation_end")
        )
        return nodes.Scope([opening, *body, closing], lineno=line)
