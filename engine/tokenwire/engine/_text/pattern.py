"""Finds the matches of a pattern exactly as Oniguruma, the regex engine of `tokenizers`, does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal

import msgspec
import regex

from tokenwire.engine._errors import LoadError
from tokenwire.engine._forking import IMPORTING, cached_property
from tokenwire.engine._text import oniguruma
from tokenwire.engine._text.charset import CharSet, partition
from tokenwire.engine._text.tree import (
    Atomic,
    Chars,
    Concat,
    Either,
    Look,
    Node,
    Repeat,
    can_be_empty,
    concat,
    walk,
)

PatternSpec = Annotated[
    dict[Literal["String", "Regex"], str], msgspec.Meta(min_length=1, max_length=1)
]
"""A pattern as tokenizer.json has it: `{"String": " "}` or `{"Regex": " +"}`."""

Span = tuple[int, int]

# `regex` tests a class's ranges one by one. With more ranges than this, it is faster to translate
# the text into class numbers first, and to match those.
_FEW_RANGES = 12


@dataclass(frozen=True)
class Pattern:
    """A regular expression or a literal text to search for. Equal trees give equal patterns."""

    tree: Node

    @staticmethod
    @lru_cache(maxsize=128)
    def regex(source: str) -> Pattern:
        """Parse a regular expression in Oniguruma's syntax, or raise LoadError."""
        return Pattern(oniguruma.parse(source))

    @staticmethod
    @lru_cache(maxsize=128)
    def literal(text: str) -> Pattern:
        """Return a pattern that matches exactly this text."""
        return Pattern(concat(*(Chars(CharSet.of(char)) for char in text)))

    @staticmethod
    def of(spec: PatternSpec) -> Pattern:
        """Return the pattern for `{"String": text}` or `{"Regex": source}`, or raise LoadError."""
        match spec:
            case {"String": str(text)} if len(spec) == 1:
                return Pattern.literal(text)
            case {"Regex": str(source)} if len(spec) == 1:
                return Pattern.regex(source)
        raise LoadError('a pattern is either {"String": text} or {"Regex": source}')

    def spans(self, text: str) -> list[Span]:
        """Return the start and end of each match, from left to right. An empty text has none."""
        return self._matcher.spans(text) if text else []

    @cached_property
    def _matcher(self) -> _Matcher:
        return _Matcher(self.tree)


class _Matcher:
    """Matches a tree with the `regex` package.

    Every class is written out as ranges, so the package's version of Unicode has no effect.
    """

    def __init__(self, tree: Node) -> None:
        sets = list({node.chars: None for node in walk(tree) if isinstance(node, Chars)})
        self._table = None
        alphabet = sets
        if any(len(chars.ranges) > _FEW_RANGES for chars in sets):
            self._table, members = partition(sets)
            alphabet = [CharSet.of(map(chr, classes)) for classes in members]
        classes = dict(zip(sets, map(_class_source, alphabet), strict=True))
        source = _run_start_guard(tree, classes) + _source(tree, classes)
        with IMPORTING:
            self._regex = regex.compile(source, regex.V0, cache_pattern=False)
        self._can_be_empty = can_be_empty(tree)

    def spans(self, text: str) -> list[Span]:
        """Return the start and end of each match in a non-empty text."""
        if self._table is not None:
            text = text.translate(self._table)
        if self._can_be_empty:
            return list(self._spans_with_empty(text))
        return [found.span() for found in self._regex.finditer(text)]

    def _spans_with_empty(self, text: str) -> Iterator[Span]:
        """Yield the matches of a pattern that can match the empty text.

        Unlike `finditer`, Oniguruma skips a character if it finds an empty match where the previous
        match ended.
        """
        position, previous_end = 0, -1
        while position <= len(text) and (found := self._regex.search(text, position)):
            if found.end() == previous_end:
                position += 1
            else:
                yield found.span()
                position = previous_end = found.end()


def _class_source(chars: CharSet) -> str:
    ranges = "".join(rf"\U{start:08x}-\U{end - 1:08x}" for start, end in chars.ranges)
    return f"[{ranges}]" if ranges else "(?!)"


def _run_start_guard(tree: Node, classes: Mapping[CharSet, str]) -> str:
    r"""Return a prefix for the regex that keeps a search for a pattern like `\s+\z` linear.

    If a pattern starts with a run of one class and fails at the start of such a run, it also fails
    everywhere inside the run. The prefix skips those positions.
    """
    match tree:
        case Concat([Repeat(Chars(chars), _, None), *_]):
            return rf"(?:\G|(?<!{classes[chars]}))"
    return ""


def _source(node: Node, classes: Mapping[CharSet, str]) -> str:
    """Write a tree in the syntax of the `regex` package."""
    match node:
        case Chars(chars):
            return classes[chars]
        case Concat(items):
            return "".join(_source(item, classes) for item in items)
        case Either(options):
            return f"(?:{'|'.join(_source(option, classes) for option in options)})"
        case Repeat(item, least, most, greedy):
            bounds = f"{{{least},{'' if most is None else most}}}{'' if greedy else '?'}"
            return f"(?:{_source(item, classes)}){bounds}"
        case Atomic(item):
            return f"(?>{_source(item, classes)})"
        case Look(item, ahead, negated):
            return f"(?{'' if ahead else '<'}{'!' if negated else '='}{_source(item, classes)})"
