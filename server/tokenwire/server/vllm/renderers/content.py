"""Decides whether vLLM gives a template each message's content as parts or as a string.

The ids must equal vLLM's, so this reads the template's syntax as vLLM does, and misses the same
cases.
"""

from collections.abc import Iterator
from functools import lru_cache

from jinja2 import nodes

from tokenwire.engine.unstable import template_tree


@lru_cache(maxsize=256)
def takes_parts(source: str) -> bool:
    """Return whether a template loops over a message's content, and so gets it as parts."""
    tree = template_tree(source)
    lists = _names_of_messages(tree)
    loops = list(tree.find_all(nodes.For))
    messages = {_name(loop.target) for loop in loops if _name(_unwrapped(loop.iter)) in lists}

    def is_content(value: nodes.Node) -> bool:
        match _unwrapped(value):
            case (
                nodes.Getattr(node=owner, attr="content")
                | nodes.Getitem(node=owner, arg=nodes.Const(value="content"))
            ):
                return _name(owner) in messages - {None}
        return False

    # Inside a macro, a loop over a plain name counts if some call passes content under that name.
    # Elsewhere it counts if the name is `content`.
    names = {id(loop): {"content"} for loop in loops}
    for macro in tree.find_all(nodes.Macro):
        given = {name for name, value in _arguments(tree, macro) if is_content(value)}
        names |= {id(loop): given for loop in macro.find_all(nodes.For)}
    return any(is_content(loop.iter) or _name(loop.iter) in names[id(loop)] for loop in loops)


def _names_of_messages(tree: nodes.Template) -> set[str]:
    """Return `messages` and every variable that is set from it, directly or indirectly."""
    sources = [(name, _name(_unwrapped(value))) for name, value in _assignments(tree)]
    found = {"messages"}
    while more := {name for name, source in sources if source in found} - found:
        found |= more
    return found


def _assignments(tree: nodes.Template) -> Iterator[tuple[str, nodes.Node]]:
    """Yield each name that the template sets, with its value. A namespace's keys count too."""
    for assignment in tree.find_all(nodes.Assign):
        if name := _name(assignment.target):
            yield name, assignment.node
            if isinstance(call := assignment.node, nodes.Call) and _name(call.node) == "namespace":
                yield from ((f"{name}.{each.key}", each.value) for each in call.kwargs)


def _arguments(tree: nodes.Template, macro: nodes.Macro) -> Iterator[tuple[str, nodes.Node]]:
    """Yield each parameter of a macro with its value, for every call of the macro."""
    for call in tree.find_all(nodes.Call):
        if _name(call.node) == macro.name:
            yield from zip((parameter.name for parameter in macro.args), call.args, strict=False)
            yield from ((each.key, each.value) for each in call.kwargs)


def _unwrapped(value: nodes.Node) -> nodes.Node:
    """Return an expression without its filters, tests and slices: `x` for `x[1:] | list`."""
    match value:
        case nodes.Filter() | nodes.Test() | nodes.Getitem(arg=nodes.Slice()) if value.node:
            return _unwrapped(value.node)
    return value


def _name(value: nodes.Node) -> str | None:
    """Return an expression's name, such as `messages` or `ns.kept`, or None if it has none."""
    match value:
        case nodes.Name():
            return value.name
        case nodes.NSRef():
            return f"{value.name}.{value.attr}"
        case nodes.Getattr() if owner := _name(value.node):
            return f"{owner}.{value.attr}"
    return None
