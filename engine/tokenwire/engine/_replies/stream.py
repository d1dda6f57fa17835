"""One generated reply: ids in, content, reasoning and calls out. No I/O.

- Ids go to the reader one at a time, so how they were grouped cannot matter.
- In the middle of content or reasoning, all of a stream's state fits in a row of the decoder's
  table. Moves between such rows are remembered there, and cost what a plain stream's do. They pass
  the reader by, so its state is put back from the row before it is next fed.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex

from tokenwire.engine._decoding.ids import one_or_more
from tokenwire.engine._decoding.moves import Place, digest_with
from tokenwire.engine._decoding.stops import Finish, StopRules
from tokenwire.engine._decoding.table import NOWHERE, Table
from tokenwire.engine._replies.deltas import Deltas, join_deltas
from tokenwire.engine._replies.events import Claim, Content, Event, Thought
from tokenwire.engine._replies.parts import Parts, merged
from tokenwire.engine._replies.prompts import PromptEnd
from tokenwire.engine._replies.values import ChatDelta, ChatPart
from tokenwire.engine._replies.watch import Watch

# Every user of the engine imports this file, and only those who read replies need the reader.
if TYPE_CHECKING:
    from tokenwire.engine._replies.format import Format
    from tokenwire.engine._replies.reader import Reader
    from tokenwire.engine._replies.schemas import ToolSchemas
    from tokenwire.engine._replies.sections import Section

# What a stream keeps for itself, in bytes, with the short text that its reader has in hand.
_STREAM_BYTES = 12288
# Many ids are stepped in slices, since a delta for each id would take much memory.
_SLICE = 1024
_new = object.__new__
# As `prompt_ids`, this says that there is a prompt, which the stream will be given in slices.
PROMPT_FOLLOWS: Iterable[int] = range(0)


class Setup(NamedTuple):
    """What replies read alike share."""

    table: Table
    format: "Format"
    # These give no text,
    eos_ids: frozenset[int]
    # and nor do these, except inside a call.
    skipped_ids: frozenset[int]
    # The added tokens that are markers, or parts of markers.
    marker_ids: frozenset[int]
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
        "_is_whole",
        "_parts",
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
        self,
        setup: Setup,
        reader: "Reader",
        tools: "ToolSchemas",
        stops: StopRules,
        *,
        return_parts: bool = False,
    ) -> None:
        self._setup, self._tools, self._stops = setup, tools, stops
        self._reader, self._parts = reader, Parts() if return_parts else None
        self._watch, self._deltas = Watch(stops), Deltas(has_short_ids=setup.has_short_ids)
        self._rules: Hashable = setup.name, bool(tools), stops.digest()
        self._row, self._state = NOWHERE, setup.table.chain.start
        self._section: Section | None = None
        self._count = 0
        # Whether the last id that the reader got was one with which a model ends its reply.
        self._is_whole = False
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
            many = one_or_more(ids)
            slices = (many[at : at + _SLICE] for at in range(0, len(many), _SLICE))
            return join_deltas([join_deltas([*self._steps(each)]) for each in slices])
        if (text := self._move(ids)) is None:
            return self._advance(ids)
        if self._parts:
            return known_delta([text], with_parts=True)
        # A call of __init__ would cost as much as all the rest.
        delta = _new(ChatDelta)
        delta.tool_calls, delta.parts = [], ()
        if type(text) is str:
            delta.content, delta.reasoning = text, ""
        else:
            delta.content, delta.reasoning = "", text[0]
        return delta

    def close(self) -> ChatDelta:
        """End the reply, and return all that was held back."""
        self._wake()
        return self._delta([] if self._finish else self._end([], Finish("closed", self._count)))

    @property
    def _size(self) -> int:
        """Roughly the bytes that it keeps. Only a move that is not in the table adds to them."""
        held = self._reader.size + self._watch.size + (self._parts.size if self._parts else 0)
        return _STREAM_BYTES + self._tools.size + held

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
            yield

    def _steps(self, ids: list[int]) -> Iterator[ChatDelta]:
        """Yield a delta for each run of known moves, and for each other move."""
        known: list[str | Thought] = []
        for token_id in ids:
            if (text := self._move(token_id)) is not None:
                known.append(text)
            elif not self._finish:
                if known:
                    yield known_delta(known, with_parts=bool(self._parts))
                    known = []
                yield self._advance(token_id)
        yield known_delta(known, with_parts=bool(self._parts))

    def _advance(self, token_id: int) -> ChatDelta:
        """Make a move that is not in the table."""
        return self._delta([] if self._finish else self._work_out(token_id))

    def _delta(self, events: list[Event]) -> ChatDelta:
        delta = self._deltas.of(events, self._digest)
        if self._parts:
            # Known moves count one id each, so none may be left waiting when they can come next.
            if self._section:
                events.append(self._parts.claim_rest(self._section.kind))
            elif self._finish:
                events.append(self._parts.claim_rest(self._parts.last_kind(events)))
            delta.parts = merged(self._parts.of(events)) or ()
        return delta

    def _work_out(self, token_id: int) -> list[Event]:
        setup, stops, reader = self._setup, self._stops, self._reader
        row, section, tries = self._row, self._wake(), reader.tries
        self._count += 1
        self._digest = digest_with(self._digest, token_id)
        if self._parts:
            self._parts.add_id(reader.offset)
        is_stop_id = token_id in stops.ids
        self._is_whole = is_stop_id or token_id in setup.eos_ids
        if is_stop_id and stops.apply(self._count):
            last = self._read(token_id) if stops.include else []
            return self._end(last, stops.finish_at(token_id, self._count))

        events, has_match = self._watched(self._read(token_id))
        if not self._finish:
            self._rest()
        # Whether a stop counts depends on the count, and a call on the tools. No row has either.
        is_general = not (has_match or is_stop_id) and tries == reader.tries
        if is_general and section and section == self._section:
            kind = section.kind
            if all((each.kind if type(each) is Claim else type(each)) is kind for each in events):
                text = "".join(event.text for event in events if isinstance(event, kind))
                release = text if kind is Content else Thought(text)
                setup.table.remember(row, token_id, release, self._row)
        return events

    def _read(self, token_id: int) -> list[Event]:
        setup, text = self._setup, ""
        is_skipped = token_id in setup.skipped_ids and not self._reader.in_call
        if not is_skipped and token_id not in setup.eos_ids:
            self._state, text = setup.table.walk(False, self._state, (token_id,))
        return self._reader.feed(text, is_token=token_id in setup.marker_ids)

    def _rest(self) -> None:
        """Move the state into a row, if it fits in one."""
        if section := self._reader.resting_in:
            trimmed, watched = self._reader.trimmers[section.kind].save(), self._watch.save()
            if trimmed is not None and watched is not None:
                rules = self._rules, section.kind is Content, section[1:]
                saved = f"{trimmed}|{watched}"
                self._row, self._section = self._setup.table.row(rules, self._state, saved), section

    def _wake(self) -> "Section | None":
        """Take the state back from the row. Returns the section in which it was resting."""
        row, section = self._row, self._section
        if section:
            trimmed, _, watched = row.tail.partition("|")
            self._reader.trimmers[section.kind].restore(trimmed)
            self._watch.restore(watched)
            self._state, self._row, self._section = row.state, NOWHERE, None
        return section

    def _end(self, events: list[Event], finish: Finish) -> list[Event]:
        """End with `finish`, unless the last text completes a stop string."""
        events += self._reader.feed(self._setup.table.chain.close(self._state, []))
        events, _ = self._watched(events + self._reader.close(is_whole=self._is_whole))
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
                    # The claim makes content the last part, which gets the ids that are left.
                    return [*events[: at + 1], Claim(Content, 0)], True
        return events, has_match


def known_delta(releases: list[str | Thought], *, with_parts: bool) -> ChatDelta:
    """Return the delta for known moves in a row, which all stay in one section."""
    is_reasoning = bool(releases) and isinstance(releases[0], Thought)
    text = "".join(each[0] for each in releases) if is_reasoning else "".join(map(str, releases))
    delta = ChatDelta("", text, []) if is_reasoning else ChatDelta(text, "", [])
    if with_parts and releases:
        delta.parts = [ChatPart("reasoning" if is_reasoning else "content", text, len(releases))]
    return delta
