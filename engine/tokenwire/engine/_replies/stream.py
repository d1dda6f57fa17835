"""One generated reply: ids in, content, reasoning and calls out. No I/O.

- Ids go to the reader one at a time, so how they were grouped cannot matter.
- In the middle of content or reasoning, all of a stream's state fits in a row of the decoder's
  table. Moves between such rows are remembered there, and cost what a plain stream's do. They pass
  the reader by, so its state is put back from the row before it is next fed.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple, SupportsIndex

from tokenwire.engine._decoding.ids import one_or_more
from tokenwire.engine._decoding.moves import Place
from tokenwire.engine._decoding.stops import Finish, StopRules
from tokenwire.engine._decoding.table import NOWHERE, Table
from tokenwire.engine._replies.deltas import Deltas
from tokenwire.engine._replies.events import Content, Event, Thought
from tokenwire.engine._replies.format import Format
from tokenwire.engine._replies.prompts import PromptEnd
from tokenwire.engine._replies.reader import Reader, Section
from tokenwire.engine._replies.tools import ToolSchemas
from tokenwire.engine._replies.values import ChatDelta
from tokenwire.engine._replies.watch import Watch

# What a stream keeps, in bytes: for itself, and for each id and character that it holds back.
_STREAM_BYTES, _ID_BYTES, _CHAR_BYTES = 6144, 256, 8
_PRIMED_CHAR_BYTES = 48
_new = object.__new__
# As `prompt_ids`, this says that there is a prompt, which the stream will be given in slices.
PROMPT_FOLLOWS: Iterable[int] = range(0)


class Setup(NamedTuple):
    """What replies read alike share."""

    table: Table
    format: Format
    # These give no text,
    eos_ids: frozenset[int]
    # and nor do these, except inside a call.
    skipped_ids: frozenset[int]
    has_short_ids: bool
    # Tells its rows from those of the table's other setups.
    name: Hashable


class ChatStream(Place):
    """Reads one reply as its ids come. Made by `Tokenizer.decode_chat_stream`.

    Streams may run in different threads, each in one thread at a time.
    """

    __slots__ = (
        "_deltas",
        "_finish",
        "_held",
        "_reader",
        "_rules",
        "_section",
        "_setup",
        "_state",
        "_stops",
        "_tools",
        "_watch",
    )

    def __init__(
        self, setup: Setup, tools: ToolSchemas, stops: StopRules, *, keeps_invalid: bool = False
    ) -> None:
        self._setup, self._tools, self._stops = setup, tools, stops
        self._reader = Reader(setup.format, tools, keeps_invalid=keeps_invalid)
        self._watch, self._deltas = Watch(stops), Deltas(has_short_ids=setup.has_short_ids)
        self._rules = setup.name, bool(tools), stops.digest()
        self._row, self._state = NOWHERE, setup.table.chain.start
        self._section: Section | None = None
        self._count = self._held = 0
        self._finish: Finish | None = None

    @property
    def finish(self) -> Finish | None:
        """Why the reply ended, or None while it is open."""
        return self._finish

    def step(self, ids: SupportsIndex | Iterable[SupportsIndex]) -> ChatDelta:
        """Consume one id or several, and return what they release.

        Ids that come after the finish are ignored.
        """
        if type(ids) is not int:
            return self._deltas.of(self._events(one_or_more(ids)))
        if (text := self._move(ids)) is not None:
            # A call of __init__ would cost as much as all the rest.
            delta = _new(ChatDelta)
            delta.tool_calls = []
            if type(text) is str:
                delta.content, delta.reasoning = text, ""
            else:
                delta.content, delta.reasoning = "", text[0]
            return delta
        return self._advance(ids)

    def close(self) -> ChatDelta:
        """End the reply, and return all that was held back."""
        return self._deltas.of(self._closing())

    @property
    def _size(self) -> int:
        """Roughly the bytes that it keeps. Only a move that is not in the table adds to them."""
        return _STREAM_BYTES + self._tools.size + self._held

    def _prime(self, slices: Iterable[list[int]]) -> Iterator[None]:
        """Take the prompt, with a pause after each slice's worth of work. Once, before any step."""
        table, end = self._setup.table, PromptEnd(self._setup.format)
        for ids in slices:
            self._deltas.prime(ids)
            self._state, text = table.walk(False, self._state, ids)
            end.add(text)
            yield
        self._state = table.chain.mute(self._state)
        for text in end.pieces:
            self._reader.prime(text)
            self._held += _PRIMED_CHAR_BYTES * len(text)
            if self._reader.resting_in:
                self._held = 0
            yield

    def _message(self, ids: list[int]) -> dict[str, Any]:
        return self._deltas.message(self._events(ids) + self._closing())

    def _events(self, ids: list[int]) -> list[Event]:
        events: list[Event] = []
        for token_id in ids:
            if (text := self._move(token_id)) is not None:
                events.append(Content(text) if type(text) is str else text)
            elif not self._finish:
                events += self._work_out(token_id)
        return events

    def _advance(self, token_id: int) -> ChatDelta:
        """Make a move that is not in the table."""
        return self._deltas.of([] if self._finish else self._work_out(token_id))

    def _work_out(self, token_id: int) -> list[Event]:
        table, stops = self._setup.table, self._stops
        row, section = self._row, self._wake()
        self._count += 1
        is_stop_id = token_id in stops.ids
        if is_stop_id and stops.apply(self._count):
            text = self._text_of(token_id) if stops.include else ""
            return self._end(text, stops.finish_at(token_id, self._count))

        text = self._text_of(token_id)
        events, has_match = self._watched(self._reader.feed(text))
        self._held += _ID_BYTES + _CHAR_BYTES * len(text)
        if not self._finish:
            self._rest(has_released=bool(events))
        # Whether a stop counts depends on the count, which no row has.
        if section and section is self._section and not has_match and not is_stop_id:
            texts = [event.text for event in events if isinstance(event, section)]
            if len(texts) == len(events):
                text = "".join(texts)
                table.remember(
                    row, token_id, text if section is Content else Thought(text), self._row
                )
        return events

    def _text_of(self, token_id: int) -> str:
        setup = self._setup
        if token_id in setup.eos_ids or (
            token_id in setup.skipped_ids and not self._reader.in_call
        ):
            return ""
        self._state, text = setup.table.walk(False, self._state, (token_id,))
        return text

    def _rest(self, *, has_released: bool) -> None:
        """Move the state into a row, if it fits in one."""
        states = {kind: each.save() for kind, each in self._reader.trimmers.items()}
        watched, section = self._watch.save(), self._reader.resting_in
        if watched is None or None in states.values():
            return
        if section or has_released:
            self._held = 0
        if section:
            rules, saved = (self._rules, section is Content), f"{states[section]}|{watched}"
            self._row, self._section = self._setup.table.row(rules, self._state, saved), section

    def _wake(self) -> Section | None:
        """Take the state back from the row. Returns the section in which it was resting."""
        row, section = self._row, self._section
        if section:
            trimmed, _, watched = row.tail.partition("|")
            self._reader.trimmers[section].restore(trimmed)
            self._watch.restore(watched)
            self._state, self._row, self._section = row.state, NOWHERE, None
        return section

    def _closing(self) -> list[Event]:
        self._wake()
        return [] if self._finish else self._end("", Finish("closed", self._count))

    def _end(self, text: str, finish: Finish) -> list[Event]:
        """End with `finish`, unless the last text completes a stop string."""
        text += self._setup.table.chain.close(self._state, [])
        events, _ = self._watched(self._reader.close(text))
        if not self._finish:
            self._finish = finish
            events.append(Content(self._watch.close()))
        return events

    def _watched(self, events: list[Event]) -> tuple[list[Event], bool]:
        """The events up to a stop string that counts, and whether any matched."""
        has_match = False
        for at, event in enumerate(events):
            if isinstance(event, Content):
                text, stop = self._watch.add(event.text, self._count)
                events[at], has_match = Content(text), has_match or bool(stop)
                if stop and self._stops.apply(self._count):
                    self._finish = Finish("stop_string", self._count, stop_string=stop)
                    return events[: at + 1], True
        return events, has_match
