"""The reader, which turns a reply's text in any format into events.

    reader.feed("<think>Hm", is_token=True)   # gives Reasoning("Hm"), and some Claim events
    reader.feed("</think>Hi", is_token=True)  # gives Content("Hi"), and more of those

The reader does no I/O, and no text makes it raise. It looks only a bounded distance ahead. If what
looked like a call turns out not to be one, that text is passed on as text and is not read again. So
the time is proportional to the length of the text.
"""

from functools import lru_cache

from tokenwire.engine._pipeline.finder import StringSearcher
from tokenwire.engine._replies.call_groups import HeldCalls
from tokenwire.engine._replies.cursor import Cursor
from tokenwire.engine._replies.events import Arguments, CallEnd, CallStart, Claim, Event, Reasoning
from tokenwire.engine._replies.format import ReplyFormat
from tokenwire.engine._replies.passages import Passage
from tokenwire.engine._replies.schemas import ToolSchemas
from tokenwire.engine._replies.sections import SectionReader, TextKind

# Parsing or copying this many bytes at once takes about as long as reading one character.
_PARSED_BYTES, _COPIED_BYTES = 16, 2048


class ReplyReader:
    """Reads one reply, from text that comes in pieces."""

    def __init__(self, format: ReplyFormat, tools: ToolSchemas) -> None:
        self._cursor, self._events = Cursor(_token_finder(format.tokens)), list[Event]()
        self._sections = SectionReader(self._cursor, format, tools, self._events)
        self._reading = self._sections.read()
        self._open_call = HeldCalls()

    @property
    def idle_in(self) -> TextKind | None:
        """The kind of the current section if the reader has read all its text so far, or None."""
        section = self._sections.current
        return section.kind if section and self._cursor.is_idle else None

    @property
    def passage(self) -> Passage | None:
        """The passage that the kernel can read next, or None if the reader must read on itself."""
        if not (pass_through := self._cursor.pass_through):
            return None
        kind = self.idle_in
        if kind and self._sections.trimmers[kind].size:
            return None
        is_draft = self._sections.groups.is_drafting
        return Passage(
            kind or Arguments, pass_through.marker_starts, pass_through.literal, is_draft
        )

    @property
    def in_call(self) -> bool:
        """Whether a call has begun and not ended. The call may be a draft."""
        return self._sections.groups.in_call

    @property
    def offset(self) -> int:
        """The number of characters that the reader has been given."""
        return self._cursor.added

    @property
    def size(self) -> int:
        """Roughly the bytes that the reader keeps. A call's text may be kept in four forms."""
        # The content's trailing white space is held, and counted, by the stream's StopMatcher.
        spaces = self._sections.trimmers[Reasoning].size
        return 4 * len(self._cursor.record or ()) + spaces + self._sections.groups.size

    @property
    def backlog(self) -> int:
        """Roughly how much work the next id may cause, as a number of characters to read."""
        to_parse, to_copy = self._sections.groups.unparsed_bytes, len(self._cursor.record or ())
        return self._cursor.looked_ahead + to_parse // _PARSED_BYTES + to_copy // _COPIED_BYTES

    def prime(self, text: str) -> None:
        """Read text that belongs to the reply but is already in the prompt.

        That reasoning or content is not emitted. A call that the text leaves open is emitted later,
        as the reply's first call.
        """
        self._sections.prompt_chars += len(text)
        self._cursor.add(text, is_token=True)
        next(self._reading, None)
        for event in self._events:
            if isinstance(event, CallEnd):
                self._open_call = HeldCalls()
            elif isinstance(event, CallStart | Arguments):
                self._open_call.add(event)
        self._events.clear()

    def feed(self, text: str, *, is_token: bool = False) -> list[Event]:
        """Read more text, and return its events.

        With `is_token`, the model wrote the added tokens in the text as real tokens, and did not
        spell them out.
        """
        self._cursor.add(text, is_token=is_token)
        next(self._reading, None)
        events, groups = self._events.copy(), self._sections.groups
        self._events.clear()
        if self._open_call.names:
            events[:0], self._open_call = self._open_call.events(), HeldCalls()
        if groups.in_call and not groups.is_drafting:
            events.append(Claim(Arguments, self._cursor.taken))
        return events

    def catch_up(self, passed: str, held: str) -> None:
        """Read the text of a passage after the kernel has handed the stream back.

        The kernel has already released `passed`. It held back `held`, which may start a marker or
        an escape.
        """
        if passed:
            self._cursor.pass_on(passed)
            self._events.clear()
        if held:
            self.feed(held)

    def close(self, *, is_whole: bool = True) -> list[Event]:
        """End the reply, and return its last events.

        The reply `is_whole` if the model ended it, and not a token limit.
        """
        self._cursor.close(is_whole=is_whole)
        return self.feed("")


@lru_cache(maxsize=256)
def _token_finder(tokens: frozenset[str]) -> StringSearcher | None:
    return StringSearcher(tokens) if tokens else None
