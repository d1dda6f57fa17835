"""Finds the headings and fenced code blocks of Markdown and reStructuredText, for chunking.

The caller does not say which format a text is in, and a row of tildes or backticks has a meaning in
both. In Markdown it is a fence, and in reStructuredText it underlines a title:

    A fenced block:        A heading:

    Run this:              Install
    ~~~                    ~~~~~~~
    make
    ~~~                    Use pip.

The difference matters, because an underline that is taken for a fence would turn all the text up to
the next such row into code. `_opens_fence` and `_is_underline` decide, and have more examples.

In this module, a line's "mark" is its row of backticks, tildes, `#` or other punctuation. `floor`
is where the previous block ended, and no line before it can be a title. Lines must end in a line
feed, never in a carriage return.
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
# The text that may follow an opening fence, such as `python`. This rules out inline ```code```, a
# ~~~ banner ~~~, and the ~~~^^^ under a line of a Python traceback.
_INFO = re.compile(r"[^`~^]*|[\w{][^`]*+(?<!~)")
# A title between two lines of tildes, which looks like a fenced block of one line.
_OVERLINED = re.compile(r"(~{5,}+) *\n(.+)\n\1 *$", re.MULTILINE)
_BLANK_LINE = re.compile(r"[ \t>]*+$", re.MULTILINE)
_FENCES = ("```", "~~~")
_SPACES = re.compile(r"\s*")
# The costs that are charged to a budget, in rough microseconds.
_SCANNED_CHAR_COST, _MARKED_LINE_COST = 0.05, 6


class MarkupBlock(NamedTuple):
    """A fenced block, or one or more headings in a row. No chunk should end inside a block.

    A block of headings includes the first character of the text under them, so that no chunk ends
    between a heading and its text.
    """

    start: int
    # Where the code under the opening fence begins, or the text under the headings.
    body: int
    end: int
    is_fenced: bool


class _Line(NamedTuple):
    """A line that may be a heading, an underline or a fence."""

    # Where the line starts, and where it ends before its line feed.
    start: int
    end: int
    # For the line "  ```python", these are "  ", "```" and "python".
    indent: str
    mark: str
    rest: str


class MarkupOutline:
    """The headings and fenced blocks of one text, which can be looked up by position."""

    def __init__(self, text: str) -> None:
        spend(_SCANNED_CHAR_COST * len(text))
        self._blocks: list[MarkupBlock] = []
        for block in _blocks(text):
            last = self._blocks[-1] if self._blocks else None
            # Headings with no text between them become one block.
            if last and not (last.is_fenced or block.is_fenced) and block.start <= last.body:
                self._blocks[-1] = block._replace(start=last.start)
            else:
                self._blocks.append(block)
        self._starts = [block.start for block in self._blocks]

    def around(self, at: int) -> MarkupBlock | None:
        """Return the block that a chunk boundary before `text[at]` would split, if there is one."""
        index = bisect_left(self._starts, at)
        return self._blocks[index - 1] if index and at < self._blocks[index - 1].end else None


def after_spaces(text: str, at: int) -> int:
    """Return the first index from `at` on that is not white space, or the text's length."""
    return _SPACES.match(text, at).end()  # type: ignore[union-attr]


def _blocks(text: str) -> Iterator[MarkupBlock]:
    """Yield each fenced block and each heading. An unclosed block runs to the text's end."""
    marked = list(_marked_lines(text))
    lines, closers = iter(marked), _exact_closers(marked)
    taken = 0  # This is where the previous block's last line ends.
    for line in lines:
        if _opens_fence(text, taken, line, closers.get(line.start)):
            # This consumes the lines inside the block, so none of them can become a heading.
            closer = next((each for each in lines if _closes(each, line)), None)
            taken = (
                closer.start + len(closer.indent + closer.mark) if closer else len(text.rstrip())
            )
            yield MarkupBlock(
                after_spaces(text, line.start), after_spaces(text, line.end), taken, True
            )
        elif (start := _heading_start(text, taken, line)) is not None:
            taken, body = line.end, after_spaces(text, line.end)
            yield MarkupBlock(after_spaces(text, start), body, body + 1, False)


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
    """Return whether the line closes the block that `opening` opens.

    A closing fence has the same character, at least as many times. It has no text or list marker,
    and is indented by fewer than four characters more than the opening fence.
    """
    return (
        line.mark.startswith(opening.mark)
        and not (line.rest or line.indent.strip(" \t>"))
        and len(line.indent) < len(opening.indent) + 4
    )


