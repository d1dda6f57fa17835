"""Reading calls that follow one another, with the markers between and around them."""

import re
from typing import NamedTuple

from tokenwire.engine._replies.call import CallReader
from tokenwire.engine._replies.cursor import Cursor, Malformed, Reading, discard
from tokenwire.engine._replies.events import Arguments, CallEnd, CallStart, Claim, Event
from tokenwire.engine._replies.format import Calls, Envelope, Pairs
from tokenwire.engine._replies.held import Held
from tokenwire.engine._replies.markers import (
    ANY_END_TAG,
    FENCE,
    TAG,
    has_tag,
    joined,
    leading,
    pieces,
)
from tokenwire.engine._replies.openings import Opening, Openings
from tokenwire.engine._replies.patterns import Choice, choice
from tokenwire.engine._replies.schemas import ToolSchemas

# Only a tag with one of these words is taken for a wrapper around a call.
WRAPPER_WORDS = re.compile("tool|call|func|python", re.IGNORECASE)
# A draft is released in one step, which must stay short.
_MOST_DRAFTED_CALLS = 128
_DRAFTED_CALL_BYTES = 1024
_FENCE_END = "```"


class Place(NamedTuple):
    """Where in a reply's text an opening stands."""

    in_reasoning: bool = False
    # Whether it follows a space or a quote.
    in_sentence: bool = False
    # Whether it comes right after the start of a code block.
    is_fenced: bool = False


class HeldCalls:
    """The events of calls that are held back, with each call's arguments in one piece."""

    def __init__(self) -> None:
        self._events: list[Event | Held] = []
        self.names: list[str] = []

    def add(self, event: Event) -> None:
        if isinstance(event, Arguments):
            if not isinstance(held := self._events[-1], Held):
                self._events.append(held := Held())
            held.add(event.text)
            return
        if isinstance(event, CallStart):
            self.names.append(event.name)
        if len(self.names) > _MOST_DRAFTED_CALLS:
            raise Malformed
        self._events.append(event)

    def events(self) -> list[Event]:
        return [Arguments(str(each)) if isinstance(each, Held) else each for each in self._events]


