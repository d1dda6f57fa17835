"""Tells a line break that only wraps a paragraph from one that really ends a line.

One line is not enough to tell: a wrapped line may start with a capital, and a line of code may
start with an ordinary word. So the decision uses several lines on each side of the break.
"""

import re
from functools import cache
from itertools import pairwise, takewhile

import regex

from tokenwire.engine._budget import spend
from tokenwire.engine._forking import IMPORTING

LIST_MARKER = r"(?:[-*+•]|(?:\d{1,3}|#)[.)])[ \t]"
# The letters of scripts that put no spaces between words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Line_Break=Complex_Context}"

# The most lines and characters that are read on each side of a break.
_SAMPLE_LINES, _SAMPLE_CHARS = 5, 500
# The cost that is charged to a budget for each break, in rough microseconds.
_SAMPLE_COST = 40
# Lines that are shorter than this are not taken for wrapped text.
_NARROWEST = 20
# Lines that are wider than this may have been wrapped by hand, and so unevenly. Only half of the
# width above this counts towards the margin.
_WIDEST_EVEN = 45

# This matches a line that is not blank, a table row, a heading, a comment, a fence or a rule.
_TEXT_LINE = re.compile(r"[\s>]*+(?!\||#+\s|//|```|~~~|[-=+]{3})\S")
_ITEM = re.compile(rf"[\s>]*+{LIST_MARKER}")
_FIRST_WORD = re.compile(r"[\s>]*+(\S{0,20})")


@cache
def _run_on() -> "regex.Pattern[str]":
    """Return a pattern for two lines, where the second continues a sentence from the first."""
    unfinished = r"\s*+[^={}#|\t\n]*+(?<=[\w,，、་`*-])"  # It has no characters typical of code.
    lower_case_word = r"[\p{Ll}\p{Lo}][\p{L}\p{M}'’-]*+(?!:)\p{P}?(?!\S)"
    inline_markup = r"[`*(“]|:[\w:]++`"
    with IMPORTING:
        return regex.compile(
            rf"{unfinished}\n[\s>]*+(?:[{UNSPACED}]|{lower_case_word}|{inline_markup})"
        )


def is_wrap(text: str, at: int) -> bool:
    """Return whether the line that starts at `at` only continues a hard-wrapped paragraph.

    It does if most lines around it are full, and some run on into the next in mid-sentence. Code,
    lists and verse have lines that are not full. The lines of a log or a table do not run on.
    """
    spend(_SAMPLE_COST)
    pairs = [pair for pair in pairwise(_paragraph_around(text, at)) if not _ITEM.match(pair[1])]
    if not pairs:
        return False
    # Take the upper quartile and not the longest line, since a long URL may exceed the margin.
    typical = sorted([line for line, _ in pairs], key=len)[len(pairs) * 3 // 4]
    margin = min(len(typical), (len(typical) + _WIDEST_EVEN) // 2)
    return (
        len(typical.lstrip()) >= _NARROWEST
        and sum(_is_full(*pair, margin) for pair in pairs) >= len(pairs) * 3 / 4
        and sum(_runs_on(*pair) for pair in pairs) >= len(pairs) / 5
    )


def _runs_on(line: str, following: str) -> bool:
    """Return whether the following line goes on with a sentence of this one."""
    both = f"{line}\n{following}"
    # Where every letter is a capital, a capital is no sign that something new starts.
    return bool(_run_on().match(both.lower() if both.isupper() else both))


def _is_full(line: str, following: str, margin: int) -> bool:
    """Return whether the line has no room for the first word of the following one."""
    room = margin - len(line) - 1
    return room < 0 or room < len(_FIRST_WORD.match(following)[1])  # type: ignore[index]


def _paragraph_around(text: str, at: int) -> list[str]:
    """Return the nearest lines of the paragraph that has lines on both sides of `at`, if any."""
    if text[at - 1] != "\n":
        return []
    before = text[max(at - _SAMPLE_CHARS, 0) : at - 1].split("\n")
    # The sample may start in the middle of a line. Of its last line, only the start matters.
    before = before[1:] if at > _SAMPLE_CHARS else before
    after = text[at : at + _SAMPLE_CHARS].split("\n")
    above = list(takewhile(_TEXT_LINE.match, reversed(before[-_SAMPLE_LINES:])))
    below = list(takewhile(_TEXT_LINE.match, after[:_SAMPLE_LINES]))
    return [line.rstrip() for line in above[::-1] + below] if above and below else []