def _opens_fence(text: str, floor: int, line: _Line, closer: _Line | None) -> bool:
    """Return whether the line opens a fenced block.

    `closer` is the next line with exactly the same mark, if that line could close the block. For a
    row of three or more backticks or tildes, the first of these rules that applies decides:

    - If text follows on the line, it is a fence when that text looks like a language: `~~~python`.
    - If text is directly above, it is a fence unless `_is_underline` finds that text a title.
    - If two equal rows of five or more tildes enclose one line, and are at least as long as that
      line, they are a title's overline and underline. Around a longer line they are fences.
    - Otherwise it is a fence, unless it is tildes that have a blank line below and no `closer`.
      Those only separate two parts of the text.
    """
    if not line.mark.startswith(_FENCES):
        return False
    if line.rest:
        return bool(_INFO.fullmatch(line.rest))
    if _line_above(text, floor, line.start)[1]:
        return not _is_underline(text, floor, line, closer)
    if overlined := _OVERLINED.match(text, line.start):
        return len(overlined[2].strip()) > len(line.mark)
    return bool(closer or line.mark[0] == "`" or not _BLANK_LINE.match(text, line.end + 1))


def _is_underline(text: str, floor: int, line: _Line, closer: _Line | None) -> bool:
    """Return whether a bare row of backticks or tildes underlines the text directly above it.

    There are two signs of an underline: the row is at least as long as the text above, and a blank
    line follows the row. Both signs together settle it for a row of more than three characters.
    Otherwise the answer also depends on `closer`, the next row with the same mark:

        Two headings:          One fenced block:

        Setup                  Usage
        ~~~~~                  ~~~~~
        Run make.              make
                               make test
        Usage                  ~~~~~
        ~~~~~

    The first row has one sign in both texts. On the left, its closer is under a short line that
    starts a paragraph, and so looks like the next title's underline. On the right, the closer is
    under the last line of some code. With no closer, tildes are always an underline, and backticks
    are one if they have enough signs.
    """
    start, title = _line_above(text, floor, line.start)
    if _line_above(text, floor, start)[1] == line.mark:  # The same mark is above the title too.
        return True
    # An underline is usually as long as its title, and usually has a blank line under it.
    signs = (len(line.mark) >= len(title)) + bool(_BLANK_LINE.match(text, line.end + 1))
    if signs == 2 and len(line.mark) > 3:
        return True
    # Three backticks are usually a fence, so they need both signs. Other marks need one.
    is_plausible = signs >= (2 if line.mark == "```" else 1)
    if not closer:
        return is_plausible or line.mark[0] == "~"
    # The closer underlines another title if the line above it has a letter, is no longer than the
    # closer, and has no text directly above it.
    start, title = _line_above(text, floor, closer.start)
    is_title = len(title) <= len(closer.mark) and any(map(str.isalpha, title))
    return is_plausible and is_title and not _line_above(text, floor, start)[1]


def _heading_start(text: str, floor: int, line: _Line) -> int | None:
    """Return where the heading starts that this line is or underlines, or None if there is none.

    A heading with an overline starts at the overline.
    """
    if line.rest:
        return line.start if line.mark[0] == "#" and len(line.indent) < 4 else None
    start, title = _line_above(text, floor, line.start)
    above_start, above = _line_above(text, floor, start)
    # An underline may be shorter than its title only if it is made of `=`, `-` or `~`, and the
    # title has no text directly above it.
    if not title or (len(line.mark) < len(title) and (above or line.mark[0] not in "=-~")):
        return None
    return above_start if above == line.mark else start


def _line_above(text: str, floor: int, at: int) -> tuple[int, str]:
    """Return the start and the text of the line above `at`. Before `floor`, a line has no text."""
    start = text.rfind("\n", 0, max(at - 1, 0)) + 1
    return start, text[start:at].strip() if start >= floor else ""
