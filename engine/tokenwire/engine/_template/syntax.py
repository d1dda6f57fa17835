"""What can be read from a template's source without running it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import nodes

from tokenwire.engine._template.jinja.running import syntax_tree

_WORD = re.compile(r"[\w$.-]+")


class Syntax(NamedTuple):
    # All the text that the template spells out, to look for tokens in.
    literal_text: str
    # The strings that it compares values with or searches them for, such as "/no_think".
    tested: tuple[str, ...]
    # The names of its variables.
    names: frozenset[str]
    # The keys that it reads and its short strings. Other keys and values cannot steer it.
    words: frozenset[str]
    has_generation_tags: bool


def read_syntax(source: str) -> Syntax:
    tree = syntax_tree(source)
    literals = [*_strings(tree), *(node.data for node in tree.find_all(nodes.TemplateData))]
    tests = [*tree.find_all(nodes.Compare), *filter(_is_search, tree.find_all(nodes.Call))]
    words = [*_strings(tree), *(node.attr for node in tree.find_all(nodes.Getattr))]
    return Syntax(
        "\n".join(literals),
        tuple(dict.fromkeys(text for test in tests for text in _strings(test) if text.strip())),
        frozenset(node.name for node in tree.find_all(nodes.Name)),
        frozenset(
            spelt for word in words if _WORD.fullmatch(word) for spelt in (word, word.lower())
        ),
        # Only a generation tag puts such a node into the tree.
        tree.find(nodes.EnvironmentAttribute) is not None,
    )


def _strings(tree: nodes.Node) -> Iterator[str]:
    return (node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str))


def _is_search(call: nodes.Call) -> bool:
    return isinstance(call.node, nodes.Getattr) and call.node.attr in ("startswith", "endswith")
