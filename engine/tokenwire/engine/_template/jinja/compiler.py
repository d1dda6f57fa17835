"""The Python that a template becomes. It is faster than Jinja's own, and bounds more."""

from collections.abc import Mapping
from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.ext import Extension
from jinja2.parser import Parser

from tokenwire.engine._template.jinja.kinds import is_number

# A sum's size is checked once, at its end, so this bounds how far past the limit it can get.
_MOST_TERMS = 8


class Compiler(CodeGenerator):
    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        # An attribute comes before a key, so `x.items` is the method whatever `x` holds.
        if hasattr(dict, node.attr):
            super().visit_Getattr(node, frame)
        else:
            self._key_or("getattr", node.node, node.attr, frame)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        if isinstance(node.arg, nodes.Const) and isinstance(node.arg.value, str):
            self._key_or("getitem", node.node, node.arg.value, frame)
        else:
            super().visit_Getitem(node, frame)

    def _key_or(self, method: str, owner: nodes.Expr, key: str, frame: Frame) -> None:
        """A plain dict's value is data, and needs no check. Anything else asks the sandbox."""
        name = self.temporary_identifier()
        self.write(f"({name}[{key!r}] if type({name} := ")
        self.visit(owner, frame)
        self.write(f") is dict and {key!r} in {name} else environment.{method}({name}, {key!r}))")

    def visit_Add(self, node: nodes.BinExpr, frame: Frame) -> None:
        terms = [node.left, node.right]
        if any(map(is_number, terms)):
            self._plainly("+", node, frame)
            return
        while isinstance(first := terms[0], nodes.Add) and len(terms) < _MOST_TERMS:
            terms[:1] = first.left, first.right
        self._call("add", terms, frame)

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

    def signature(
        self, node: Any, frame: Frame, extra_kwargs: Mapping[str, Any] | None = None
    ) -> None:
        """Calls are not given the loop's variables: nothing in the sandbox takes the context."""
        wanted = {"caller": "caller"} if extra_kwargs and "caller" in extra_kwargs else None
        super().signature(node, frame, wanted)


def _escapes(frame: Frame) -> bool:
    return bool(frame.eval_ctx.volatile or frame.eval_ctx.autoescape)


class Generation(Extension):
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