class RunReader:
    """Reads the calls that start at an opening.

    Its methods raise Malformed for text that is no call, which is then in the cursor's record.
    """

    def __init__(
        self, cursor: Cursor, openings: Openings, tools: ToolSchemas, events: list[Event]
    ) -> None:
        self._cursor, self._openings, self._tools, self._events = cursor, openings, tools, events
        self._signs = choice(*openings.by_sign)
        self._call: CallReader | None = None
        self._draft: HeldCalls | None = None

    @property
    def in_call(self) -> bool:
        """Whether a call has begun and not ended. It may be a draft."""
        return bool(self._call and self._call.has_begun)

    @property
    def is_drafting(self) -> bool:
        return self._draft is not None

    @property
    def size(self) -> int:
        """Roughly the bytes that it keeps, other than text."""
        return _DRAFTED_CALL_BYTES * len(self._draft.names) if self._draft else 0

    @property
    def unparsed_bytes(self) -> int:
        return self._call.unparsed_bytes if self._call else 0

    def opening(self) -> Reading[Opening | None]:
        """Return the opening that comes next, if one does, without taking it."""
        found = yield from self._cursor.sees(self._signs)
        return self._openings.by_sign[found.marker] if found else None

    def read(self, opening: Opening, place: Place) -> Reading[None]:
        """Read calls that are surely meant, and emit them as they come."""
        cursor, start = self._cursor, opening.calls.start
        following: Opening | None = opening
        if TAG.fullmatch(start) and (yield from cursor.sees(choice(joined(start, start)))):
            yield from cursor.accept(choice(start))  # the model wrote it twice
            following = yield from self.opening()
        while following and following.is_marked == opening.is_marked and not following.is_bare:
            yield from self._run(following, None, place)
            if place.is_fenced and (yield from cursor.accept(choice(_FENCE_END))):
                place = Place()
            yield from self._accept_wrapper_end()
            self._end_of_call()
            following = yield from self.opening()

    def draft(self, opening: Opening, barrier: Choice, place: Place) -> Reading[None]:
        """Read calls that may be prose, and emit them only once they are known to be meant.

        A marker of `barrier` inside one of them makes them prose.
        """
        self._draft = draft = HeldCalls()
        try:
            if not (yield from self._is_meant(opening, barrier, place, draft)):
                raise Malformed
        finally:
            self._draft = None
        self._events += draft.events()
        self._end_of_call()

    def _is_meant(
        self, opening: Opening, barrier: Choice, place: Place, draft: HeldCalls
    ) -> Reading[bool]:
        """Read drafted calls, up to what shows whether they are meant.

        They are if they end the reply. Outside reasoning, they also are if their closing wrapper or
        a sure call follows. In a sentence, a call with no marker needs that closing wrapper.
        """
        cursor, first, in_fence = self._cursor, opening, place.is_fenced
        while True:
            is_closed = yield from self._run(opening, barrier, place)
            is_closed |= yield from self._accept_wrapper_end()
            if is_closed and not place.in_reasoning:
                return not place.in_sentence or (yield from cursor.peek()) != "`"
            if place.in_sentence and not first.is_sure:
                return False
            if in_fence and (yield from cursor.accept(choice(_FENCE_END))):
                # A code block is only an example if anything but another such block follows it.
                in_fence = bool((yield from cursor.accept(choice(FENCE))))
                if not in_fence:
                    break
            if not (following := (yield from self.opening())):
                break
            if following.is_sure and not place.in_reasoning:
                return True
            opening = following
        is_known = all(name in self._tools for name in draft.names)
        return (is_known or first.is_sure) and not (yield from cursor.space())

    def _run(self, opening: Opening, barrier: Choice | None, place: Place) -> Reading[bool]:
        """Read the calls in one wrapper. Returns whether the wrapper's closing tag was there."""
        cursor, calls = self._cursor, opening.calls
        is_marked = opening.is_marked or opening.sign.startswith("<")
        head = calls.start, calls.head
        while True:
            emit = self._draft.add if self._draft else self._events.append
            self._call = CallReader(
                cursor, calls, self._tools, emit, is_marked=is_marked, in_sentence=place.in_sentence
            )
            try:
                invalid_text = yield from self._one(self._call.read(*head, barrier), calls)
                emit(CallEnd(invalid_text, self._call.id))
            finally:
                self._call = None
            end = (yield from cursor.accept_pieces(calls.end)).text
            self._end_of_call()
            if has_tag(end) and not calls.last.strip():
                return True
            if not has_tag(end):
                yield from cursor.accept(choice(",", ";"))
            if not (yield from self._goes_on(calls)):
                return has_tag((yield from self._accept_last(calls)))
            head = "", calls.next_head

    def _one(self, reading: Reading[None], calls: Calls) -> Reading[str | None]:
        """Read one call to its end. If it turns invalid once it has begun, return its text."""
        try:
            yield from reading
        except Malformed:
            if self._draft or not self.in_call:
                raise
            yield from self._skip_invalid(calls)
            return str(self._cursor.record).strip()
        return None

    def _skip_invalid(self, calls: Calls) -> Reading[None]:
        """Take the rest of an invalid call: up to its closing tag, or to where another starts."""
        cursor = self._cursor
        arguments_end = calls.arguments.end if isinstance(calls.arguments, Pairs) else ""
        closing = TAG.findall(arguments_end + calls.end)[-1:]
        later = *TAG.findall(calls.last)[:1], *filter(has_tag, [leading(calls.next)])
        signs = choice(*closing, *later, *self._openings.marked_starts, is_spaced=False)
        yield from cursor.until(signs, discard)
        yield from cursor.accept(choice(*(closing or (() if has_tag(calls.next) else later))))

    def _goes_on(self, calls: Calls) -> Reading[bool]:
        """Tell whether another call follows inside the same wrapper."""
        cursor = self._cursor
        if (yield from cursor.sees(choice(self._openings.next_signs[calls.next]))):
            return True
        if isinstance(calls.arguments, Envelope):
            return bool((yield from cursor.sees(choice("{"))))
        # Until the wrapper closes, a word is taken for the next name.
        with cursor.looking_ahead():
            return bool(calls.last.strip()) and (yield from cursor.space()).isidentifier()

    def _accept_last(self, calls: Calls) -> Reading[str]:
        """Take what closes the wrapper, or as much of that as the reply ends with."""
        cursor = self._cursor
        text = (yield from cursor.accept_pieces(calls.last)).text
        if cursor.ended_in(choice(*pieces(calls.end), *pieces(calls.last))):
            cursor.take(len(cursor.rest))
        return text

    def _accept_wrapper_end(self) -> Reading[bool]:
        """Take a closing tag such as `</tools>`, which is not the format's own."""
        found = yield from self._cursor.sees(choice(ANY_END_TAG))
        if not found or not WRAPPER_WORDS.search(found.text) or not re.search("/|end", found.text):
            return False
        self._cursor.take(len(found.text))
        return True

    def _end_of_call(self) -> None:
        """Count the text so far as a call's, and stop keeping it unless the call is a draft."""
        claim = Claim(Arguments, self._cursor.taken)
        if self._draft:
            self._draft.add(claim)
        else:
            self._events.append(claim)
            self._cursor.record = Held()
