"""One reader for every format: a reply's text in, events out. No I/O, and no text makes it raise.

It looks only a bounded distance ahead. What was taken for a call and was none is passed on as text,
and reading goes on from there. So time is in proportion to the text.
"""

from functools import lru_cache

from tokenwire.engine._pipeline.finder import Texts
from tokenwire.engine._replies.cursor import Cursor
from tokenwire.engine._replies.events import Arguments, CallEnd, CallStart, Claim, Event, Thought
from tokenwire.engine._replies.format import Format
from tokenwire.engine._replies.passages import Passage
from tokenwire.engine._replies.runs import HeldCalls
from tokenwire.engine._replies.schemas import ToolSchemas
from tokenwire.engine._replies.sections import Kind, SectionReader

# Parsing or copying this many bytes at once takes about as long as reading one character.
_PARSED_BYTES, _COPIED_BYTES = 16, 2048


class Reader:
    """Reads one reply, from text that comes in pieces."""

    def __init__(self, format: Format, tools: ToolSchemas) -> None:
        self._cursor, self._events = Cursor(_token_finder(format.tokens)), list[Event]()
        self._sections = SectionReader(self._cursor, format, tools, self._events)
        self._reading = self._sections.read()
        self._open_call = HeldCalls()

    @property
    def resting_in(self) -> Kind | None:
        """The kind of section that it is in, if all the text so far belongs to that or earlier."""
        section = self._sections.current
        return section.kind if section and self._cursor.is_idle else None

    @property
    def passage(self) -> Passage | None:
        """What it will do with its next text, if it holds none back and the kernel can do that."""
        if not (wait := self._cursor.wait):
            return None
        kind = self.resting_in
        if kind and self._sections.trimmers[kind].size:
            return None
        is_draft = self._sections.runs.is_drafting
        return Passage(kind or Arguments, wait.marker_starts, wait.literal, is_draft)

    @property
    def in_call(self) -> bool:
        return self._sections.runs.in_call

    @property
    def offset(self) -> int:
        """How many characters it has been given."""
        return self._cursor.added

    @property
    def size(self) -> int:
        """Roughly the bytes that it keeps. A call's text may be held in four forms at once."""
        # The stream's StopMatcher holds the white space of content.
        spaces = self._sections.trimmers[Thought].size
        return 4 * len(self._cursor.record or ()) + spaces + self._sections.runs.size

    @property
    def backlog(self) -> int:
        """Roughly how many characters' worth of work the next id may set off."""
        to_parse, to_copy = self._sections.runs.unparsed_bytes, len(self._cursor.record or ())
        return self._cursor.looked_ahead + to_parse // _PARSED_BYTES + to_copy // _COPIED_BYTES

    def prime(self, text: str) -> None:
        """Take some of the reply that the prompt holds.

        Its text is not given again. A call that it leaves open is the reply's first.
        """
        self._sections.muted += len(text)
        self._cursor.add(text, is_token=True)
        next(self._reading, None)
        for event in self._events:
            if isinstance(event, CallEnd):
                self._open_call = HeldCalls()
            elif isinstance(event, CallStart | Arguments):
                self._open_call.add(event)
        self._events.clear()

    def feed(self, text: str, *, is_token: bool = False) -> list[Event]:
        """Read more text. With `is_token`, the added tokens in it are real, and not spelt out."""
        self._cursor.add(text, is_token=is_token)
        next(self._reading, None)
        events, runs = self._events.copy(), self._sections.runs
        self._events.clear()
        if self._open_call.names:
            events[:0], self._open_call = self._open_call.events(), HeldCalls()
        if runs.in_call and not runs.is_drafting:
            events.append(Claim(Arguments, self._cursor.taken))
        return events

    def catch_up(self, passed: str, held: str) -> None:
        """Take the text of a passage, whose events the kernel has already released."""
        if passed:
            self._cursor.pass_on(passed)
            self._events.clear()
        if held:
            self.feed(held)

    def close(self, *, is_whole: bool = True) -> list[Event]:
        """End the reply. It `is_whole` if the model ended it, and not a limit."""
        self._cursor.close(is_whole=is_whole)
        return self.feed("")


@lru_cache(maxsize=256)
def _token_finder(tokens: frozenset[str]) -> Texts | None:
    return Texts(tokens) if tokens else None
