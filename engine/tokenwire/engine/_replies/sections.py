"""Splits a reply into its sections: reasoning, content and calls.

    <think>Hm</think>One moment.<tool_call>...</tool_call>Done.

This has the reasoning `Hm`, the content `One moment.`, a call, and the further content `Done.`.
This module reads the reasoning and the content, and has `call_groups` read the calls.
"""

import re
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from tokenwire.engine._replies.call_groups import WRAPPER_WORDS, CallContext, CallGroupReader
from tokenwire.engine._replies.cursor import Cursor, Malformed, MarkerMatch, Reading
from tokenwire.engine._replies.events import Claim, Content, Event, Reasoning
from tokenwire.engine._replies.format import ReplyFormat
from tokenwire.engine._replies.markers import ANY_TAG, FENCE, TAG, atoms, has_tag, starts_with_tag
from tokenwire.engine._replies.openings import CallOpening, openings_of
from tokenwire.engine._replies.patterns import one_of
from tokenwire.engine._replies.schemas import ToolSchemas
from tokenwire.engine._replies.text_buffer import TextBuffer
from tokenwire.engine._replies.trimming import Trimmer

TextKind = type[Content | Reasoning]
# A *stray* reasoning marker is one that is out of place, and is dropped. White space, a letter, a
# digit or the end must follow it. Anything else, such as a comma, shows that the text mentions it.
_AFTER_STRAY = re.compile(r"[\sA-Za-z0-9]|\Z")


class Section(NamedTuple):
    """A stretch of reasoning or content, with the state that decides how its next text is read."""

    kind: TextKind
    # Whether only sure openings start calls here. That is so if a marker opened the section as
    # content, or if the section has quoted a call's marker.
    is_literal: bool = False
    # Whether a Markdown code block is open.
    in_fence: bool = False
    # Whether the text has mentioned the marker that opens reasoning, and so may mention the closing
    # marker too.
    mentions_reasoning: bool = False


