"""Reading a reply's sections: reasoning, content, and the places where calls interrupt them."""

import re
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from tokenwire.engine._replies.cursor import Cursor, Found, Malformed, Reading
from tokenwire.engine._replies.events import Claim, Content, Event, Thought
from tokenwire.engine._replies.format import Format
from tokenwire.engine._replies.held import Held
from tokenwire.engine._replies.markers import ANY_TAG, FENCE, TAG, atoms, has_tag, starts_with_tag
from tokenwire.engine._replies.openings import Opening, openings_of
from tokenwire.engine._replies.patterns import choice
from tokenwire.engine._replies.runs import WRAPPER_WORDS, Place, RunReader
from tokenwire.engine._replies.schemas import ToolSchemas
from tokenwire.engine._replies.trimming import Trimmer

Kind = type[Content | Thought]
# Only this follows a reasoning marker that is out of place. Other text shows a mention of it.
_AFTER_STRAY = re.compile(r"[\sA-Za-z0-9]|\Z")


class Section(NamedTuple):
    """Reasoning or content, and all that decides how its next text is read."""

    kind: Kind
    # Whether it holds no bare calls: a marker opened it as content, or it quotes a call's marker.
    is_literal: bool = False
    in_fence: bool = False
    # Whether it mentions the marker that opens reasoning, and so may mention the other one too.
    mentions_reasoning: bool = False


