"""One reader for every format: a reply's text in, events out. No I/O, and no text makes it raise.

It never goes back. What was taken for a call and was none is passed on as content, and reading goes
on from there, so time is in proportion to the text.
"""

from functools import partial

from tokenwire.engine._replies.call import Call
from tokenwire.engine._replies.cursor import Cursor, Found, Malformed, Reading, discard
from tokenwire.engine._replies.events import CallEnd, Content, Event, Thought
from tokenwire.engine._replies.format import Calls, Format, Pairs
from tokenwire.engine._replies.phrases import TAG, Phrase, choice, from_last_tag, has_tag
from tokenwire.engine._replies.tools import ToolSchemas
from tokenwire.engine._replies.trimming import Trimmer

Section = type[Content | Thought]


class Reader:
    def __init__(self, format: Format, tools: ToolSchemas, *, keeps_invalid: bool = False) -> None:
        """With `keeps_invalid`, the end of a call that is not valid has its text."""
        self._cursor, self._events = Cursor(), list[Event]()
        self._sections = _Sections(self._cursor, self._events, format, tools, keeps_invalid)
        self._reading = self._sections.read()
        self.trimmers = self._sections.trimmers

    @property
    def resting_in(self) -> Section | None:
        """The section that it is in, if that and the section's trimmer are all its state."""
        return self._sections.current if self._cursor.is_idle else None

    @property
    def in_call(self) -> bool:
        return self._sections.in_call

    def prime(self, text: str) -> None:
        """Take some of the reply that the prompt holds. Its text is not given again."""
        self._sections.muted += len(text)
        self._cursor.add(text)
        seen = len(self._events)
        next(self._reading, None)
        # A call that the prompt leaves open is the reply's first, and so is kept.
        ends = [n for n in range(seen, len(self._events)) if isinstance(self._events[n], CallEnd)]
        del self._events[: max(ends, default=-1) + 1]

    def feed(self, text: str) -> list[Event]:
        self._cursor.add(text)
        next(self._reading, None)
        events = self._events.copy()
        self._events.clear()
        return events

    def close(self, text: str = "") -> list[Event]:
        events = self.feed(text)
        self._cursor.ended = True
        return events + self.feed("")


class _Sections:
    def __init__(
        self,
        cursor: Cursor,
        events: list[Event],
        format: Format,
        tools: ToolSchemas,
        keeps_invalid: bool,
    ) -> None:
        self._cursor, self._events, self._format = cursor, events, format
        self._tools, self._keeps_invalid = tools, keeps_invalid
        self._calls = format.calls if tools else None
        # Stop strings must see the white space at the end of the content, so that is left on.
        self.trimmers: dict[Section, Trimmer] = {
            Content: Trimmer(trims_end=False),
            Thought: Trimmer(),
        }
        self.in_call = False
        self.current: Section | None = None
        # How many characters at the start are the prompt's.
        self.muted = 0

    def read(self) -> Reading[None]:
        cursor, format = self._cursor, self._format
        reasoning = format.reasoning
        markers = choice(
            *((reasoning.start, reasoning.end) if reasoning else ()),
            *format.content_starts,
            *format.content_ends,
            *format.fillers,
        )
        follows_call = False
        while (yield from cursor.peek()):
            if found := (yield from cursor.accept(markers)):
                if reasoning and found.phrase == reasoning.start:
                    yield from self._text(Thought, reasoning.end)
                elif found.phrase in format.content_starts:
                    if self.trimmers[Content].begun and cursor.taken > self.muted:
                        self._events.append(Content("\n"))
                    follows_call = yield from self._content()
            elif cursor.ended_in(markers) and TAG.search(cursor.rest):
                return  # cut short between two sections
            elif self._calls and (yield from self._call_at_boundary(self._calls, follows_call)):
                follows_call = True
            elif follows_call and self._calls and (yield from self._skip(self._calls.last)):
                follows_call = False
            else:
                follows_call = yield from self._content()

    def _text(self, kind: Section, *ends: Phrase) -> Reading[Found | None]:
        self.current = kind
        found = yield from self._cursor.until(choice(*ends, padding=""), partial(self._say, kind))
        self.current = None
        return found

    def _say(self, kind: Section, text: str) -> None:
        """The text is what the cursor took last."""
        trimmer = self.trimmers[kind]
        if (muted := self.muted - (self._cursor.taken - len(text))) > 0:
            trimmer.begun = trimmer.begun or bool(text[:muted].strip())
            text = text[muted:]
        if released := trimmer.add(text):
            self._events.append(kind(released))

    def _content(self) -> Reading[bool]:
        """Returns whether a call ended it."""
        calls, ends = self._calls, self._format.content_ends
        markers = *ends, *(calls.interruptions if calls else ())
        while (found := (yield from self._text(Content, *markers))) and calls:
            if found.phrase in ends:
                break
            if (yield from self._call(calls, found)):
                return True
        return False

    def _call_at_boundary(self, calls: Calls, follows_call: bool) -> Reading[bool]:
        cursor, starts = self._cursor, calls.starts
        if follows_call and calls.next is not None:
            if calls.last and (yield from cursor.sees(choice(calls.last))):
                return False
            starts = (calls.next, *starts)
        found = yield from cursor.accept(choice(*sorted(starts, key=len, reverse=True)))
        return bool(found and (yield from self._call(calls, found)))

    def _call(self, calls: Calls, start: Found) -> Reading[bool]:
        """Returns whether it was one. If not, what was taken has become content."""
        cursor = self._cursor
        record = cursor.record = [start.text]
        call = Call(cursor, calls, self._tools, self._emit)
        try:
            yield from call.read(start.word)
        except Malformed:
            if call.name is None:
                cursor.record = None
                self._say(Content, "".join(record))
                return False
            call.begin()
            yield from cursor.until(choice(*_resumptions(calls), padding=""), discard, leave=True)
            yield from cursor.accept(choice(_closing_tag(calls)))
            self._end_call(CallEnd(False, "".join(cursor.record or ()).lstrip()))
        else:
            self._end_call(CallEnd(True))
            yield from self._skip(calls.end)
        return True

    def _emit(self, event: Event) -> None:
        """A call has begun, so its text can no longer become content."""
        self._events.append(event)
        self.in_call = True
        if not self._keeps_invalid:
            self._cursor.record = None

    def _end_call(self, end: CallEnd) -> None:
        self._events.append(end)
        self._cursor.record, self.in_call = None, False

    def _skip(self, phrase: Phrase) -> Reading[bool]:
        """Take what closes a call, if it is there or the text ends in it."""
        cursor = self._cursor
        if phrase and (yield from cursor.accept(choice(phrase))):
            return True
        return cursor.ended_in(choice(phrase)) and bool(cursor.take(len(cursor.rest)))


def _closing_tag(calls: Calls) -> Phrase:
    end = calls.arguments.end if isinstance(calls.arguments, Pairs) else ()
    return from_last_tag(end + calls.end) if has_tag(end + calls.end) else ()


def _resumptions(calls: Calls) -> list[Phrase]:
    """Where a call that has turned invalid can be told to be over."""
    last = calls.last if has_tag(calls.last) else ()
    return [each for each in (_closing_tag(calls), last, *calls.interruptions) if each]