class SectionReader:
    """Reads a whole reply from a cursor, and adds what it finds to a list of events."""

    def __init__(
        self, cursor: Cursor, format: ReplyFormat, tools: ToolSchemas, events: list[Event]
    ) -> None:
        self._cursor, self._format, self._events = cursor, format, events
        forms = format.calls if tools else ()
        self._openings = openings_of(forms, is_content_closed=bool(format.content_ends))
        self.groups = CallGroupReader(cursor, self._openings, tools, events)
        # Stop strings must see the content's trailing white space, so the StopMatcher trims that.
        self.trimmers: dict[TextKind, Trimmer] = {
            Content: Trimmer(trims_end=False),
            Reasoning: Trimmer(),
        }
        # The section being read. It is None between sections, and inside markers and calls.
        self.current: Section | None = None
        # The number of characters at the start that came from the prompt, and are not emitted.
        self.prompt_chars = 0

    def read(self) -> Reading[None]:
        """Read the whole reply. Each pass of the loop starts at a boundary between sections."""
        cursor, format = self._cursor, self._format
        starts, ends = format.reasoning
        markers = one_of(
            *starts, *ends, *format.fillers, *format.content_starts, *format.content_ends
        )
        while (yield from cursor.peek()):
            if found := (yield from cursor.accept(markers)):
                if found.marker in starts:
                    # A line break joins this reasoning to any earlier reasoning.
                    self.trimmers[Reasoning].add("\n")
                    yield from self._text(Section(Reasoning))
                elif found.marker in ends:
                    self._claim(Reasoning)
                elif found.marker in format.content_starts:
                    if self.trimmers[Content].begun and cursor.taken > self.prompt_chars:
                        self._events.append(Content("\n"))
                    yield from self._text(Section(Content, is_literal=True))
            elif cursor.ended_in(markers) and TAG.search(cursor.rest):
                return  # The reply was truncated inside a marker between two sections.
            elif not (yield from self._calls_at_boundary()):
                yield from self._text(Section(Content))

    def _calls_at_boundary(self) -> Reading[bool]:
        """Read calls if they start the next section, and return whether they did.

        Here even an opening that has no marker, such as `{"name": `, needs no confirmation, unless
        it is a bare one.
        """
        if not (opening := (yield from self.groups.opening()) or self._openings.unsigned):
            return False
        self._cursor.record = TextBuffer()
        return (yield from self._calls(opening, CallContext(), is_sure=not opening.is_bare))

    def _text(self, section: Section) -> Reading[None]:
        """Read reasoning or content, until a marker or a call ends it."""
        cursor, format, openings = self._cursor, self._format, self._openings
        ends, others = self._ends(section.kind), _tagged(format.fillers + format.content_starts)
        strays = _tagged(format.reasoning.starts + format.reasoning.ends)
        wrappers = [FENCE, ANY_TAG] if openings.by_sign else [FENCE] if strays else []
        calls = *openings.marked_starts, *openings.other_signs
        signs = one_of(*ends, *others, *strays, *calls, *wrappers, is_spaced=False)
        emit_text = partial(self._emit_text, section.kind)
        self._claim(section.kind)
        while True:
            self.current = section
            found = yield from cursor.until(signs, emit_text, or_spelled_out=True)
            self.current = None
            if not found:
                return
            if found.is_spelled_out:
                section = section._replace(is_literal=section.is_literal or found.marker in calls)
                emit_text(cursor.take(1))
            elif found.marker in ends:
                cursor.take(len(found.text))
                return self._claim(section.kind)
            elif found.marker in others:
                return
            else:
                read = self._stray if found.marker in strays else self._wrapper_or_call
                if not (same := (yield from read(section, found))):
                    return
                section = same

    def _ends(self, kind: TextKind) -> list[str]:
        ends = self._format.reasoning.ends if kind is Reasoning else self._format.content_ends
        return [marker.strip() for marker in ends]

    def _stray(self, section: Section, found: MarkerMatch) -> Reading[Section | None]:
        """Drop a reasoning marker that is out of place, unless the text only mentions it.

        Returns the section in which to continue, or None if the marker really opens reasoning.
        """
        cursor, trimmer = self._cursor, self.trimmers[section.kind]
        starts, ends = map(_tagged, self._format.reasoning)
        is_start = found.marker in starts
        is_quoted = section.in_fence or section.mentions_reasoning or trimmer.in_sentence
        # Prose may mention `<think>`, but hardly a longer header such as `<|channel>thought`.
        if is_start and section.kind is Content and not is_quoted and len(atoms(found.marker)) > 1:
            return None
        with cursor.looking_ahead():
            text = cursor.take(len(found.text))
            # In content, an empty reasoning counts as one marker.
            pair_ends = ends if is_start and section.kind is Content else []
            if end := (yield from cursor.accept(one_of(*pair_ends))):
                text, is_start = text + end.text, False
            after = yield from cursor.peek()
        # A start marker with text after it may open an example. It does not if it ends a line
        # inside reasoning, where the model has only repeated it.
        may_open_example = is_start and after and not (section.kind is Reasoning and after == "\n")
        is_stray = not is_quoted and _AFTER_STRAY.match(after) and not may_open_example
        cursor.take(len(text))
        if is_stray or not trimmer.begun:
            self._claim(section.kind)
            return section
        self._emit_text(section.kind, text)
        return section._replace(mentions_reasoning=section.mentions_reasoning or is_start)

    def _wrapper_or_call(self, section: Section, found: MarkerMatch) -> Reading[Section | None]:
        """Try to read calls at a sign, a tag or a code fence in the middle of a section.

        Returns None if there were calls, and otherwise the section in which to continue.
        """
        cursor, start = self._cursor, self._cursor.taken
        cursor.record = record = TextBuffer()
        is_fence, is_tag = found.marker == FENCE, found.marker == ANY_TAG
        cursor.take(len(found.text) if is_fence or is_tag else 0)
        in_sentence = self.trimmers[section.kind].in_sentence and not is_fence
        opening = None
        if is_tag:
            if WRAPPER_WORDS.search(found.text) and not in_sentence:
                opening = (yield from self.groups.opening()) or self._openings.unsigned
        elif not (is_fence and section.in_fence):
            opening = yield from self.groups.opening()
        if opening and (opening.is_sure or not section.is_literal):
            context = CallContext(section.kind is Reasoning, in_sentence, is_fence)
            is_sure = opening.is_sure and not context.in_reasoning
            if (yield from self._calls(opening, context, is_sure=is_sure)):
                return None
        else:
            cursor.record = None
            self._emit_text(section.kind, str(record))
        if cursor.taken == start:
            self._emit_text(section.kind, cursor.take(1))
        return section._replace(in_fence=section.in_fence ^ (str(record).count("```") % 2 == 1))

    def _calls(self, opening: CallOpening, context: CallContext, *, is_sure: bool) -> Reading[bool]:
        """Read calls, and return whether that worked. If not, emit their text as ordinary text."""
        cursor = self._cursor
        kind: TextKind = Reasoning if context.in_reasoning else Content
        try:
            if is_sure:
                yield from self.groups.read(opening, context)
            else:
                starts = filter(has_tag, self._openings.marked_starts)
                barrier = one_of(*self._ends(kind), *starts, is_spaced=False)
                yield from self.groups.draft(opening, barrier, context)
        except Malformed:
            self._emit_text(kind, str(cursor.record))
            return False
        finally:
            cursor.record = None
        return True

    def _emit_text(self, kind: TextKind, text: str) -> bool:
        """Emit reasoning or content, which must be the text that the cursor took last.

        The result is that of a `Sink`.
        """
        trimmer = self.trimmers[kind]
        if (from_prompt := self.prompt_chars - (self._cursor.taken - len(text))) > 0:
            trimmer.begun = trimmer.begun or bool(text[:from_prompt].strip())
            text = text[from_prompt:]
        if released := trimmer.add(text):
            self._events.append(kind(released))
        if text:
            self._claim(kind)
        return trimmer.begun

    def _claim(self, kind: TextKind) -> None:
        self._events.append(Claim(kind, self._cursor.taken))


def _tagged(markers: Iterable[str]) -> list[str]:
    """Return the markers that start with a tag. Looking for a word would delay too much text."""
    return [marker.strip() for marker in markers if starts_with_tag(marker)]
