"""Strings that remember which of their characters are the caller's.

Such a string carries a shadow: the same string with a mark in place of each of the caller's
characters. A mark is an unassigned code point that says whose character it was.

    "<s>" + content | trim      text    <s>say </s>
                                shadow  <s>████████
"""

import re
from collections.abc import Iterable, Iterator, Set, ValuesView
from enum import IntEnum
from itertools import groupby
from typing import Any, NamedTuple, SupportsIndex

from jinja2.utils import Namespace
from markupsafe import Markup

# Later messages use the same marks again.
MOST_MESSAGES = 100_000
_FIRST_MARK = 0x40000
# For what is in no message, or comes from several.
OTHER = chr(_FIRST_MARK + 8 * MOST_MESSAGES)
_MARKED = re.compile(f"[{chr(_FIRST_MARK)}-{OTHER}]+")
_LEGIBLE = re.compile(f"[^{chr(_FIRST_MARK)}-{OTHER}]+")


class StringKind(IntEnum):
    """What a string is to its message. A template may write a name or an id again, elsewhere."""

    TEXT = 0
    NAME = 1
    LABEL = 2


def mark_of(message: int, kind: StringKind, is_assistants: bool) -> str:
    return chr(_FIRST_MARK + 8 * (message % MOST_MESSAGES) + 4 * is_assistants + kind)


def marks_in(shadow: str) -> set[str]:
    if shadow and shadow.count(shadow[0]) == len(shadow):  # as most are
        shadow = shadow[0]
    return {char for char in set(shadow) if _MARKED.match(char)}


def is_assistants(mark: str) -> bool:
    """Of its own text. Names and ids can come from others, as from a tool's message."""
    return ord(mark) & 7 == 4 + StringKind.TEXT


def joint_mark(marks: Iterable[str]) -> str:
    """For a string that was made of several in a way that cannot be followed."""
    first, *rest = sorted(marks)
    return first if all(ord(mark) >> 2 == ord(first) >> 2 for mark in rest) else OTHER


class Traced(str):
    __slots__ = ("_shadow",)
    _shadow: str

    def __str__(self) -> str:
        return self

    def __getitem__(self, key: SupportsIndex | slice) -> str:
        return with_shadow(super().__getitem__(key), self._shadow[key])

    def __iter__(self) -> Iterator[str]:
        return map(with_shadow, super().__iter__(), self._shadow)


class _TracedMarkup(Traced, Markup):  # type: ignore[misc]
    """What the `safe` filter gives. It has to go on escaping whatever is added to it."""

    def __new__(cls, text: str) -> Markup:  # type: ignore[misc]
        return Markup(text)  # Markup's methods make their results this way, with no shadow.

    def __str__(self) -> str:
        return with_shadow(str.__str__(self), self._shadow)

    def __repr__(self) -> str:
        return repr(Markup(self))


def with_shadow(text: str, shadow: str) -> str:
    kind = _TracedMarkup if type(text) is not str and isinstance(text, Markup) else Traced
    traced = str.__new__(kind, text if type(text) is str else str.__str__(text))
    traced._shadow = shadow
    return traced


def shadow_of(text: str) -> str:
    return text._shadow if isinstance(text, Traced) else text


def join(separator: str, texts: list[str]) -> str:
    """Join texts as `str.join` does, and their shadows if any has one."""
    text = separator.join(texts)
    if not any(isinstance(each, Traced) for each in (separator, *texts)):
        return text
    return with_shadow(text, shadow_of(separator).join(map(shadow_of, texts)))


class _Whole(Traced):
    """All of it is under one mark."""

    __slots__ = ()


def marked(value: Any, mark: str) -> Any:
    """A copy of a JSON value, with all its strings and keys under one mark."""
    if type(value) is str:
        whole = _Whole(value)
        whole._shadow = mark * len(value)
        return whole
    if isinstance(value, dict):
        return {marked(key, mark): marked(item, mark) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)([marked(item, mark) for item in value])
    return with_shadow(value, mark * len(value)) if isinstance(value, str) else value


def marks_within(value: Any) -> set[str]:
    """Those of every string in a template's value."""
    marks, waiting = set(), [value]
    for each in waiting:
        if type(each) is _Whole:
            marks.add(each._shadow[:1])
        elif isinstance(each, dict):
            waiting += [*each, *each.values()]
        elif isinstance(each, Traced):
            marks |= marks_in(each._shadow)
        elif isinstance(each, list | tuple | Set | ValuesView):
            waiting += each
        elif isinstance(each, Namespace):  # Printing it shows what it holds.
            marks.add(OTHER)
    return marks - {""}


# The kinds of string that join and cut as a str does.
PLAIN_STRINGS = frozenset({str, Traced, _Whole})


def lines_up(text: str, shadow: Any) -> bool:
    return (
        isinstance(shadow, str)
        and len(shadow) == len(text)
        and all(text.startswith(run[0], run.start()) for run in _LEGIBLE.finditer(shadow))
    )


class MarkedRun(NamedTuple):
    """Characters under one mark. `message` is MOST_MESSAGES for what is in none."""

    start: int
    end: int
    message: int
    kind: int


def marked_runs(text: str) -> Iterator[MarkedRun]:
    for found in _MARKED.finditer(shadow_of(text)):
        start, marks = found.start(), found[0]
        groups = [(marks[0], marks)] if len(marks_in(marks)) == 1 else groupby(marks)
        for mark, chars in groups:
            end, number = start + len("".join(chars)), ord(mark) - _FIRST_MARK
            yield MarkedRun(start, end, number >> 3, number & 3)
            start = end
