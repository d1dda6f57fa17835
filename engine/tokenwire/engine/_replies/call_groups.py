"""Reads a group of consecutive calls, with the markers between and around them.

    <calls><call>brew{"cups": 2}</call><call>ring{}</call></calls>

Here `<calls>` and `</calls>` are the *wrapper*. Calls with a sure opening are emitted while they
are read. Calls that may be prose, such as those inside reasoning, are a *draft*: their events are
held back until the text after them confirms them.
"""

import re
from typing import NamedTuple

from tokenwire.engine._replies.call import CallReader
from tokenwire.engine._replies.cursor import Cursor, Malformed, Reading, discard
from tokenwire.engine._replies.events import Arguments, CallEnd, CallStart, Claim, Event
from tokenwire.engine._replies.format import ArgumentPairs, CallFormat, Envelope
from tokenwire.engine._replies.markers import (
    ANY_END_TAG,
    FENCE,
    TAG,
    has_tag,
    joined,
    leading,
    pieces,
)
from tokenwire.engine._replies.openings import CallOpening, OpeningTable
from tokenwire.engine._replies.patterns import MarkerSet, one_of
from tokenwire.engine._replies.schemas import ToolSchemas
from tokenwire.engine._replies.text_buffer import TextBuffer

# Only a tag with one of these words is taken for a wrapper around a call.
WRAPPER_WORDS = re.compile("tool|call|func|python", re.IGNORECASE)
# A draft is released in a single step, which must not block the event loop.
_MOST_DRAFTED_CALLS = 128
_DRAFTED_CALL_BYTES = 1024
_FENCE_END = "```"


class CallContext(NamedTuple):
    """The surroundings of a call's opening, which help to tell a call from a mention of one."""

    in_reasoning: bool = False
    # Whether the opening follows a space or a quote.
    in_sentence: bool = False
    # Whether the opening comes right after the start of a code block.
    is_fenced: bool = False


class HeldCalls:
    """The events of calls that are held back, with each call's arguments in one piece."""

    def __init__(self) -> None:
        self._events: list[Event | TextBuffer] = []
        self.names: list[str] = []

    def add(self, event: Event) -> None:
        """Hold an event back. Raises Malformed if that makes too many calls."""
        if isinstance(event, Arguments):
            if not isinstance(held := self._events[-1], TextBuffer):
                self._events.append(held := TextBuffer())
            held.add(event.text)
            return
        if isinstance(event, CallStart):
            self.names.append(event.name)
        if len(self.names) > _MOST_DRAFTED_CALLS:
            raise Malformed
        self._events.append(event)

    def events(self) -> list[Event]:
        """Return the events that are held, in order."""
        return [
            Arguments(str(each)) if isinstance(each, TextBuffer) else each for each in self._events
        ]


