"""Markers as phrases: the atoms of what a template writes, without the white space between them.

Models are loose about that white space, so a phrase matches with any or none.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tokenwire.engine._text.prefixes import shared_length

Phrase = tuple[str, ...]

# Atoms that stand for what varies: a word that matters, one that does not, and any short text.
CAPTURE, WORD, ANYTHING = "\ue000", "\ue001", "\ue002"
_HOLES = {CAPTURE: r"([\w.:/-]{0,128})", WORD: r"[\w.:/-]{0,128}", ANYTHING: r".{0,128}?"}
_SHOWN = {CAPTURE: "WORD", WORD: "WORD", ANYTHING: "..."}
TAG = re.compile(
    r"<\|(?:open|close)\|>\w+<\|sep\|>|<[^<>\n\ue000-\ue002]+>|\[/?[A-Z][A-Z_ ]+\]|◁/?\w+▷"
)
_ALONE = r"\ue000-\ue002\[\](){},:"
_ATOM = re.compile(rf"{TAG.pattern}|[{_ALONE}]|<?[^\s<>{_ALONE}]+>*|>+|<")
# Every part of a phrase has a longest match, so the text that waits on one is bounded.
_SPACE = r"\s{0,64}+"


def atoms(text: str) -> Phrase:
    return tuple(_ATOM.findall(text))


def spell(phrase: Phrase) -> str:
    """For people to read."""
    return " ".join(_SHOWN.get(atom, atom) for atom in phrase)


def shared(first: Phrase, second: Phrase) -> Phrase:
    """Their common beginning."""
    return first[: shared_length(first, second)]


def shared_end(first: Phrase, second: Phrase) -> Phrase:
    return shared(first[::-1], second[::-1])[::-1]


def without(phrase: Phrase, *beginnings: Phrase) -> Phrase:
    """Less each of those in turn, if it then begins so."""
    for each in beginnings:
        phrase = phrase[len(each) :] if phrase[: len(each)] == each else phrase
    return phrase


def without_end(phrase: Phrase, end: Phrase) -> Phrase:
    return without(phrase[::-1], end[::-1])[::-1]


def before(phrase: Phrase, part: Phrase) -> Phrase:
    """Up to where `part` first stands in it. All of it, if nowhere."""
    places = (at for at in range(len(phrase)) if part and phrase[at : at + len(part)] == part)
    return phrase[: next(places, None)]


def through_first_tag(phrase: Phrase) -> Phrase:
    return phrase[: next((at + 1 for at in _tags(phrase)), None)]


def from_last_tag(phrase: Phrase) -> Phrase:
    return phrase[max(_tags(phrase), default=0) :]


def has_text(phrase: Phrase) -> bool:
    """One of holes alone would match everywhere and take nothing, so no reader could move on."""
    return any(atom not in _HOLES for atom in phrase)


def has_tag(phrase: Phrase) -> bool:
    return any(map(TAG.fullmatch, phrase))


def _tags(phrase: Phrase) -> Iterator[int]:
    return (at for at, atom in enumerate(phrase) if TAG.fullmatch(atom))


class Pattern(NamedTuple):
    phrase: Phrase
    whole: re.Pattern[str]
    # Matches a text that ends before the phrase does.
    begun: re.Pattern[str]


class Choice(NamedTuple):
    """Some phrases, of which the first that matches wins."""

    patterns: tuple[Pattern, ...]
    # Finds the next place where one stands or has begun.
    scan: re.Pattern[str]


@lru_cache(maxsize=4096)
def choice(*phrases: Phrase, padding: str | None = None) -> Choice:
    """A phrase takes all the white space before it or, if there is a `padding`, at most that."""
    patterns, loose = [], []
    for phrase in phrases:
        steps = [step for atom in phrase for step in (_SPACE, *_steps(atom))]
        if padding is not None:
            steps[:1] = [f"{re.escape(char)}?" for char in padding]
        if phrase and phrase[-1] in _HOLES:
            steps.append(r"(?=[^\w.:/-])")
        loose.append("".join(rf"(?:{step}|\Z)" for step in steps))
        whole, begun = (re.compile(each, re.DOTALL) for each in ("".join(steps), loose[-1] + r"\Z"))
        patterns.append(Pattern(phrase, whole, begun))
    return Choice(tuple(patterns), re.compile("|".join([*loose, r"\Z"]), re.DOTALL))


def _steps(atom: str) -> list[str]:
    return [_HOLES[atom]] if atom in _HOLES else list(map(re.escape, atom))
