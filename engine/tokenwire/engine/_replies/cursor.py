"""A position in text that is still arriving, with methods that take or inspect what comes next.

The parsers are generators that yield when they need more text. For example,

    found = yield from cursor.until(one_of("</think>"), sink)

passes `Hm` to the sink when the text `Hm</thi` is added, and then yields. Once `nk>` is added, it
returns the match. Each method takes all the text that it can before it yields, so the buffer stays
short and each character is examined only a few times.
"""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from tokenwire.engine._pipeline.finder import StringSearcher
from tokenwire.engine._replies.markers import pieces
from tokenwire.engine._replies.patterns import MarkerPattern, MarkerSet, one_of
from tokenwire.engine._replies.text_buffer import TextBuffer

_Result = TypeVar("_Result")
# A parser that yields whenever it needs more text, and finally returns its result.
Reading = Generator[None, None, _Result]
# A function that receives a piece of text. It returns True only if it will pass on all later text
# as it arrives: as reasoning, as content, or as the inside of a JSON string. The kernel may then
# pass that text on in the sink's place.
Sink = Callable[[str], bool | None]

_SPACE = re.compile(r"[ \t\r\n]*")
_LONGEST_WORD = 512
# The text of a lookahead is read again in a single step, which must not block the event loop.
_MAX_LOOKAHEAD = 2048


class Malformed(Exception):
    """The text does not have what the format requires at this position."""


class MarkerMatch(NamedTuple):
    """A marker that was found, with the `text` that matched it."""

    marker: str
    text: str
    # The word that matched the marker's CAPTURE placeholder, if it has one.
    word: str | None = None
    # Whether the model wrote one of the marker's added tokens with ordinary tokens instead. The
    # model is then quoting the marker, and not using it.
    is_spelled_out: bool = False


class StringSyntax(NamedTuple):
    """The characters that interrupt the plain text of a string literal."""

    quote: str
    # A backslash also interrupts the text, unless one of these characters follows it.
    escapes: str


class PassThrough(NamedTuple):
    """The state of a cursor that only passes its next text to a sink.

    That state lasts until one of `marker_starts` appears, or until `literal` is interrupted.
    """

    sink: Sink
    marker_starts: tuple[str, ...] = ()
    literal: StringSyntax | None = None


def discard(_: str) -> None:
    """Ignore the text. This is the sink for text that is in no result."""


