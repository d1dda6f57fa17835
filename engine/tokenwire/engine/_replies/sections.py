"""Reading a reply's sections: reasoning, content, and the places where calls interrupt them."""

import re
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from tokenwire.engine._replies.cursor import Cursor, Found, Malformed, Reading
from tokenwire.engine._replies.events import Claim, Content, Event, Thought
from tokenwire.engine._replies.format import Format
from tokenwire.engine._replies.held import Held
from tokenwire.engine._replies.markers import ANY_TAG, FENCE, TAG, has_tag, starts_with_tag
from tokenwire.engine._replies.openings import Opening, openings_of
from tokenwire.engine._replies.patterns import choice
from tokenwire.engine._replies.runs import WRAPPER_WORDS, RunReader
from tokenwire.engine._replies.schemas import ToolSchemas
from tokenwire.engine._replies.trimming import Trimmer

Kind = type[Content | Thought]
# After a reasoning marker, this shows that a sentence only mentions it.
_MENTION = re.compile(r"""[`'",.;:)]| [a-z(]""")


class Section(NamedTuple):
    """Reasoning or content, and all that decides how its next text is read."""

    kind: Kind
    # Whether it holds no bare calls: a marker opened it as content, or it quotes a call's marker.
    is_literal: bool = False
    in_fence: bool = False


class SectionReader:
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
        self.tries = 0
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
        return (yield from self._calls(Section(Content), opening, is_sure=not opening.is_bare))

    def _text(self, section: Section) -> Reading[None]:
        """Read reasoning or content, until a marker or a call ends it."""
        cursor, format, openings = self._cursor, self._format, self._openings
        ends, others = self._ends(section.kind), _tagged(format.fillers + format.content_starts)
        strays = _tagged(format.reasoning.starts + format.reasoning.ends)
        wrappers = [FENCE] * bool(strays or openings.by_sign) + [ANY_TAG] * bool(openings.by_sign)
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
            elif found.marker in strays:
                if (yield from self._stray(section, found)):
                    return
            elif after := (yield from self._wrapper_or_call(section, found)):
                section = after
            else:
                return

    def _ends(self, kind: Kind) -> list[str]:
        ends = self._format.reasoning.ends if kind is Thought else self._format.content_ends
        return [marker.strip() for marker in ends]

    def _stray(self, section: Section, found: Found) -> Reading[bool]:
        """Drop a reasoning marker that is out of place, unless the text only mentions it.

        Returns True, and leaves the marker, if it opens reasoning in the middle of content.
        """
        cursor = self._cursor
        with cursor.looking_ahead():
            cursor.take(len(found.text))
            is_mentioned = _MENTION.match((yield from cursor.peek(2)))
        if section.in_fence or (is_mentioned and self.trimmers[section.kind].begun):
            self._say(section.kind, cursor.take(len(found.text)))
        elif section.kind is Content and found.marker in _tagged(self._format.reasoning.starts):
            return True
        else:
            cursor.take(len(found.text))
            self._claim(section.kind)
        return False

    def _wrapper_or_call(self, section: Section, found: Found) -> Reading[Section | None]:
        """Read calls in the middle of text. If there are none, return the section to go on in."""
        cursor, start = self._cursor, self._cursor.taken
        cursor.record = record = Held()
        is_fence, is_tag = found.marker == FENCE, found.marker == ANY_TAG
        cursor.take(len(found.text) if is_fence or is_tag else 0)
        opening = None
        if not (is_fence and section.in_fence) and (not is_tag or WRAPPER_WORDS.search(found.text)):
            opening = yield from self.runs.opening()
        is_marked = bool(opening and opening.is_marked and not opening.is_bare)
        if opening and (is_marked or not section.is_literal):
            is_sure = is_marked and section.kind is Content
            if (yield from self._calls(section, opening, is_sure=is_sure, is_fenced=is_fence)):
                return None
        else:
            cursor.record = None
            self._say(section.kind, str(record))
        if cursor.taken == start:
            self._say(section.kind, cursor.take(1))
        return section._replace(in_fence=section.in_fence ^ (str(record).count("```") % 2 == 1))

    def _calls(
        self, section: Section, opening: Opening, *, is_sure: bool, is_fenced: bool = False
    ) -> Reading[bool]:
        """Read calls, and return whether that worked. If not, their text is passed on as text."""
        cursor, in_reasoning = self._cursor, section.kind is Thought
        self.tries += 1
        try:
            if is_sure:
                yield from self.runs.read(opening, is_fenced=is_fenced)
            else:
                starts = filter(has_tag, self._openings.marked_starts)
                barrier = choice(*self._ends(section.kind), *starts, is_spaced=False)
                yield from self.runs.draft(
                    opening, barrier, is_fenced=is_fenced, in_reasoning=in_reasoning
                )
        except Malformed:
            self._say(section.kind, str(cursor.record))
            return False
        finally:
            cursor.record = None
        return True

    def _say(self, kind: Kind, text: str) -> None:
        """Pass on text, which must be what the cursor took last."""
        trimmer = self.trimmers[kind]
        if (muted := self.muted - (self._cursor.taken - len(text))) > 0:
            trimmer.begun = trimmer.begun or bool(text[:muted].strip())
            text = text[muted:]
        if released := trimmer.add(text):
            self._events.append(kind(released))
        if text:
            self._claim(kind)

    def _claim(self, kind: Kind) -> None:
        self._events.append(Claim(kind, self._cursor.taken))


def _tagged(markers: Iterable[str]) -> list[str]:
    """Return the markers that start with a tag. Looking for a word would hold back much text."""
    return [marker.strip() for marker in markers if starts_with_tag(marker)]
