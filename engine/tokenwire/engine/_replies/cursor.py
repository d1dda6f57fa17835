"""Reading text that has not all come yet.

A reader is a generator that yields when it needs more text. Each method takes all that it can
before it waits, so the text in hand stays short and each character is looked at only a few times.
"""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from tokenwire.engine._pipeline.finder import Texts
from tokenwire.engine._replies.held import Held
from tokenwire.engine._replies.markers import pieces
from tokenwire.engine._replies.patterns import Choice, Pattern, choice

_Result = TypeVar("_Result")
Reading = Generator[None, None, _Result]
# Takes a piece of text. It returns True only if it will pass on all later text as it comes: as
# reasoning, as content, or as the inside of a JSON string. The kernel may then do that for it.
Sink = Callable[[str], bool | None]

_SPACE = re.compile(r"[ \t\r\n]*")
_LONGEST_WORD = 512
# What was looked ahead at is read again in one step, which must stay short.
_FURTHEST_LOOK = 2048


class Malformed(Exception):
    """The text is not what the format has in that place."""


class Found(NamedTuple):
    marker: str
    text: str
    # What stood where the marker has CAPTURE.
    word: str | None = None
    # Whether an added token in it was spelt out in ordinary tokens, so that it is only quoted.
    is_spelt: bool = False


class StringSyntax(NamedTuple):
    """What interrupts the text of a string literal."""

    quote: str
    # A backslash does too, unless one of these characters follows it.
    escapes: str


class Wait(NamedTuple):
    """A cursor's wait for text that it will only pass to a sink."""

    sink: Sink
    marker_starts: tuple[str, ...] = ()
    literal: StringSyntax | None = None


def discard(_: str) -> None:
    """A sink for text that means nothing."""


