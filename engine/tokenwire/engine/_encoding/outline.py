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
# What may follow an opening fence. This rules out ```code```, ~~~ banners ~~~ and a caret's ~~~^.
_INFO = re.compile(r"[^`~^]*|[\w{][^`]*+(?<!~)")
# A title between two lines of tildes, which looks like a fenced block of one line.
_OVERLINED = re.compile(r"(~{5,}+) *\n(.+)\n\1 *$", re.MULTILINE)
_BLANK_LINE = re.compile(r"[ \t>]*+$", re.MULTILINE)
_FENCES = ("```", "~~~")
_SPACES = re.compile(r"\s*")
# Rough microseconds, for a budget.
_SCANNED_CHAR_COST, _MARKED_LINE_COST = 0.05, 6


class Block(NamedTuple):
    """A fenced block, or one or more headings in a row. No chunk should end inside a block.

    Headings include the first character of the text under them, which ties them to that text.
    """

    start: int
    # Where the code under the opening fence begins, or the text under the headings.
    body: int
    end: int
    is_fenced: bool


class _Line(NamedTuple):
    """A line that may be a heading, an underline or a fence."""

    start: int
    end: int
    indent: str
    mark: str
    rest: str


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
    marked = list(_marked_lines(text))
    lines, closers = iter(marked), _exact_closers(marked)
    taken = 0  # where the last block's last line ends
    for line in lines:
        if _opens_fence(text, taken, line, closers.get(line.start)):
            closer = next((each for each in lines if _closes(each, line)), None)
            taken = (
                closer.start + len(closer.indent + closer.mark) if closer else len(text.rstrip())
            )
            yield Block(after_spaces(text, line.start), after_spaces(text, line.end), taken, True)
        elif (start := _heading_start(text, taken, line)) is not None:
            taken, body = line.end, after_spaces(text, line.end)
            yield Block(after_spaces(text, start), body, body + 1, False)


def _marked_lines(text: str) -> Iterator[_Line]:
    # With a line feed in front, a match starts at the index that its line has in `text`.
    for found in _MARKED_LINE.finditer("\n" + text):
        spend(_MARKED_LINE_COST)
        indent, mark, rest = found.group("indent", "mark", "rest")
        if mark:
            yield _Line(found.start(), found.end() - 1, indent, mark.rstrip(), rest.strip())


def _exact_closers(lines: list[_Line]) -> dict[int, _Line]:
    """Map the start of each fence to the next line with the same mark, if that could close it."""
    closers: dict[int, _Line] = {}
    latest: dict[str, _Line] = {}
    for line in lines:
        if line.mark.startswith(_FENCES):
            if (opening := latest.get(line.mark)) and _closes(line, opening):
                closers[opening.start] = line
            latest[line.mark] = line
    return closers


def _closes(line: _Line, opening: _Line) -> bool:
    return (
        line.mark.startswith(opening.mark)
        and not (line.rest or line.indent.strip(" \t>"))
        and len(line.indent) < len(opening.indent) + 4
    )


def _opens_fence(text: str, floor: int, line: _Line, closer: _Line | None) -> bool:
    """Return whether the line opens a block, given the line that would close it exactly."""
    if not line.mark.startswith(_FENCES):
        return False
    if line.rest:
        return bool(_INFO.fullmatch(line.rest))
    if _line_above(text, floor, line.start)[1]:
        return not _is_underline(text, floor, line, closer)
    if overlined := _OVERLINED.match(text, line.start):
        return len(overlined[2].strip()) > len(line.mark)
    # Tildes that stand apart and are never closed only separate two parts of the text.
    return bool(closer or line.mark[0] == "`" or not _BLANK_LINE.match(text, line.end + 1))


def _is_underline(text: str, floor: int, line: _Line, closer: _Line | None) -> bool:
    """Return whether bare backticks or tildes under text underline it, rather than open a block."""
    start, title = _line_above(text, floor, line.start)
    if _line_above(text, floor, start)[1] == line.mark:  # the title has an overline
        return True
    # An underline is usually as long as its title, and usually has a blank line under it.
    signs = (len(line.mark) >= len(title)) + bool(_BLANK_LINE.match(text, line.end + 1))
    if signs == 2 and len(line.mark) > 3:
        return True
    # Three backticks are so common a fence that one sign is not enough.
    is_plausible = signs >= (2 if line.mark == "```" else 1)
    if not closer:
        return is_plausible or line.mark[0] == "~"
    # What would close the block may be the underline of the next title, which stands alone.
    start, title = _line_above(text, floor, closer.start)
    is_title = len(title) <= len(closer.mark) and any(map(str.isalpha, title))
    return is_plausible and is_title and not _line_above(text, floor, start)[1]


def _heading_start(text: str, floor: int, line: _Line) -> int | None:
    """Return where the heading starts that the line is or underlines, with any overline."""
    if line.rest:
        return line.start if line.mark[0] == "#" and len(line.indent) < 4 else None
    start, title = _line_above(text, floor, line.start)
    above_start, above = _line_above(text, floor, start)
    # An underline may be shorter than a title that stands alone, if it is of a usual kind.
    if not title or (len(line.mark) < len(title) and (above or line.mark[0] not in "=-~")):
        return None
    return above_start if above == line.mark else start


def _line_above(text: str, floor: int, at: int) -> tuple[int, str]:
    """Return the start and the text of the line above `at`. Before `floor`, a line has no text."""
    start = text.rfind("\n", 0, max(at - 1, 0)) + 1
    return start, text[start:at].strip() if start >= floor else ""
