"""The headings and fenced blocks of Markdown and reStructuredText, found in one pass.

Every line of the text must end in a line feed alone, or at the end of the text.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from tokenwire.engine._budget import spend

# A line that may be a heading, an underline or a fence, with the line feed before it.
_MARKED_LINE = re.compile(
    r"""\n(?= [ \t>\ufeff]*+ [-=^"'*+\#_`~0-9] )  # This only rules out most lines sooner.
    (?:
        \#(?!\#).* (?:\n\#(?!\#).*){2,}  # Three such lines are a comment in source code.
      | (?P<indent> [ \t>\ufeff]*+ (?:[-*+][ ]++ | [0-9]{1,9}[.)][ ]++)? )
        (?P<mark> ```++ | ~~~++                                 # a fence
                | \#{1,6} (?=[ \t]++\S)                         # a heading
                | (?P<rule>[-=^"'*+\#_]) (?P=rule)++ [ \t]*+$   # an underline
        )
        (?P<rest>.*)
    )""",
    re.MULTILINE | re.VERBOSE,
)
# What may follow an opening fence. This rules out ```inline``` code and a traceback's ~~~^^^.
_INFO = re.compile(r"[^`~^]*|\s*+[\w{][^`]*")
# A title between two lines of tildes, which looks like a fenced block of one line.
_OVERLINED = re.compile(r"(~{5,}+) *\n(.+)\n\1 *$", re.MULTILINE)
_SPACES = re.compile(r"\s*")
# Rough microseconds, for a budget.
_SCANNED_CHAR_COST, _MARKED_LINE_COST = 0.05, 4


class Block(NamedTuple):
    """A fenced block, or one or more headings in a row. No chunk should end inside a block.

    Headings include the first character of the text under them, which ties them to that text.
    """

    start: int
    # Where the code under the opening fence begins, or the text under the headings.
    body: int
    end: int
    is_fenced: bool


class Outline:
    """The blocks of one text, by position."""

    def __init__(self, text: str) -> None:
        spend(_SCANNED_CHAR_COST * len(text))
        self._blocks: list[Block] = []
        for block in _blocks(text):
            last = self._blocks[-1] if self._blocks else None
            if last and not (last.is_fenced or block.is_fenced) and block.start <= last.body:
                self._blocks[-1] = block._replace(start=last.start)
            else:
                self._blocks.append(block)
        self._starts = [block.start for block in self._blocks]

    def around(self, at: int) -> Block | None:
        """Return the block that a cut before `text[at]` would split, if there is one."""
        index = bisect_left(self._starts, at)
        return self._blocks[index - 1] if index and at < self._blocks[index - 1].end else None


def after_spaces(text: str, at: int) -> int:
    """Return the first index from `at` on that is not white space, or the text's length."""
    return _SPACES.match(text, at).end()  # type: ignore[union-attr]


def _blocks(text: str) -> Iterator[Block]:
    # With a line feed in front, a match starts at the index that its line has in `text`.
    lines = _MARKED_LINE.finditer("\n" + text)
    taken = 0  # where the last block's last line ends
    for line in lines:
        spend(_MARKED_LINE_COST)
        if not line["mark"]:
            continue
        mark, rest, end = line["mark"].rstrip(), line["rest"].strip(), line.end() - 1
        start = None if rest else _title_above(text, taken, line.start(), mark)
        if start is None:
            start = line.start()
            if mark.startswith(("```", "~~~")) and _opens_fence(text, start, rest):
                taken = _fence_end(line, lines) or len(text.rstrip())
                yield Block(after_spaces(text, start), after_spaces(text, end), taken, True)
                continue
            if not (mark[0] == "#" and rest and len(line["indent"]) < 4):
                continue
        taken, body = end, after_spaces(text, end)
        yield Block(after_spaces(text, start), body, body + 1, False)


def _opens_fence(text: str, at: int, info: str) -> bool:
    """Return whether the line at `at`, with `info` after its backticks or tildes, opens a block."""
    if title := _OVERLINED.match(text, at):
        return _title_above(text, at, title.end(2) + 1, title[1]) is None
    return bool(_INFO.fullmatch(info))


def _fence_end(opening: re.Match[str], lines: Iterator[re.Match[str]]) -> int | None:
    """Consume the lines up to the fence that closes `opening`, and return where that fence ends."""
    for line in lines:
        spend(_MARKED_LINE_COST)
        if (
            (line["mark"] or "").startswith(opening["mark"])
            and not line["rest"].strip()
            and not line["indent"].strip(" \t>")
            and len(line["indent"]) < len(opening["indent"]) + 4
        ):
            return line.end("mark") - 1
    return None


def _title_above(text: str, floor: int, at: int, mark: str) -> int | None:
    """Return where the heading starts that the line at `at` underlines, if it underlines one.

    The heading starts at its overline if it has one, and never before `floor`.
    """
    start = text.rfind("\n", 0, max(at - 1, 0)) + 1
    if start < floor or not (title := text[start:at].strip()):
        return None
    above_start = text.rfind("\n", 0, max(start - 1, 0)) + 1
    above = text[above_start:start].strip() if above_start >= floor else ""
    # reStructuredText underlines the whole title. Markdown's underline may be shorter.
    if len(mark) < len(title) and (mark[0] not in "=-" or above):
        return None
    # A fence under a short line, such as "or" or "Run:", is still a fence.
    if mark == "```" or (mark[0] in "`~" and title[-1] in ":."):
        return None
    return above_start if above == mark else start
