"""Reads facts from a template's source, without running the template."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import nodes

from tokenwire.engine._template.jinja.running import syntax_tree

_WORD = re.compile(r"[\w$.-]+")
_CONVERSATION = frozenset(["messages", "tools"])
_MOST_SETTINGS = 64


class Syntax(NamedTuple):
    """The facts about a template that its source alone shows."""

    # All the literal text of the template, in which tokens can be looked for.
    literal_text: str
    # The strings that the template compares values with or searches for, such as "/no_think".
    tested: tuple[str, ...]
    # The names of its variables.
    names: frozenset[str]
    # Each variable that a caller may set, with each word that the template compares it with.
    settings: tuple[tuple[str, str], ...]
    # The keys that the template reads, and its strings that are single words. The template is
    # assumed to treat all other keys and values alike.
    words: frozenset[str]
    has_generation_tags: bool


def read_syntax(source: str) -> Syntax:
    """Parse a template and return its facts. Raises UnsupportedError if it is not valid Jinja."""
    tree = syntax_tree(source)
    literals = [*_strings(tree), *(node.data for node in tree.find_all(nodes.TemplateData))]
    tests = [*tree.find_all(nodes.Compare), *filter(_is_search, tree.find_all(nodes.Call))]
    words = [*_strings(tree), *(node.attr for node in tree.find_all(nodes.Getattr))]
    return Syntax(
        "\n".join(literals),
        tuple(dict.fromkeys(text for test in tests for text in _strings(test) if text.strip())),
        frozenset(node.name for node in tree.find_all(nodes.Name)),
        tuple(dict.fromkeys(_settings(tree)))[:_MOST_SETTINGS],
        frozenset(
            spelt for word in words if _WORD.fullmatch(word) for spelt in (word, word.lower())
        ),
        # Only a generation tag puts such a node into the tree.
        tree.find(nodes.EnvironmentAttribute) is not None,
    )


def _settings(tree: nodes.Template) -> Iterator[tuple[str, str]]:
    """Yield `("style", "xml")` for `{% set s = style | default("json") %}{% if s == "xml" %}`."""
    sources = {
        assign.target.name: source
        for assign in tree.find_all(nodes.Assign)
        if isinstance(assign.target, nodes.Name) and (source := _plain_name(assign.node))
    }
    own = {node.name for node in tree.find_all(nodes.Name) if node.ctx != "load"}
    own = (own - {name for name, source in sources.items() if name == source}) | _CONVERSATION
    for test in tree.find_all(nodes.Compare):
        name = _plain_name(test.expr)
        if (name := sources.get(name, name)) and name not in own:
            yield from ((name, text) for text in _strings(test) if _WORD.fullmatch(text))


def _plain_name(node: nodes.Node | None) -> str:
    """Return the variable in `x`, `x | default("a")` or `x if x is defined else "a"`."""
    while isinstance(node, nodes.Filter | nodes.CondExpr):
        node = node.node if isinstance(node, nodes.Filter) else node.expr1
    return node.name if isinstance(node, nodes.Name) else ""


def _strings(tree: nodes.Node) -> Iterator[str]:
    return (node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str))


def _is_search(call: nodes.Call) -> bool:
    return isinstance(call.node, nodes.Getattr) and call.node.attr in ("startswith", "endswith")
