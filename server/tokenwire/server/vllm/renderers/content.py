"""Whether vLLM gives a template its messages' content as parts: it does if one loops over them.

The ids must equal vLLM's, so this follows its reading of the syntax, blind spots included.
"""

from collections.abc import Iterator
from functools import lru_cache

from jinja2 import nodes

from tokenwire.engine.unstable import template_tree


@lru_cache(maxsize=256)
def takes_parts(source: str) -> bool:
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

    # A loop over a bare name counts if a macro is given content by it, or elsewhere if it says so.
    names = {id(loop): {"content"} for loop in loops}
    for macro in tree.find_all(nodes.Macro):
        given = {name for name, value in _arguments(tree, macro) if is_content(value)}
        names |= {id(loop): given for loop in macro.find_all(nodes.For)}
    return any(is_content(loop.iter) or _name(loop.iter) in names[id(loop)] for loop in loops)


def _names_of_messages(tree: nodes.Template) -> set[str]:
    """`messages`, and every variable that is set from it, however many steps away."""
    sources = [(name, _name(_unwrapped(value))) for name, value in _assignments(tree)]
    found = {"messages"}
    while more := {name for name, source in sources if source in found} - found:
        found |= more
    return found


def _assignments(tree: nodes.Template) -> Iterator[tuple[str, nodes.Node]]:
    for assignment in tree.find_all(nodes.Assign):
        if name := _name(assignment.target):
            yield name, assignment.node
            if isinstance(call := assignment.node, nodes.Call) and _name(call.node) == "namespace":
                yield from ((f"{name}.{each.key}", each.value) for each in call.kwargs)


def _arguments(tree: nodes.Template, macro: nodes.Macro) -> Iterator[tuple[str, nodes.Node]]:
    """What each call of the macro gives each of its parameters."""
    for call in tree.find_all(nodes.Call):
        if _name(call.node) == macro.name:
            yield from zip((parameter.name for parameter in macro.args), call.args, strict=False)
            yield from ((each.key, each.value) for each in call.kwargs)


def _unwrapped(value: nodes.Node) -> nodes.Node:
    """The value that is filtered, tested or sliced."""
    match value:
        case nodes.Filter() | nodes.Test() | nodes.Getitem(arg=nodes.Slice()) if value.node:
            return _unwrapped(value.node)
    return value


def _name(value: nodes.Node) -> str | None:
    """Such as `messages` or `ns.kept`."""
    match value:
        case nodes.Name():
            return value.name
        case nodes.NSRef():
            return f"{value.name}.{value.attr}"
        case nodes.Getattr() if owner := _name(value.node):
            return f"{owner}.{value.attr}"
    return None
