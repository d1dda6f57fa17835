"""Reading text that has not all come yet.

A reader is a generator that yields when it needs more. Each method takes all that it can before it
waits, so the text in hand stays short and no character is looked at more than a few times.
"""

import re
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

from tokenwire.engine._replies.phrases import Choice, Phrase

_Result = TypeVar("_Result")
Reading = Generator[None, None, _Result]
Sink = Callable[[str], object]

_SPACE = re.compile(r"[ \t\r\n]*")
_LONGEST_WORD = 512


class Malformed(Exception):
    """The text is not what the format has in that place."""


class Found(NamedTuple):
    phrase: Phrase
    text: str
    # What stood where the phrase has CAPTURE.
    word: str | None


def discard(_: str) -> None:
    """A sink for text that means nothing."""


class Cursor:
    __slots__ = ("_at", "_text", "ended", "is_idle", "record", "taken")

    def __init__(self) -> None:
        self._text, self._at = "", 0
        self.ended = False
        # Whether `until` is waiting with nothing in hand.
        self.is_idle = False
        # How many characters have been taken, and each piece since a record was started.
        self.taken = 0
        self.record: list[str] | None = None

    @property
    def rest(self) -> str:
        return self._text[self._at :]

    def add(self, text: str) -> None:
        self._text, self._at = self.rest + text, 0

    def take(self, count: int) -> str:
        text = self._text[self._at : self._at + count]
        self._at += len(text)
        self.taken += len(text)
        if self.record is not None:
            self.record.append(text)
        return text

    def peek(self, count: int = 1) -> Reading[str]:
        """Fewer only if the text ends."""
        while len(self._text) - self._at < count and not self.ended:
            yield
        return self._text[self._at : self._at + count]

    def run(self, characters: re.Pattern[str], sink: Sink) -> Reading[str]:
        """Pass on a run of any length, and peek at what follows it."""
        while True:
            if found := characters.match(self._text, self._at):
                sink(self.take(found.end() - self._at))
            if self._at < len(self._text) or self.ended:
                return self._text[self._at : self._at + 1]
            yield

    def space(self, sink: Sink = discard) -> Reading[str]:
        return self.run(_SPACE, sink)

    def word(self, characters: re.Pattern[str]) -> Reading[str]:
        """A short run, which something must follow: the text may have been cut inside it."""
        while found := characters.match(self._text, self._at, self._at + _LONGEST_WORD + 1):
            length = found.end() - self._at
            if length > _LONGEST_WORD or (found.end() == len(self._text) and self.ended):
                break
            if found.end() < len(self._text):
                return self.take(length)
            yield
        raise Malformed

    def sees(self, choice: Choice) -> Reading[Found | None]:
        """The phrase that comes next, if one does."""
        for pattern in choice.patterns:
            while not (found := pattern.whole.match(self._text, self._at)):
                if self.ended or not pattern.begun.match(self._text, self._at):
                    break
                yield
            else:
                return Found(pattern.phrase, found[0], found[1] if found.lastindex else None)
        return None

    def accept(self, choice: Choice) -> Reading[Found | None]:
        if found := (yield from self.sees(choice)):
            self.take(len(found.text))
        return found

    def expect(self, choice: Choice) -> Reading[Found]:
        if found := (yield from self.accept(choice)):
            return found
        raise Malformed

    def ended_in(self, choice: Choice) -> bool:
        """Whether the text has ended partway through one of the phrases."""
        return self.ended and any(p.begun.match(self._text, self._at) for p in choice.patterns)

    def until(self, choice: Choice, sink: Sink, *, leave: bool = False) -> Reading[Found | None]:
        """Pass on the text up to a phrase, and take or `leave` that. None if the text ends."""
        while True:
            place = choice.scan.search(self._text, self._at)
            if place and place.start() > self._at:
                sink(self.take(place.start() - self._at))
            if self._at < len(self._text):
                if found := (yield from (self.sees if leave else self.accept)(choice)):
                    return found
                sink(self.take(1))
            elif self.ended:
                return None
            else:
                self.is_idle = True
                yield
                self.is_idle = False