class SectionReader:
    """Reads a whole reply from a cursor, and adds what it finds to a list of events."""

    def __init__(
        self, cursor: Cursor, format: Format, tools: ToolSchemas, events: list[Event]
    ) -> None:
        self._cursor, self._format, self._events = cursor, format, events
        forms = format.calls if tools else ()
        self._openings = openings_of(forms, is_content_closed=bool(format.content_ends))
        self.runs = RunReader(cursor, self._openings, tools, events)
        # Stop strings must see the white space at the end of the content, so that is left on.
        self.trimmers: dict[Kind, Trimmer] = {Content: Trimmer(trims_end=False), Thought: Trimmer()}
        # None between sections, and while anything but plain text is being read.
        self.current: Section | None = None
        # How many characters at the start are the prompt's.
        self.muted = 0

    def read(self) -> Reading[None]:
        """Read the whole reply. Each turn of the loop is at a boundary between sections."""
        cursor, format = self._cursor, self._format
        starts, ends = format.reasoning
        markers = choice(
            *starts, *ends, *format.fillers, *format.content_starts, *format.content_ends
        )
        while (yield from cursor.peek()):
            if found := (yield from cursor.accept(markers)):
                if found.marker in starts:
                    self.trimmers[Thought].add("\n")  # which joins it to any earlier reasoning
                    yield from self._text(Section(Thought))
                elif found.marker in ends:
                    self._claim(Thought)
                elif found.marker in format.content_starts:
                    if self.trimmers[Content].begun and cursor.taken > self.muted:
                        self._events.append(Content("\n"))
                    yield from self._text(Section(Content, is_literal=True))
            elif cursor.ended_in(markers) and TAG.search(cursor.rest):
                return  # cut short between two sections
            elif not (yield from self._calls_at_boundary()):
                yield from self._text(Section(Content))

    def _calls_at_boundary(self) -> Reading[bool]:
        """Read calls if they come next. Here even an opening that has no marker is sure."""
        if not (opening := (yield from self.runs.opening()) or self._openings.unsigned):
            return False
        self._cursor.record = Held()
        return (yield from self._calls(opening, Place(), is_sure=not opening.is_bare))

    def _text(self, section: Section) -> Reading[None]:
        """Read reasoning or content, until a marker or a call ends it."""
        cursor, format, openings = self._cursor, self._format, self._openings
        ends, others = self._ends(section.kind), _tagged(format.fillers + format.content_starts)
        strays = _tagged(format.reasoning.starts + format.reasoning.ends)
        wrappers = [FENCE, ANY_TAG] if openings.by_sign else [FENCE] if strays else []
        calls = *openings.marked_starts, *openings.other_signs
        signs = choice(*ends, *others, *strays, *calls, *wrappers, is_spaced=False)
        say = partial(self._say, section.kind)
        self._claim(section.kind)
        while True:
            self.current = section
            found = yield from cursor.until(signs, say, or_spelt=True)
            self.current = None
            if not found:
                return
            if found.is_spelt:
                section = section._replace(is_literal=section.is_literal or found.marker in calls)
                say(cursor.take(1))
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

    def _ends(self, kind: Kind) -> list[str]:
        ends = self._format.reasoning.ends if kind is Thought else self._format.content_ends
        return [marker.strip() for marker in ends]

    def _stray(self, section: Section, found: Found) -> Reading[Section | None]:
        """Drop a reasoning marker that is out of place, unless the text only mentions it.

        Returns the section to go on in, or None if the marker does open reasoning.
        """
        cursor, trimmer = self._cursor, self.trimmers[section.kind]
        starts, ends = map(_tagged, self._format.reasoning)
        is_start = found.marker in starts
        is_quoted = section.in_fence or section.mentions_reasoning or trimmer.in_sentence
        # Prose has no use for a header such as `<|channel>thought`, as it has for `<think>`.
        if is_start and section.kind is Content and not is_quoted and len(atoms(found.marker)) > 1:
            return None
        with cursor.looking_ahead():
            text = cursor.take(len(found.text))
            # In content, an empty reasoning counts as one marker.
            pair_ends = ends if is_start and section.kind is Content else []
            if end := (yield from cursor.accept(choice(*pair_ends))):
                text, is_start = text + end.text, False
            after = yield from cursor.peek()
        # A start marker with text after it may open an example, except on a line of reasoning.
        may_open_example = is_start and after and not (section.kind is Thought and after == "\n")
        is_stray = not is_quoted and _AFTER_STRAY.match(after) and not may_open_example
        cursor.take(len(text))
        if is_stray or not trimmer.begun:
            self._claim(section.kind)
            return section
        self._say(section.kind, text)
        return section._replace(mentions_reasoning=section.mentions_reasoning or is_start)

    def _wrapper_or_call(self, section: Section, found: Found) -> Reading[Section | None]:
        """Read calls in the middle of text. If there are none, return the section to go on in."""
        cursor, start = self._cursor, self._cursor.taken
        cursor.record = record = Held()
        is_fence, is_tag = found.marker == FENCE, found.marker == ANY_TAG
        cursor.take(len(found.text) if is_fence or is_tag else 0)
        in_sentence = self.trimmers[section.kind].in_sentence and not is_fence
        opening = None
        if is_tag:
            if WRAPPER_WORDS.search(found.text) and not in_sentence:
                opening = (yield from self.runs.opening()) or self._openings.unsigned
        elif not (is_fence and section.in_fence):
            opening = yield from self.runs.opening()
        if opening and (opening.is_sure or not section.is_literal):
            place = Place(section.kind is Thought, in_sentence, is_fence)
            is_sure = opening.is_sure and not place.in_reasoning
            if (yield from self._calls(opening, place, is_sure=is_sure)):
                return None
        else:
            cursor.record = None
            self._say(section.kind, str(record))
        if cursor.taken == start:
            self._say(section.kind, cursor.take(1))
        return section._replace(in_fence=section.in_fence ^ (str(record).count("```") % 2 == 1))

    def _calls(self, opening: Opening, place: Place, *, is_sure: bool) -> Reading[bool]:
        """Read calls, and return whether that worked. If not, their text is passed on as text."""
        cursor = self._cursor
        kind: Kind = Thought if place.in_reasoning else Content
        try:
            if is_sure:
                yield from self.runs.read(opening, place)
            else:
                starts = filter(has_tag, self._openings.marked_starts)
                barrier = choice(*self._ends(kind), *starts, is_spaced=False)
                yield from self.runs.draft(opening, barrier, place)
        except Malformed:
            self._say(kind, str(cursor.record))
            return False
        finally:
            cursor.record = None
        return True

    def _say(self, kind: Kind, text: str) -> bool:
        """Pass on text, which must be what the cursor took last. This is a Sink."""
        trimmer = self.trimmers[kind]
        if (muted := self.muted - (self._cursor.taken - len(text))) > 0:
            trimmer.begun = trimmer.begun or bool(text[:muted].strip())
            text = text[muted:]
        if released := trimmer.add(text):
            self._events.append(kind(released))
        if text:
            self._claim(kind)
        return trimmer.begun

    def _claim(self, kind: Kind) -> None:
        self._events.append(Claim(kind, self._cursor.taken))


def _tagged(markers: Iterable[str]) -> list[str]:
    """Return the markers that start with a tag. Looking for a word would hold back much text."""
    return [marker.strip() for marker in markers if starts_with_tag(marker)]
