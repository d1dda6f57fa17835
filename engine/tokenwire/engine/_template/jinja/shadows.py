"""Defines *traced* strings, which remember which of their characters the caller wrote.

A traced string carries a *shadow*: the same string with a *mark* in place of each of the caller's
characters. A mark is a code point from U+40000 up, whose number says which message the character
came from.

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

# This many messages have marks of their own. Later messages use the same marks again.
MOST_MESSAGES = 100_000
_FIRST_MARK = 0x40000
# This is the mark of text that is in no message, such as a tool, or that comes from several.
OTHER = chr(_FIRST_MARK + 8 * MOST_MESSAGES)
_MARKED = re.compile(f"[{chr(_FIRST_MARK)}-{OTHER}]+")
_LEGIBLE = re.compile(f"[^{chr(_FIRST_MARK)}-{OTHER}]+")


class StringKind(IntEnum):
    """The part that a string plays in its message.

    The kinds are told apart because a template may repeat a name or an id in another turn.
    """

    # Content, reasoning or arguments.
    TEXT = 0
    # The name of the function that a call calls.
    NAME = 1
    # An id, or a message's own name, role or type.
    LABEL = 2


def mark_of(message: int, kind: StringKind, is_assistants: bool) -> str:
    """Return the mark for a string of this kind in the message at this index."""
    return chr(_FIRST_MARK + 8 * (message % MOST_MESSAGES) + 4 * is_assistants + kind)


def marks_in(shadow: str) -> set[str]:
    """Return the distinct marks in a shadow."""
    if shadow and shadow.count(shadow[0]) == len(shadow):  # Most shadows repeat a single mark.
        shadow = shadow[0]
    return {char for char in set(shadow) if _MARKED.match(char)}


def is_assistants(mark: str) -> bool:
    """Return whether a mark is that of an assistant's own text.

    Names and ids do not count, because they can also come from a tool's message.
    """
    return ord(mark) & 7 == 4 + StringKind.TEXT


def joint_mark(marks: Iterable[str]) -> str:
    """Return one mark for a string that was made from several in a way that cannot be traced.

    If all the marks belong to one message, the result does too. Otherwise it is OTHER.
    """
    first, *rest = sorted(marks)
    return first if all(ord(mark) >> 2 == ord(first) >> 2 for mark in rest) else OTHER


class Traced(str):
    """A string with a shadow. Slicing it or iterating over it keeps the shadow."""

    __slots__ = ("_shadow",)
    _shadow: str

    def __str__(self) -> str:
        return self

    def __getitem__(self, key: SupportsIndex | slice) -> str:
        return with_shadow(super().__getitem__(key), self._shadow[key])

    def __iter__(self) -> Iterator[str]:
        return map(with_shadow, super().__iter__(), self._shadow)


class _TracedMarkup(Traced, Markup):  # type: ignore[misc]
    """A traced result of the `safe` filter, which must still escape whatever is added to it."""

    def __new__(cls, text: str) -> Markup:  # type: ignore[misc]
        return Markup(text)  # Markup's methods make their results this way, with no shadow.

    def __str__(self) -> str:
        return with_shadow(str.__str__(self), self._shadow)

    def __repr__(self) -> str:
        return repr(Markup(self))


def with_shadow(text: str, shadow: str) -> str:
    """Return the text as a traced string with this shadow, which must be of the same length."""
    kind = _TracedMarkup if type(text) is not str and isinstance(text, Markup) else Traced
    traced = str.__new__(kind, text if type(text) is str else str.__str__(text))
    traced._shadow = shadow
    return traced


def shadow_of(text: str) -> str:
    """Return a string's shadow. A string that is not traced is its own shadow."""
    return text._shadow if isinstance(text, Traced) else text


def join(separator: str, texts: list[str]) -> str:
    """Join texts as `str.join` does, and their shadows if any has one."""
    text = separator.join(texts)
    if not any(isinstance(each, Traced) for each in (separator, *texts)):
        return text
    return with_shadow(text, shadow_of(separator).join(map(shadow_of, texts)))


class _Whole(Traced):
    """A traced string whose characters all have the same mark."""

    __slots__ = ()


def marked(value: Any, mark: str) -> Any:
    """Return a copy of a JSON value in which every string and key is traced with this mark."""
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
    """Return the marks of all the strings in one of a template's values, at any depth."""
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
        elif isinstance(each, Namespace):  # Printing a namespace shows its values.
            marks.add(OTHER)
    return marks - {""}


# These types of string are joined and sliced as a `str` is, with no escaping.
PLAIN_STRINGS = frozenset({str, Traced, _Whole})


def lines_up(text: str, shadow: Any) -> bool:
    """Return whether `shadow` can be the text's shadow: the same text apart from its marks."""
    return (
        isinstance(shadow, str)
        and len(shadow) == len(text)
        and all(text.startswith(run[0], run.start()) for run in _LEGIBLE.finditer(shadow))
    )


class MarkedRun(NamedTuple):
    """A range of characters with one mark. `message` is MOST_MESSAGES if the mark is OTHER."""

    start: int
    end: int
    message: int
    kind: int


def marked_runs(text: str) -> Iterator[MarkedRun]:
    """Yield the ranges of a traced text that the caller wrote, in order."""
    for found in _MARKED.finditer(shadow_of(text)):
        start, marks = found.start(), found[0]
        groups = [(marks[0], marks)] if len(marks_in(marks)) == 1 else groupby(marks)
        for mark, chars in groups:
            end, number = start + len("".join(chars)), ord(mark) - _FIRST_MARK
            yield MarkedRun(start, end, number >> 3, number & 3)
            start = end
