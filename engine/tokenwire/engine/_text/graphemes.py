"""Splits text into extended grapheme clusters (UAX #29), for the `Precompiled` normalizer.

Only the rules that affect that normalizer are implemented. A flag emoji is left as two graphemes,
because each half has four bytes, and so no normalization rule can cover both.
"""

from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from itertools import pairwise

from tokenwire.engine._text.charset import CharSet
from tokenwire.engine._text.unicode import charset

_RETURN, _NEWLINE, _JOINER = map(CharSet.of, "\r\n\u200d")
_SYLLABLES = CharSet.from_ranges([(0xAC00, 0xD7A4)])


class GraphemeState(IntEnum):
    """The splitter's state: how the grapheme so far ends, which decides what may join it."""

    CLOSED, RETURN, PREPEND, LEADING, VOWEL, TRAILING = range(6)
    PICTOGRAPH, JOINED, CONSONANT, LINKED, OTHER = range(6, 11)


# The state after a character of each class. Any other character that is not a control or a mark
# leads to OTHER.
_OPENINGS = {
    "prepend": GraphemeState.PREPEND,
    "leading jamo": GraphemeState.LEADING,
    "before vowel jamo": GraphemeState.VOWEL,
    "before trailing jamo": GraphemeState.TRAILING,
    "pictograph": GraphemeState.PICTOGRAPH,
    "consonant": GraphemeState.CONSONANT,
}
# Each row has a state, a class of marks, and the next state. The first matching row applies, and
# any other mark leads to OTHER.
_MARKS = (
    (GraphemeState.PICTOGRAPH, "pictograph extender", GraphemeState.PICTOGRAPH),
    (GraphemeState.CONSONANT, "linker", GraphemeState.LINKED),
    (GraphemeState.CONSONANT, "consonant extender", GraphemeState.CONSONANT),
    (GraphemeState.LINKED, "consonant extender", GraphemeState.LINKED),
)


def _class(name: str) -> CharSet:
    return charset(f"grapheme {name}")


def consonants() -> CharSet:
    """Return the Indic consonants, which join a preceding consonant and linker."""
    return _class("consonant")


def joining_previous() -> CharSet:
    """Return the marks and the Hangul jamo that cannot start a syllable, which join backwards."""
    return _class("attached") | (_class("before trailing jamo") - _SYLLABLES)


def joining_next() -> CharSet:
    """Return the characters that the next character may join, such as a carriage return."""
    return _RETURN | _JOINER | _class("prepend") | _class("leading jamo")


def classes() -> list[CharSet]:
    """Return every set of characters that `step` tests, from which the kernel's table is built."""
    names = "control", "attached", *_OPENINGS, *(name for _, name, _ in _MARKS)
    return [_RETURN, _NEWLINE, _JOINER, _SYLLABLES, *map(_class, names)]


@cache
def _followers() -> dict[GraphemeState, CharSet]:
    """Return, for each state, the characters other than marks that join the grapheme."""
    vowel = _class("before vowel jamo") - _SYLLABLES
    trailing = _class("before trailing jamo") - vowel - _SYLLABLES
    return {
        GraphemeState.PREPEND: ~_class("control"),
        GraphemeState.LEADING: _class("leading jamo") | vowel | _SYLLABLES,
        GraphemeState.VOWEL: vowel | trailing,
        GraphemeState.TRAILING: trailing,
        GraphemeState.JOINED: _class("pictograph"),
        GraphemeState.LINKED: consonants(),
        GraphemeState.RETURN: _NEWLINE,
    }


def step(ending: GraphemeState, char: str) -> tuple[bool, GraphemeState]:
    """Return whether a character joins the grapheme before it, and the next state."""
    if ending not in (GraphemeState.CLOSED, GraphemeState.RETURN) and char in _class("attached"):
        if ending is GraphemeState.PICTOGRAPH and char in _JOINER:
            return True, GraphemeState.JOINED
        fits = (then for after, name, then in _MARKS if after is ending and char in _class(name))
        return True, next(fits, GraphemeState.OTHER)
    joins = char in _followers().get(ending, ())
    if char in _class("control"):
        return joins, GraphemeState.RETURN if char in _RETURN else GraphemeState.CLOSED
    openings = (then for name, then in _OPENINGS.items() if char in _class(name))
    return joins, next(openings, GraphemeState.OTHER)


def graphemes(text: str) -> Iterator[str]:
    r"""Split a text into graphemes: "a\r\nb" becomes "a", "\r\n" and "b"."""
    starts, ending = [], GraphemeState.CLOSED
    for index, char in enumerate(text):
        joins, ending = step(ending, char)
        starts += [] if joins else [index]
    return (text[start:end] for start, end in pairwise([*starts, len(text)]))