class Cursor:
    """A position in a text that is still growing."""

    def __init__(self, tokens: StringSearcher | None = None) -> None:
        """`tokens` finds the added tokens that appear in the format's markers."""
        self._tokens = tokens
        # `_text[_at:_end]` is available to read. A barrier hides the text after `_end`.
        self._text, self._at, self._end = "", 0, 0
        self._barrier: MarkerSet | None = None
        # The positions of the real added tokens, the position at which a lookahead began, and the
        # number of characters taken. All three count from the start of the whole text.
        self._token_starts: set[int] = set()
        self._return_to: int | None = None
        self.taken = 0
        # Whether no more text will come, and whether that is because the model ended its reply.
        self._is_closed = self.is_whole = False
        # Whether no more text will come before the barrier.
        self.ended = False
        # Whether `until` has taken all the text so far, and is waiting for more.
        self.is_idle = False
        # This is set while a method waits for text for a sink that has returned True.
        self._pass_through: PassThrough | None = None
        # If this is not None, all the text that is taken is also added to it.
        self.record: TextBuffer | None = None

    @property
    def rest(self) -> str:
        """The text that is available and has not been taken."""
        return self._text[self._at : self._end]

    @property
    def added(self) -> int:
        """The number of characters that have been added in all."""
        return self.taken + len(self._text) - self._at

    @property
    def looked_ahead(self) -> int:
        """The number of characters that the current lookahead will give back."""
        return 0 if self._return_to is None else self.taken - self._return_to

    @property
    def pass_through(self) -> PassThrough | None:
        """The current `PassThrough`, or None if the kernel could not take the cursor's place.

        The kernel can do so only if no text is buffered, and every marker starts with a fixed text.
        """
        pass_through, barrier = self._pass_through, self._barrier
        if not pass_through or self._at < len(self._text) or self._return_to is not None:
            return None
        if barrier:
            pass_through = pass_through._replace(
                marker_starts=pass_through.marker_starts + barrier.starts
            )
        return None if "" in pass_through.marker_starts else pass_through

    def pass_on(self, text: str) -> None:
        """Give text straight to the sink of `pass_through`, without searching it.

        The caller must know that the text has no marker and nothing that interrupts a literal.
        """
        assert self._pass_through
        self._text, self._at, self._end = text, 0, len(text)
        self._pass_through.sink(self.take(len(text)))

    def add(self, text: str, *, is_token: bool = False) -> None:
        """Append text. With `is_token`, the model wrote its added tokens as real tokens."""
        first = self.taken if self._return_to is None else self._return_to
        if is_token and self._tokens:
            new = (self.added + start for start, _ in self._tokens.find_all(text))
            self._token_starts = {at for at in (*self._token_starts, *new) if at >= first}
        dropped = self._at - (self.taken - first)
        self._text = self._text[dropped:] + text
        self._at -= dropped
        self._end -= dropped
        self._reveal()

    def close(self, *, is_whole: bool = True) -> None:
        """End the text. It `is_whole` if the model ended its reply, and not a token limit."""
        self._is_closed, self.is_whole = True, is_whole
        self._reveal()

    @contextmanager
    def stopping_at(self, barrier: MarkerSet | None) -> Iterator[None]:
        """Make the text seem to end at the first marker of `barrier`, inside this block."""
        self._barrier, self._end = barrier, self._at
        self._reveal()
        try:
            yield
        finally:
            self._barrier = None
            self._reveal()

    @contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """Give back, at the end of this block, all the text that was taken inside it.

        After `_MAX_LOOKAHEAD` characters, `until` gives up and returns None, and `run` stops.
        """
        start, outer = self.taken, self._return_to
        self._return_to = start if outer is None else outer
        try:
            yield
        finally:
            self._at -= self.taken - start
            self.taken, self._return_to = start, outer

    def take(self, count: int) -> str:
        """Consume and return up to `count` characters, without waiting for more text."""
        text = self._text[self._at : min(self._at + count, self._end)]
        self._at += len(text)
        self.taken += len(text)
        if self.record is not None and self._return_to is None:
            self.record.add(text)
        return text

    def peek(self, count: int = 1) -> Reading[str]:
        """Return the next characters without taking them. There are fewer only at the end."""
        while self._end - self._at < count and not self.ended:
            yield
        return self._text[self._at : min(self._at + count, self._end)]

    def run(
        self, characters: re.Pattern[str], sink: Sink, literal: StringSyntax | None = None
    ) -> Reading[str]:
        """Pass the text that matches `characters` to the sink, and return the next character.

        That character is empty at the end of the text. Inside a string literal, `literal` describes
        the same characters in a form that the kernel can use.
        """
        passes_on = None
        while True:
            if (found := characters.match(self._text, self._at, self._end)) and found[0]:
                passes_on = sink(self.take(len(found[0])))
            if self._at < self._end:
                return self._text[self._at]
            if self.ended or self.looked_ahead >= _MAX_LOOKAHEAD:
                return "" if self.ended else self._text[self._at - 1]
            self._pass_through = PassThrough(sink, (), literal) if passes_on and literal else None
            yield
            self._pass_through = None

    def space(self, sink: Sink = discard) -> Reading[str]:
        """Pass any white space to the sink, and return the character after it."""
        return self.run(_SPACE, sink)

    def word(
        self, characters: re.Pattern[str], may_continue: Callable[[str], bool] | None = None
    ) -> Reading[str]:
        """Take and return the short, possibly empty text that matches `characters`.

        Raises Malformed if the word is too long, or if `may_continue` rejects the part of it that
        has arrived.
        """
        while found := characters.match(self._text, self._at, self._end):
            if len(found[0]) > _LONGEST_WORD:
                break
            if found.end() < self._end or self.ended:
                return self.take(len(found[0]))
            if may_continue and not may_continue(found[0]):
                break
            yield
        raise Malformed

    def sees(
        self, markers: MarkerSet, *, or_spelled_out: bool = False
    ) -> Reading[MarkerMatch | None]:
        """Return the marker that comes next, if one does, without taking it.

        A marker that is spelled out in ordinary tokens counts only with `or_spelled_out`.
        """
        for pattern in markers.patterns:
            while not (found := self._match(pattern, self._at, self._end)):
                if self.ended or not pattern.begun.match(self._text, self._at, self._end):
                    break
                yield
            if found and (or_spelled_out or not found.is_spelled_out):
                return found
        return None

    def accept(self, markers: MarkerSet) -> Reading[MarkerMatch | None]:
        """Take and return the marker that comes next, if one does."""
        if found := (yield from self.sees(markers)):
            self.take(len(found.text))
        return found

    def expect(self, markers: MarkerSet) -> Reading[MarkerMatch]:
        """Take and return the marker that comes next, or raise Malformed if none does."""
        if found := (yield from self.accept(markers)):
            return found
        raise Malformed

    def accept_pieces(self, marker: str) -> Reading[MarkerMatch]:
        """Take whichever of a marker's pieces come next, in order. There may be none.

        For the marker `</a></b>`, this accepts `</a></b>`, `</a>`, `</b>` or nothing. The result's
        `marker` is the last piece that was present.
        """
        if whole := (yield from self.accept(one_of(marker, is_word=True))):
            return whole._replace(marker=pieces(marker)[-1])
        last, text, word = "", "", None
        for piece in pieces(marker):
            if found := (yield from self.accept(one_of(piece, is_word=True))):
                last, text, word = piece, text + found.text, found.word or word
        return MarkerMatch(last, text, word)

    def ended_in(self, markers: MarkerSet) -> bool:
        """Return whether the text has ended partway through one of the markers."""
        text, at, end = self._text, self._at, self._end
        return self.ended and any(each.begun.match(text, at, end) for each in markers.patterns)

    def until(
        self, markers: MarkerSet, sink: Sink, *, or_spelled_out: bool = False
    ) -> Reading[MarkerMatch | None]:
        """Pass the text before the next marker to the sink, and return that marker.

        The marker is not taken. Returns None if the text ends first, or a lookahead reaches its
        limit.
        """
        passes_on = None
        while self.looked_ahead < _MAX_LOOKAHEAD:
            place = markers.scan.search(self._text, self._at, self._end)
            if place and place.start() > self._at:
                passes_on = sink(self.take(place.start() - self._at))
            if self._at < self._end:
                if found := (yield from self.sees(markers, or_spelled_out=or_spelled_out)):
                    return found
                sink(self.take(1))
            elif self.ended:
                break
            else:
                self.is_idle, self._pass_through = (
                    True,
                    PassThrough(sink, markers.starts) if passes_on else None,
                )
                yield
                self.is_idle, self._pass_through = False, None
        return None

    def _match(self, pattern: MarkerPattern, start: int, end: int) -> MarkerMatch | None:
        if not (found := pattern.whole.match(self._text, start, end)):
            return None
        is_spelled_out = False
        if self._tokens:
            offset = self.taken - self._at
            inside = {offset + start + at for at, _ in self._tokens.find_all(found[0])}
            real = {at for at in self._token_starts if start <= at - offset < found.end()}
            # The match ends inside a token, as `[` does in `[CALLS]`.
            if real - inside:
                return None
            is_spelled_out = real != inside
        return MarkerMatch(
            pattern.marker, found[0], found[1] if found.lastindex else None, is_spelled_out
        )

    def _reveal(self) -> None:
        """Move `_end` past all the text that is known to come before the barrier."""
        text, barrier = self._text, self._barrier
        while barrier and (place := barrier.scan.search(text, self._end)) and place[0]:
            self._end = at = place.start()
            matches = (self._match(pattern, at, len(text)) for pattern in barrier.patterns)
            self.ended = any(found and not found.is_spelled_out for found in matches)
            is_begun = any(pattern.begun.match(text, at) for pattern in barrier.patterns)
            if self.ended or (is_begun and not self._is_closed):
                return
            self._end += 1
        self._end, self.ended = len(text), self._is_closed
