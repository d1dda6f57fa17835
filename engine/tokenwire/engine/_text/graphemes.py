"""Extended grapheme clusters (UAX #29), as far as Precompiled can see them.

Flags are left as two graphemes: each half is four bytes, which is too long to share a rule.
"""

from functools import cache

from tokenwire.engine._text.charset import CharSet
from tokenwire.engine._text.pattern import Pattern
from tokenwire.engine._text.tree import Atomic, Chars, Look, Node, Repeat, concat, either, run_of
from tokenwire.engine._text.unicode import charset

_RETURN = CharSet.of("\r")
_JOINER = CharSet.of("\u200d")
_SYLLABLES = CharSet.from_ranges([(0xAC00, 0xD7A4)])


def consonants() -> CharSet:
    """Indic consonants, which join a consonant and linker before them."""
    return charset("grapheme consonant")


def joining_previous() -> CharSet:
    """Marks, and the jamo that cannot start a syllable."""
    return charset("grapheme attached") | (charset("grapheme before trailing jamo") - _SYLLABLES)


def joining_next() -> CharSet:
    return _RETURN | _JOINER | charset("grapheme prepend") | charset("grapheme leading jamo")


@cache
def graphemes() -> Pattern:
    """Matches each grapheme in turn."""
    control, prepend = charset("grapheme control"), charset("grapheme prepend")
    core = either(_syllable(), _emoji(), _conjunct(), Chars(~control))
    return Pattern(
        either(
            concat(Chars(_RETURN), Chars(CharSet.of("\n"))),
            concat(run_of(prepend, 0), core, run_of(charset("grapheme attached"), 0)),
            Chars(control),
        )
    )


def _syllable() -> Node:
    leading = charset("grapheme leading jamo")
    before_vowel = charset("grapheme before vowel jamo")
    before_trailing = charset("grapheme before trailing jamo")
    vowel = before_vowel - _SYLLABLES
    trailing = before_trailing - before_vowel - _SYLLABLES
    joints = [
        (leading, leading | vowel | _SYLLABLES),
        (before_vowel, vowel),
        (before_trailing, trailing),
    ]
    joint = either(
        *(concat(Look(Chars(left), ahead=False), Chars(right)) for left, right in joints)
    )
    return concat(Chars(leading | before_trailing), _all(joint))


def _emoji() -> Node:
    pictograph, extender = charset("grapheme pictograph"), charset("grapheme pictograph extender")
    joined = concat(_all(Chars(extender)), Chars(_JOINER), Chars(pictograph))
    return concat(Chars(pictograph), _all(joined))


def _conjunct() -> Node:
    linker, extender = charset("grapheme linker"), charset("grapheme consonant extender")
    link = concat(_all(Chars(extender - linker)), Chars(linker), _all(Chars(extender)))
    return concat(Chars(consonants()), _all(concat(link, Chars(consonants()))))


def _all(item: Node) -> Node:
    return Atomic(Repeat(item, 0, None))
