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


class Ending(IntEnum):
    """The splitter's state: how the grapheme so far ends, which decides what may join it."""

    CLOSED, RETURN, PREPEND, LEADING, VOWEL, TRAILING = range(6)
    PICTOGRAPH, JOINED, CONSONANT, LINKED, OTHER = range(6, 11)


# The state after a character of each class. Any other character that is not a control or a mark
# leads to OTHER.
_OPENINGS = {
    "prepend": Ending.PREPEND,
    "leading jamo": Ending.LEADING,
    "before vowel jamo": Ending.VOWEL,
    "before trailing jamo": Ending.TRAILING,
    "pictograph": Ending.PICTOGRAPH,
    "consonant": Ending.CONSONANT,
}
# Each row has a state, a class of marks, and the next state. The first matching row applies, and
# any other mark leads to OTHER.
_MARKS = (
    (Ending.PICTOGRAPH, "pictograph extender", Ending.PICTOGRAPH),
    (Ending.CONSONANT, "linker", Ending.LINKED),
    (Ending.CONSONANT, "consonant extender", Ending.CONSONANT),
    (Ending.LINKED, "consonant extender", Ending.LINKED),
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
def _followers() -> dict[Ending, CharSet]:
    """Return, for each state, the characters other than marks that join the grapheme."""
    vowel = _class("before vowel jamo") - _SYLLABLES
    trailing = _class("before trailing jamo") - vowel - _SYLLABLES
    return {
        Ending.PREPEND: ~_class("control"),
        Ending.LEADING: _class("leading jamo") | vowel | _SYLLABLES,
        Ending.VOWEL: vowel | trailing,
        Ending.TRAILING: trailing,
        Ending.JOINED: _class("pictograph"),
        Ending.LINKED: consonants(),
        Ending.RETURN: _NEWLINE,
    }


def step(ending: Ending, char: str) -> tuple[bool, Ending]:
    """Return whether a character joins the grapheme before it, and the next state."""
    if ending not in (Ending.CLOSED, Ending.RETURN) and char in _class("attached"):
        if ending is Ending.PICTOGRAPH and char in _JOINER:
            return True, Ending.JOINED
        fits = (then for after, name, then in _MARKS if after is ending and char in _class(name))
        return True, next(fits, Ending.OTHER)
    joins = char in _followers().get(ending, ())
    if char in _class("control"):
        return joins, Ending.RETURN if char in _RETURN else Ending.CLOSED
    openings = (then for name, then in _OPENINGS.items() if char in _class(name))
    return joins, next(openings, Ending.OTHER)


def graphemes(text: str) -> Iterator[str]:
    r"""Split a text into graphemes: "a\r\nb" becomes "a", "\r\n" and "b"."""
    starts, ending = [], Ending.CLOSED
    for index, char in enumerate(text):
        joins, ending = step(ending, char)
        starts += [] if joins else [index]
    return (text[start:end] for start, end in pairwise([*starts, len(text)]))
