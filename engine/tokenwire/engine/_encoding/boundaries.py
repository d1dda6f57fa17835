"""Chooses where a chunk should end, and where the next chunk's overlap should start.

From best to worst, a chunk ends at a paragraph break, before a list item or at the edge of a fenced
block, at a line break, after a sentence, at a line break that only wraps a paragraph, between
words, or between graphemes.

The time for one choice must depend only on the range that is searched, and not on the rest of the
text. So no pattern here may look ahead or behind without a bound. Headings, fenced blocks and runs
of flag emoji depend on all the text before them, so they are found once for the whole text. Each
fenced block's tokens are also counted only once.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import regex

from tokenwire.engine._budget import spend
from tokenwire.engine._encoding.outline import MarkupBlock, MarkupOutline, after_spaces
from tokenwire.engine._encoding.wrapping import LIST_MARKER, UNSPACED, is_wrap
from tokenwire.engine._forking import IMPORTING, cached_property

# The most characters that a pattern looks ahead. No realistic grapheme is longer either.
CONTEXT = 32
# The costs that are charged to a budget, in rough microseconds.
_SEARCH_COST, _GRAPHEMES_COST = 3, 30
_SEARCHED_CHAR_COST, _SENTENCE_CHAR_COST = 0.04, 0.15

_PARAGRAPH = r"\n[^\S\n]*\n|\u2029"
_LINE = r"[\n\v\f\x85\u2028]"
_INDENT = rf"[ \t>]{{0,{CONTEXT}}}+"
_FENCE = r"(?:```|~~~)"
# A list item and a fenced block each start a line of their own, and so does what follows a block.
_ITEM = rf"\n(?={_INDENT}(?:{LIST_MARKER}|{_FENCE}))|{_FENCE} ?\n"
_NOT_BEFORE_FENCE = rf"(?!{_INDENT}{_FENCE})"

# Unicode's Sentence_Terminal lacks the ellipsis and the terminators of Greek, Hebrew, Thai and
# Tibetan, so they are added here.
_TERMINATOR = r"[\p{Sentence_Terminal}…\u037e׃๚๛།-༒]"
# These also occur inside words, numbers and code, so they only end a sentence before a space.
# Burmese ၊ is a Sentence_Terminal, but is used as a comma.
_AMBIGUOUS = r"[.!?…․﹒၊]"
# A full stop does not end a sentence after an initial, an abbreviation or a list item's number.
_ABBREVIATION = (
    r"(?<![\w'’])(?:\p{LC}|Mrs?|Ms|Dr|Prof|Sr|Sra|Jr|St|Mt|Mme|Figs?|Eq|Vol|Nr|vs|cf|pp|al|bzw|ca)"
)
_ITEM_NUMBER = rf"(?:(?:^|\n){_INDENT}|[:.!?] )(?:(?:\d{{1,3}}\.){{0,4}}\d{{1,3}}|[#.])?"
_NUMBER_SIGN = r"\bNo\.(?= \d)"
_STOP = (
    rf"(?:(?<!{_ABBREVIATION}|{_ITEM_NUMBER})\.(?<!{_NUMBER_SIGN})|[!?…․﹒]"
    # People type a semicolon for the Greek question mark, and a colon for the Armenian full stop.
    r"|(?<=\p{Greek});|(?<=\p{Armenian}):)"
)
_CLOSER = r"[\p{Pe}\p{Pf}\p{M}]"
# Before a space, an opening quote counts as a closing one, as in German. French puts a space before
# its closing quote.
_CLOSERS = r"""[\p{Pe}\p{Pf}\p{Pi}"'*_]{0,8}(?:[ \xa0\u202f]»)?(?!\s»\s)"""
_HAN_OR_KANA = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_SENTENCE = (
    # An ambiguous stop ends a sentence unless lower case follows. Georgian is an exception, because
    # it is written only in lower case.
    rf"{_STOP}{_CLOSERS}(?=\s{{1,{CONTEXT}}}+(?:\P{{Ll}}|\p{{Georgian}})|{_HAN_OR_KANA})"
    # Any other terminator needs no space. The sentence ends after its closing quotes and brackets.
    rf"|(?!{_AMBIGUOUS}|．\d){_TERMINATOR}"
    rf"(?:{_CLOSERS}(?=\s)|{_CLOSER}{{0,8}}(?!{_CLOSER}|{_TERMINATOR}|[，、]|[\"'](?!\w)))"
)
# A stop before lower case is a worse boundary, since it may belong to an unlisted abbreviation.
_DOUBTFUL_SENTENCE = rf"(?:{_STOP}|၊){_CLOSERS}(?=\s)"
# What looks like an initial or an item's number may end a sentence too: "So did I.", "Total: 42."
_INITIAL_OR_SENTENCE = (
    rf"(?<=\w\s[>\s]{{0,8}}(?:(?:\p{{Lu}}\.){{0,3}}\p{{LC}}|[ap]\.m|al|Jr)|: \d[\d.]{{0,8}})"
    rf"\.{_CLOSERS}(?=\s[>\s]{{0,{CONTEXT}}}+\p{{Lu}}(?!\.))"
)
# These characters separate words without a space: commas, the zero-width space, and the like.
_SEPARATORS = "，、；：\u200b၊་፡"
_WORD = rf"[^\S\xa0\u2007\u202f]|[{_SEPARATORS}](?!།)|[,;:](?={_HAN_OR_KANA})"
_KANA_WORD = r"\p{Hiragana}(?=[\p{Han}\p{Katakana}])"

# A function that returns whether `text[start:end]` fits in a chunk of its own.
Fits = Callable[[int, int], bool]


class _Patterns(NamedTuple):
    # These find boundaries, best kind first. They search from the right, and a chunk ends where a
    # match ends.
    structure: list["regex.Pattern[str]"]
    line: "regex.Pattern[str]"
    sentences: list["regex.Pattern[str]"]
    words: list["regex.Pattern[str]"]
    code: list["regex.Pattern[str]"]
    # These search from the left.
    word_start: "regex.Pattern[str]"
    short_word: "regex.Pattern[str]"
    grapheme: "regex.Pattern[str]"
    flags: "regex.Pattern[str]"


@cache
def _patterns() -> _Patterns:
    def backwards(*sources: str) -> list["regex.Pattern[str]"]:
        return [regex.compile(each, regex.REVERSE) for each in sources]

    with IMPORTING:
        # A closing fence should not be left to start the next chunk.
        code_lines = (f"(?:{each}){_NOT_BEFORE_FENCE}" for each in (_PARAGRAPH, _LINE))
        return _Patterns(
            structure=backwards(_PARAGRAPH, _ITEM),
            line=regex.compile(_LINE, regex.REVERSE),
            sentences=backwards(_SENTENCE, _DOUBTFUL_SENTENCE, _INITIAL_OR_SENTENCE),
            words=backwards(_WORD, _KANA_WORD),
            code=backwards(*code_lines, _LINE, _WORD),
            word_start=regex.compile(
                rf"(?<=[\s{_SEPARATORS}]|(?!{_AMBIGUOUS}){_TERMINATOR})[^\s\p{{M}}]"
            ),
            short_word=regex.compile(rf"[^\s{UNSPACED}]{{1,{CONTEXT}}}+(?!\S)"),
            grapheme=regex.compile(r"\X"),
            flags=regex.compile(r"\p{Regional_Indicator}+"),
        )


class Boundaries:
    """Finds good places to split one text."""

    def __init__(self, text: str, fits: Fits) -> None:
        # Patterns then need to handle only line feeds, and no index changes.
        self._text = text.replace("\r\n", " \n").replace("\r", "\n") if "\r" in text else text
        self._fits, self._outline, self._patterns = fits, MarkupOutline(self._text), _patterns()
        self._fitting_fences: dict[MarkupBlock, bool] = {}

    def best_end(self, fresh: int, reach: int) -> int:
        """Return the last boundary of the best kind after `fresh` and up to `reach`.

        `fresh` is where the chunk's new text starts, after any overlap. `reach` is the index at
        which the chunk is expected to run out of tokens.

        The result can be beyond `reach` in two cases. Either only whitespace lies between the two,
        or the text at `fresh` should stay whole: a grapheme, a fenced block that fits in a chunk,
        or a heading with the first word under it.
        """
        limit = after_spaces(self._text, reach)
        if limit == len(self._text):
            return limit
        return (
            self._best_in_prose(fresh, limit, keep_blocks=True)
            or self._best_in_block(fresh, limit)
            or self._last_grapheme_end(fresh, reach)
        )

    def overlap_start(self, at: int, end: int) -> int:
        """Return the best place from `at` on to start repeating a chunk that ends at `end`.

        The result is `end` or more if there is no good place.
        """
        text = self._text
        spend(_SEARCH_COST + _SEARCHED_CHAR_COST * (end - at))
        if word := self._patterns.word_start.search(text, at, end):
            at = word.start()
        else:
            at = next(each for each in self._grapheme_ends(at) if each >= at)
        block = self._outline.around(at := after_spaces(text, at))
        if block and block.end <= end:
            # Skip the block. Half a heading would mislead, and a closing fence without its opening
            # fence would seem to open a block.
            return after_spaces(text, block.end) if block.is_fenced else block.body
        if block and block.is_fenced:
            # Code is repeated from the start of a line, which may be the one that `at` starts.
            behind = max(at - CONTEXT, 0)
            if (line_end := text.find("\n", behind + len(text[behind:at].rstrip()), end)) >= 0:
                return after_spaces(text, line_end)
        return at

    def _best_in_prose(self, floor: int, limit: int, *, keep_blocks: bool) -> int | None:
        """Return the last boundary of the best kind between `floor` and `limit`, or None."""
        patterns = self._patterns
        if end := self._last(patterns.structure, floor, limit, keep_blocks):
            return end
        line_end = self._last([patterns.line], floor, limit, keep_blocks)
        if line_end and not is_wrap(self._text, line_end):
            return line_end
        spend(_SENTENCE_CHAR_COST * (limit - floor))
        return (
            self._last(patterns.sentences, floor, limit, keep_blocks)
            or line_end
            or self._last(patterns.words, floor, limit, keep_blocks)
        )

    def _best_in_block(self, fresh: int, limit: int) -> int | None:
        """Return where to end a chunk that starts in a block, and has no boundary outside it."""
        if not (block := self._outline.around(fresh + 1)):
            return None
        if block.is_fenced:
            end = self._best_in_fence(block, fresh, limit)
        else:
            end = self._best_under_headings(block, fresh, limit)
        if end is None or end <= limit or self._fits(fresh, end):
            return end
        # No text fits together with the headings or the opening fence, so they end the chunk.
        return self._best_in_prose(fresh, min(limit, block.body), keep_blocks=False)

    def _best_under_headings(self, headings: MarkupBlock, fresh: int, limit: int) -> int | None:
        """Return the end that keeps some text with the headings, which may be beyond `limit`."""
        # A block of headings overlaps a fenced block that is directly under them.
        if fence := self._outline.around(headings.end):
            return self._best_in_fence(fence, fresh, limit)
        return self._first_word_end(headings, limit)

    def _best_in_fence(self, fence: MarkupBlock, fresh: int, limit: int) -> int | None:
        """Return the best end in or after a fenced block, which may be beyond `limit`."""
        if fresh <= fence.start and self._fits_alone(fence):
            return fence.end
        if end := self._last(self._patterns.code, max(fresh, fence.body), limit):
            return end
        return self._first_word_end(fence, limit) if fresh < fence.body else None

    def _fits_alone(self, fence: MarkupBlock) -> bool:
        """Return whether the fenced block fits in a chunk of its own.

        The answer is cached, since every chunk of the headings above the block asks for it.
        """
        if fence not in self._fitting_fences:
            self._fitting_fences[fence] = self._fits(fence.start, fence.end)
        return self._fitting_fences[fence]

    def _first_word_end(self, block: MarkupBlock, limit: int) -> int | None:
        """Return where the first word of a block's body ends, or None if that is within `limit`.

        If the word is very long, or its script has no spaces, its first grapheme counts instead.
        """
        word = self._patterns.short_word.match(self._text, block.body)
        end = word.end() if word else self._last_grapheme_end(block.body, block.body)
        return end if end > limit else None

    def _last(
        self,
        kinds: Iterable["regex.Pattern[str]"],
        floor: int,
        limit: int,
        keep_blocks: bool = False,
    ) -> int | None:
        """Return the end of the last match in the range, of the first pattern that has one.

        With `keep_blocks`, a match that would split a heading or a fenced block does not count.
        """
        for pattern in kinds:
            spend(_SEARCHED_CHAR_COST * max(limit - floor, 0))
            top = limit
            while top > floor:
                spend(_SEARCH_COST)
                if not (end := self._last_match_end(pattern, floor, top)):
                    break
                block = keep_blocks and self._outline.around(after_spaces(self._text, end))
                if not block:
                    return end
                top = block.start
        return None

    def _last_match_end(self, pattern: "regex.Pattern[str]", floor: int, limit: int) -> int | None:
        for found in pattern.finditer(self._text, floor, limit + CONTEXT):
            if found.end() <= limit:
                return found.end()
        return None

    def _last_grapheme_end(self, fresh: int, reach: int) -> int:
        """Return the last end of a grapheme up to `reach`, or else the first after it."""
        ends = [end for end in self._grapheme_ends(reach) if end > fresh]
        return max((end for end in ends if end <= reach), default=min(ends, default=reach))

    def _grapheme_ends(self, at: int) -> list[int]:
        """Return the ends of the graphemes around `at`."""
        spend(_GRAPHEMES_COST)
        start = max(at - CONTEXT, 0)
        if self._patterns.flags.match(self._text, start, start + 1):
            # A flag emoji is two regional indicators, which pair up from the start of their run.
            run = self._flag_runs[bisect_right(self._flag_runs, start) - 1]
            start -= (start - run) % 2
        # Given the whole text, `regex` would count back to the start of the run for every flag.
        nearby = self._text[start : at + CONTEXT]
        return [start + found.end() for found in self._patterns.grapheme.finditer(nearby)]

    @cached_property
    def _flag_runs(self) -> list[int]:
        """The index at which each run of flag emoji starts."""
        spend(3 * _SEARCHED_CHAR_COST * len(self._text))
        return [found.start() for found in self._patterns.flags.finditer(self._text)]