class CallGroupReader:
    """Reads the calls that start at an opening.

    Its methods raise Malformed if the text is not a call. The cursor's `record` then has that text.
    """

    def __init__(
        self, cursor: Cursor, openings: OpeningTable, tools: ToolSchemas, events: list[Event]
    ) -> None:
        self._cursor, self._openings, self._tools, self._events = cursor, openings, tools, events
        self._signs = one_of(*openings.by_sign)
        self._call: CallReader | None = None
        self._draft: HeldCalls | None = None

    @property
    def in_call(self) -> bool:
        """Whether a call has begun and not ended. It may be a draft."""
        return bool(self._call and self._call.has_begun)

    @property
    def is_drafting(self) -> bool:
        """Whether the calls being read are held back until they are confirmed."""
        return self._draft is not None

    @property
    def size(self) -> int:
        """Roughly the bytes that a draft's events take, not counting their text."""
        return _DRAFTED_CALL_BYTES * len(self._draft.names) if self._draft else 0

    @property
    def unparsed_bytes(self) -> int:
        """The size of the open call's arguments that may have to be parsed when the call ends."""
        return self._call.unparsed_bytes if self._call else 0

    def opening(self) -> Reading[CallOpening | None]:
        """Return the opening that comes next, if one does, without taking it."""
        found = yield from self._cursor.sees(self._signs)
        return self._openings.by_sign[found.marker] if found else None

    def read(self, opening: CallOpening, context: CallContext) -> Reading[None]:
        """Read calls that need no confirmation, and emit their events while reading."""
        cursor, start = self._cursor, opening.calls.start
        following: CallOpening | None = opening
        if TAG.fullmatch(start) and (yield from cursor.sees(one_of(joined(start, start)))):
            yield from cursor.accept(one_of(start))  # The model wrote the tag twice.
            following = yield from self.opening()
        while following and following.is_marked == opening.is_marked and not following.is_bare:
            yield from self._read_group(following, None, context)
            if context.is_fenced and (yield from cursor.accept(one_of(_FENCE_END))):
                context = CallContext()
            yield from self._accept_wrapper_end()
            self._end_of_call()
            following = yield from self.opening()

    def draft(
        self, opening: CallOpening, barrier: MarkerSet, context: CallContext
    ) -> Reading[None]:
        """Read calls that may be prose, and emit them only once they are confirmed.

        A marker of `barrier` inside one of the calls makes them all prose.
        """
        self._draft = draft = HeldCalls()
        try:
            if not (yield from self._is_confirmed(opening, barrier, context, draft)):
                raise Malformed
        finally:
            self._draft = None
        self._events += draft.events()
        self._end_of_call()

    def _is_confirmed(
        self, opening: CallOpening, barrier: MarkerSet, context: CallContext, draft: HeldCalls
    ) -> Reading[bool]:
        """Read drafted calls, and return whether the text after them confirms them.

        The end of the reply confirms them. Outside reasoning, so does their closing wrapper or a
        following sure call. In the middle of a sentence, a call without a sure opening needs that
        closing wrapper.
        """
        cursor, first, in_fence = self._cursor, opening, context.is_fenced
        while True:
            is_closed = yield from self._read_group(opening, barrier, context)
            is_closed |= yield from self._accept_wrapper_end()
            if is_closed and not context.in_reasoning:
                return not context.in_sentence or (yield from cursor.peek()) != "`"
            if context.in_sentence and not first.is_sure:
                return False
            if in_fence and (yield from cursor.accept(one_of(_FENCE_END))):
                # A code block is only an example, unless the reply ends or another block follows.
                in_fence = bool((yield from cursor.accept(one_of(FENCE))))
                if not in_fence:
                    break
            if not (following := (yield from self.opening())):
                break
            if following.is_sure and not context.in_reasoning:
                return True
            opening = following
        is_known = all(name in self._tools for name in draft.names)
        return (is_known or first.is_sure) and not (yield from cursor.space())

    def _read_group(
        self, opening: CallOpening, barrier: MarkerSet | None, context: CallContext
    ) -> Reading[bool]:
        """Read the calls in one wrapper, and return whether the wrapper's closing tag was there."""
        cursor, calls = self._cursor, opening.calls
        is_marked = opening.is_marked or opening.sign.startswith("<")
        head = calls.start, calls.head
        while True:
            emit = self._draft.add if self._draft else self._events.append
            self._call = CallReader(
                cursor,
                calls,
                self._tools,
                emit,
                is_marked=is_marked,
                in_sentence=context.in_sentence,
            )
            try:
                invalid_text = yield from self._read_call(self._call.read(*head, barrier), calls)
                emit(CallEnd(invalid_text, self._call.id))
            finally:
                self._call = None
            end = (yield from cursor.accept_pieces(calls.end)).text
            self._end_of_call()
            if has_tag(end) and not calls.last.strip():
                return True
            if not has_tag(end):
                yield from cursor.accept(one_of(",", ";"))
            if not (yield from self._has_next_call(calls)):
                return has_tag((yield from self._accept_last(calls)))
            head = "", calls.next_head

    def _read_call(self, reading: Reading[None], calls: CallFormat) -> Reading[str | None]:
        """Read one call to its end. If it turns invalid once it has begun, return its text."""
        try:
            yield from reading
        except Malformed:
            if self._draft or not self.in_call:
                raise
            yield from self._skip_invalid(calls)
            return str(self._cursor.record).strip()
        return None

    def _skip_invalid(self, calls: CallFormat) -> Reading[None]:
        """Take the rest of an invalid call: up to its closing tag, or to where another starts."""
        cursor = self._cursor
        arguments_end = calls.arguments.end if isinstance(calls.arguments, ArgumentPairs) else ""
        closing = TAG.findall(arguments_end + calls.end)[-1:]
        later = *TAG.findall(calls.last)[:1], *filter(has_tag, [leading(calls.next)])
        signs = one_of(*closing, *later, *self._openings.marked_starts, is_spaced=False)
        yield from cursor.until(signs, discard)
        yield from cursor.accept(one_of(*(closing or (() if has_tag(calls.next) else later))))

    def _has_next_call(self, calls: CallFormat) -> Reading[bool]:
        """Return whether another call follows inside the same wrapper."""
        cursor = self._cursor
        if (yield from cursor.sees(one_of(self._openings.next_signs[calls.next]))):
            return True
        if isinstance(calls.arguments, Envelope):
            return bool((yield from cursor.sees(one_of("{"))))
        # Until the wrapper closes, a word is taken for the next name.
        with cursor.looking_ahead():
            return bool(calls.last.strip()) and (yield from cursor.space()).isidentifier()

    def _accept_last(self, calls: CallFormat) -> Reading[str]:
        """Take the wrapper's closing marker, or the start of it if the reply ends there."""
        cursor = self._cursor
        text = (yield from cursor.accept_pieces(calls.last)).text
        if cursor.ended_in(one_of(*pieces(calls.end), *pieces(calls.last))):
            cursor.take(len(cursor.rest))
        return text

    def _accept_wrapper_end(self) -> Reading[bool]:
        """Take a closing tag that is not the format's own, such as `</tools>`, if one is next."""
        found = yield from self._cursor.sees(one_of(ANY_END_TAG))
        if not found or not WRAPPER_WORDS.search(found.text) or not re.search("/|end", found.text):
            return False
        self._cursor.take(len(found.text))
        return True

    def _end_of_call(self) -> None:
        """Claim the text so far for a call, and clear the record unless the call is a draft."""
        claim = Claim(Arguments, self._cursor.taken)
        if self._draft:
            self._draft.add(claim)
        else:
            self._events.append(claim)
            self._cursor.record = TextBuffer()