class Cursor:
    """A place in a text that is still growing. Its methods take or look at what comes next."""

    def __init__(self, tokens: Texts | None = None) -> None:
        """`tokens` finds the text of those added tokens that markers hold."""
        self._tokens = tokens
        # `_text[_at:_end]` is in hand. Text after `_end` is hidden by a barrier.
        self._text, self._at, self._end = "", 0, 0
        self._barrier: Choice | None = None
        # Like `taken`, these count from the start of all the text.
        self._token_starts: set[int] = set()
        self._return_to: int | None = None
        self.taken = 0
        # Whether no more text will come, and whether that is because the model ended its reply.
        self._is_closed = self.is_whole = False
        # Whether no more text will come before the barrier.
        self.ended = False
        # Whether `until` is waiting with nothing in hand.
        self.is_idle = False
        # Set during a wait whose sink has returned True.
        self._wait: Wait | None = None
        # If not None, this gains all the text that is taken.
        self.record: Held | None = None

    @property
    def rest(self) -> str:
        return self._text[self._at : self._end]

    @property
    def added(self) -> int:
        """How many characters it has been given."""
        return self.taken + len(self._text) - self._at

    @property
    def looked_ahead(self) -> int:
        """How many characters will have to be read again."""
        return 0 if self._return_to is None else self.taken - self._return_to

    @property
    def wait(self) -> Wait | None:
        """Its wait, if it has no text in hand and the kernel can look for what would end it."""
        wait, barrier = self._wait, self._barrier
        if not wait or self._at < len(self._text) or self._return_to is not None:
            return None
        if barrier:
            wait = wait._replace(marker_starts=wait.marker_starts + barrier.starts)
        return None if "" in wait.marker_starts else wait

    def pass_on(self, text: str) -> None:
        """Give text to the sink of its `wait`, unsearched. Nothing in it may end the wait."""
        assert self._wait
        self._text, self._at, self._end = text, 0, len(text)
        self._wait.sink(self.take(len(text)))

    def add(self, text: str, *, is_token: bool = False) -> None:
        """Give it more text. With `is_token`, the added tokens in that text are real ones."""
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
        self._is_closed, self.is_whole = True, is_whole
        self._reveal()

    @contextmanager
    def stopping_at(self, barrier: Choice | None) -> Iterator[None]:
        """Inside this block, the text seems to end at the first of these markers."""
        self._barrier, self._end = barrier, self._at
        self._reveal()
        try:
            yield
        finally:
            self._barrier = None
            self._reveal()

    @contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """What is taken inside this block is given back at its end.

        After `_FURTHEST_LOOK` characters, `until` gives up and returns None, and a run stops.
        """
        start, outer = self.taken, self._return_to
        self._return_to = start if outer is None else outer
        try:
            yield
        finally:
            self._at -= self.taken - start
            self.taken, self._return_to = start, outer

    def take(self, count: int) -> str:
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
        """Pass on a run of any length, and return the character after it.

        If the run is the text of a string literal, `literal` says the same as `characters`.
        """
        passes_on = None
        while True:
            if (found := characters.match(self._text, self._at, self._end)) and found[0]:
                passes_on = sink(self.take(len(found[0])))
            if self._at < self._end:
                return self._text[self._at]
            if self.ended or self.looked_ahead >= _FURTHEST_LOOK:
                return "" if self.ended else self._text[self._at - 1]
            self._wait = Wait(sink, (), literal) if passes_on and literal else None
            yield
            self._wait = None

    def space(self, sink: Sink = discard) -> Reading[str]:
        """Pass on white space, and return the character after it."""
        return self.run(_SPACE, sink)

    def word(
        self, characters: re.Pattern[str], may_go_on: Callable[[str], bool] | None = None
    ) -> Reading[str]:
        """Take a short run, which may be empty. It is not waited for unless it `may_go_on`."""
        while found := characters.match(self._text, self._at, self._end):
            if len(found[0]) > _LONGEST_WORD:
                break
            if found.end() < self._end or self.ended:
                return self.take(len(found[0]))
            if may_go_on and not may_go_on(found[0]):
                break
            yield
        raise Malformed

    def sees(self, markers: Choice, *, or_spelt: bool = False) -> Reading[Found | None]:
        """Return the marker that comes next, if one does, without taking it."""
        for pattern in markers.patterns:
            while not (found := self._match(pattern, self._at, self._end)):
                if self.ended or not pattern.begun.match(self._text, self._at, self._end):
                    break
                yield
            if found and (or_spelt or not found.is_spelt):
                return found
        return None

    def accept(self, markers: Choice) -> Reading[Found | None]:
        """Take the marker that comes next, if one does."""
        if found := (yield from self.sees(markers)):
            self.take(len(found.text))
        return found

    def expect(self, markers: Choice) -> Reading[Found]:
        if found := (yield from self.accept(markers)):
            return found
        raise Malformed

    def accept_pieces(self, marker: str) -> Reading[Found]:
        """Take whichever of a marker's pieces come next, in order. There may be none.

        The result's `marker` is the last piece that was there.
        """
        if whole := (yield from self.accept(choice(marker, is_word=True))):
            return whole._replace(marker=pieces(marker)[-1])
        last, text, word = "", "", None
        for piece in pieces(marker):
            if found := (yield from self.accept(choice(piece, is_word=True))):
                last, text, word = piece, text + found.text, found.word or word
        return Found(last, text, word)

    def ended_in(self, markers: Choice) -> bool:
        """Whether the text has ended partway through one of the markers."""
        text, at, end = self._text, self._at, self._end
        return self.ended and any(each.begun.match(text, at, end) for each in markers.patterns)

    def until(
        self, markers: Choice, sink: Sink, *, or_spelt: bool = False
    ) -> Reading[Found | None]:
        """Pass on the text up to a marker, and return that without taking it. None at the end."""
        passes_on = None
        while self.looked_ahead < _FURTHEST_LOOK:
            place = markers.scan.search(self._text, self._at, self._end)
            if place and place.start() > self._at:
                passes_on = sink(self.take(place.start() - self._at))
            if self._at < self._end:
                if found := (yield from self.sees(markers, or_spelt=or_spelt)):
                    return found
                sink(self.take(1))
            elif self.ended:
                break
            else:
                self.is_idle, self._wait = True, Wait(sink, markers.starts) if passes_on else None
                yield
                self.is_idle, self._wait = False, None
        return None

    def _match(self, pattern: Pattern, start: int, end: int) -> Found | None:
        if not (found := pattern.whole.match(self._text, start, end)):
            return None
        is_spelt = False
        if self._tokens:
            offset = self.taken - self._at
            inside = {offset + start + at for at, _ in self._tokens.find_all(found[0])}
            real = {at for at in self._token_starts if start <= at - offset < found.end()}
            if real - inside:  # it ends inside a token, as `[` does in `[CALLS]`
                return None
            is_spelt = real != inside
        return Found(pattern.marker, found[0], found[1] if found.lastindex else None, is_spelt)

    def _reveal(self) -> None:
        """Bring into hand all the text that is known to come before the barrier."""
        text, barrier = self._text, self._barrier
        while barrier and (place := barrier.scan.search(text, self._end)) and place[0]:
            self._end = at = place.start()
            matches = (self._match(pattern, at, len(text)) for pattern in barrier.patterns)
            self.ended = any(found and not found.is_spelt for found in matches)
            is_begun = any(pattern.begun.match(text, at) for pattern in barrier.patterns)
            if self.ended or (is_begun and not self._is_closed):
                return
            self._end += 1
        self._end, self.ended = len(text), self._is_closed
