"""One reader for every format: a reply's text in, events out. No I/O, and no text makes it raise.

It never goes back. What was taken for a call and was none is passed on as content, and reading goes
on from there, so time is in proportion to the text.
"""

from collections.abc import Callable
from functools import partial

from tokenwire.engine._replies.call import Call
from tokenwire.engine._replies.cursor import Cursor, Found, Malformed, Reading, discard
from tokenwire.engine._replies.events import CallEnd, CallStart, Content, Event, Thought
from tokenwire.engine._replies.format import Calls, Format, Pairs
from tokenwire.engine._replies.phrases import TAG, Phrase, choice, from_last_tag, has_tag
from tokenwire.engine._replies.tools import Tools
from tokenwire.engine._replies.trimming import Trimmer


class Reader:
    def __init__(self, format: Format, tools: Tools, begun: str = "") -> None:
        """`begun` is the part of the reply that the prompt holds. Its text is not given again."""
        self._cursor, self._events = Cursor(), list[Event]()
        self._reading = _Sections(self._cursor, self._events, format, tools, len(begun)).read()
        found = self.feed(begun)
        # A call that the prompt leaves open is the reply's first.
        edges = [at for at, event in enumerate(found) if isinstance(event, CallStart | CallEnd)]
        if edges and isinstance(found[edges[-1]], CallStart):
            self._events += found[edges[-1] :]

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
        self, cursor: Cursor, events: list[Event], format: Format, tools: Tools, muted: int
    ) -> None:
        self._cursor, self._events, self._format = cursor, events, format
        self._tools, self._muted = tools, muted
        self._calls = format.calls if tools else None
        self._trimmers = {Content: Trimmer(), Thought: Trimmer()}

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
                    yield from cursor.until(choice(reasoning.end, padding=""), self._sink(Thought))
                elif found.phrase in format.content_starts:
                    follows_call = yield from self._content()
            elif cursor.ended_in(markers) and TAG.search(cursor.rest):
                return  # cut short between two sections
            elif self._calls and (yield from self._call_at_boundary(self._calls, follows_call)):
                follows_call = True
            elif follows_call and self._calls and (yield from self._skip(self._calls.last)):
                follows_call = False
            else:
                follows_call = yield from self._content()

    def _sink(self, kind: type[Content | Thought]) -> Callable[[str], None]:
        return partial(self._say, kind)

    def _say(self, kind: type[Content | Thought], text: str) -> None:
        """The text is what the cursor took last."""
        trimmer = self._trimmers[kind]
        if (muted := self._muted - (self._cursor.taken - len(text))) > 0:
            trimmer.begun = trimmer.begun or bool(text[:muted].strip())
            text = text[muted:]
        if released := trimmer.add(text):
            self._events.append(kind(released))

    def _content(self) -> Reading[bool]:
        """Returns whether a call ended it."""
        cursor, calls, ends = self._cursor, self._calls, self._format.content_ends
        markers = choice(*ends, *(calls.interruptions if calls else ()), padding="")
        while (found := (yield from cursor.until(markers, self._sink(Content)))) and calls:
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
        call = Call(cursor, calls, self._tools, self._events.append)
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
            self._events.append(CallEnd("".join(record).lstrip()))
            cursor.record = None
        else:
            self._events.append(CallEnd())
            cursor.record = None
            yield from self._skip(calls.end)
        return True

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
