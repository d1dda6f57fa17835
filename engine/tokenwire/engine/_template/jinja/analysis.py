"""Infers facts about a template's values from its syntax, so that checks on them can be skipped."""

from collections.abc import Iterator

from jinja2 import nodes

from tokenwire.engine._template.jinja.loops import is_variable_of_loop


def is_number(node: nodes.Node) -> bool:
    """Return whether an expression is known to give a number.

    Adding a number to any value, or comparing the two, either fails or takes no time.
    """
    match node:
        case nodes.Const(value=int()) | nodes.Filter(name="length" | "count"):
            return True
        case nodes.Add() | nodes.Sub():
            return is_number(node.left) and is_number(node.right)
    return is_variable_of_loop(node)


def namespaces(template: nodes.Template) -> set[str]:
    """Return the names that the template sets to a `namespace(...)` somewhere."""
    return {
        name.name
        for name, value in _bindings(template)
        if isinstance(value, nodes.Call) and getattr(value.node, "name", None) == "namespace"
    }


def missing_defaults(template: nodes.Template) -> dict[int, str]:
    """Find the look-ups whose result is only tested, and choose a cheap default for each.

    A missing key normally gives a new Undefined, which is slow to make. In
    `{% if message.tool_calls %}`, None has the same effect. The result maps the `id` of each such
    node to the Python source of its default.
    """
    found: dict[int, str] = {}

    def as_truth(node: nodes.Node) -> None:
        found[id(node)] = "None"
        if isinstance(node, nodes.And | nodes.Or):
            as_truth(node.left)
            as_truth(node.right)

    for node in template.find_all(nodes.Node):
        match node:
            case nodes.If(test=value) | nodes.CondExpr(test=value) | nodes.Not(node=value):
                as_truth(value)
            case nodes.Compare(ops=[nodes.Operand(op="eq" | "ne", expr=nodes.Const(value=str()))]):
                found[id(node.expr)] = "None"
            case nodes.Test(name="defined" | "undefined" | "none" | "string"):
                found[id(node.node)] = "nothing"
    return found


class Provenance:
    """Tells which values are parts of the template's input, and not built by the template.

    The input is a tree, so its size is bounded by the request. A value that a template builds can
    hold another value many times over, and so be far larger than it cost to make. Scopes are
    ignored: a name counts as input only if every value that it is ever given does.
    """

    def __init__(self, template: nodes.Template) -> None:
        bindings = list(_bindings(template))
        bound = {id(name) for name, _ in bindings}
        names = template.find_all(nodes.Name)
        self._built = {n.name for n in names if n.ctx != "load" and id(n) not in bound}
        self._built |= {"varargs", "kwargs", "loop", "caller", "self"}
        # Jinja lets a block `set` write into a dict, and so into the input.
        blocks = template.find_all(nodes.AssignBlock)
        if any(
            isinstance(each.target, nodes.NSRef) or each.target.find(nodes.NSRef) for each in blocks
        ):
            self._built |= {name.name for name in template.find_all(nodes.Name)}
        self._built |= {macro.name for macro in template.find_all(nodes.Macro)}
        while more := {n.name for n, value in bindings if not self.is_input(value)} - self._built:
            self._built |= more

    def is_input(self, node: nodes.Node | None) -> bool:
        """Return whether an expression always gives a literal or a part of the input."""
        match node:
            case nodes.Name():
                return node.name not in self._built
            case nodes.Getattr() | nodes.Getitem():
                return self.is_input(node.node)
        return isinstance(node, nodes.Const)


def _bindings(template: nodes.Template) -> Iterator[tuple[nodes.Name, nodes.Node]]:
    """Yield each name that `set` or `for` binds, with the expression that its value comes from."""
    for assignment in template.find_all(nodes.Assign):
        if isinstance(assignment.target, nodes.Name):
            yield assignment.target, assignment.node
    for loop in template.find_all(nodes.For):
        if isinstance(loop.target, nodes.Name) and not loop.recursive:
            yield loop.target, loop.iter
