"""The chat stream, which turns a reply's ids into content, reasoning and calls. It does no I/O.

The ids of `<think>Hm</think>Hi` give deltas whose `reasoning` joins to `Hm`, and whose `content`
joins to `Hi`.

- The reader gets one id at a time, so the result cannot depend on how the ids were grouped.
- The kernel reads most of a reply: the passages in which the reader would only pass text on. For
  each id it releases what the reader would, and the reader catches up before it is next fed.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex

from tokenwire.engine._decoding.detokenizer import Detokenizer
from tokenwire.engine._decoding.fast_path import FastPath, attach, digest_with
from tokenwire.engine._decoding.ids import one_or_more
from tokenwire.engine._decoding.stops import Finish, StopRules
from tokenwire.engine._replies.deltas import DeltaBuilder, join_deltas
from tokenwire.engine._replies.events import (
    Arguments,
    Claim,
    Content,
    Event,
    Reasoning,
    SectionKind,
)
from tokenwire.engine._replies.parts import PartBuilder, merged
from tokenwire.engine._replies.prompts import PromptEnd
from tokenwire.engine._replies.stop_matcher import StopMatcher
from tokenwire.engine._replies.values import ChatDelta, ToolCallDelta

# Every user of the engine imports this file, but only those who read replies should pay for
# importing the reader.
if TYPE_CHECKING:
    from tokenwire.engine._replies.format import ReplyFormat
    from tokenwire.engine._replies.reader import ReplyReader
    from tokenwire.engine._replies.schemas import ToolSchemas

# The fixed memory of a stream, including the short texts that its reader and the kernel hold.
_STREAM_BYTES = 15360
# Many ids are stepped in slices, since a delta for each id would take much memory.
_SLICE = 1024
_new = object.__new__
# Passing this as `prompt_ids` says that there is a prompt, which `_prime` will be given in slices.
PROMPT_FOLLOWS: Iterable[int] = range(0)
# The label of reasoning in the results of a `Lockstep`. Arguments are labelled with their call's
# index.
REASONING = -1


class ChatStreamSetup(NamedTuple):
    """The settings that all chat streams for one template share."""

    detokenizer: Detokenizer
    format: "ReplyFormat"
    # The end-of-sequence ids, which give no text.
    eos_ids: frozenset[int]
    # The special tokens that give no text, except inside a call.
    skipped_ids: frozenset[int]
    # The added tokens that are markers, or parts of markers.
    marker_ids: frozenset[int]
    # Whether the template requires short call ids, as Mistral's do.
    has_short_ids: bool


class ChatStream(FastPath):
    """Reads one reply as its ids come. Made by `Tokenizer.decode_chat_stream`.

    Streams may run in different threads, each in one thread at a time.
    """

    __slots__ = (
        "_deltas",
        "_finish",
        "_is_whole",
        "_kind",
        "_label",
        "_parts",
        "_reader",
        "_setup",
        "_state",
        "_stop_matcher",
        "_stops",
        "_tools",
    )

    def __init__(
        self,
        setup: ChatStreamSetup,
        reader: "ReplyReader",
        tools: "ToolSchemas",
        stops: StopRules,
        *,
        return_parts: bool = False,
    ) -> None:
        self._setup, self._tools, self._stops = setup, tools, stops
        self._reader, self._parts = reader, PartBuilder() if return_parts else None
        self._stop_matcher, self._deltas = (
            StopMatcher(stops),
            DeltaBuilder(has_short_ids=setup.has_short_ids),
        )
        # The decoder's state, which is out of date while the kernel has the stream.
        self._state = setup.detokenizer.start
        # The kind of text that the kernel's current passage releases, and its label. The kind is
        # None inside a draft, which releases nothing.
        self._kind: SectionKind | None = None
        self._label = 0
        # Whether the last id was an end-of-sequence id or a stop id.
        self._is_whole = False
        self._finish: Finish | None = None
        attach(
            self,
            setup.detokenizer,
            stops,
            declines_special=True,
            declined_ids=setup.eos_ids | setup.marker_ids,
            is_batched=not return_parts,
        )

    @property
    def finish(self) -> Finish | None:
        """Why the reply ended, or None while it is open."""
        return self._finish

    def step(self, ids: SupportsIndex | Iterable[SupportsIndex]) -> ChatDelta:
        """Consume one id or several, and return what they release.

        Ids that come after the finish are ignored.
        """
        offset = self._added
        if (text := self._take(ids)) is None:
            return self._step(ids)
        delta = self._passage_delta(text)
        if parts := self._parts:
            delta.parts = parts.of_passage(self._kind, text, offset, self._taken, self._added)
        return delta

    def close(self) -> ChatDelta:
        """End the reply, and return all that was held back."""
        self._leave_kernel()
        return self._delta([] if self._finish else self._end([], Finish("closed", self._count)))

    @property
    def _size(self) -> int:
        """Roughly the bytes that the stream keeps. Only ids that the kernel declines add any."""
        held = (
            self._reader.size + self._stop_matcher.size + (self._parts.size if self._parts else 0)
        )
        return _STREAM_BYTES + self._tools.size + held

    def _prime(self, slices: Iterable[list[int]]) -> Iterator[None]:
        """Read the prompt, and yield after each slice's worth of work so that a server can pause.

        Call this at most once, before any step.
        """
        detokenizer, end = self._setup.detokenizer, PromptEnd(self._setup.format)
        for ids in slices:
            self._deltas.prime(ids)
            self._state, text = detokenizer.feed(self._state, ids, False)
            end.add(text)
            yield
        self._state = detokenizer.mute(self._state)
        for text in end.pieces:
            self._reader.prime(text)
            yield

    def _step(self, ids: SupportsIndex | Iterable[SupportsIndex]) -> ChatDelta:
        """Consume several ids, or one that the kernel has declined."""
        if type(ids) is int:
            return self._delta([] if self._finish else self._consume(ids))
        many = one_or_more(ids)
        slices = (many[at : at + _SLICE] for at in range(0, len(many), _SLICE))
        return join_deltas([join_deltas([*self._steps(each)]) for each in slices])

    def _steps(self, ids: list[int]) -> Iterator[ChatDelta]:
        """Yield a delta for each run of ids that the kernel takes, and for each other id."""
        if self._parts:
            yield from map(self.step, ids)
            return
        texts: list[str] = []
        for token_id in ids:
            if (text := self._take(token_id)) is not None:
                texts.append(text)
            elif not self._finish:
                yield self._passage_delta("".join(texts))
                texts.clear()
                yield self._step(token_id)
        yield self._passage_delta("".join(texts))

    def _passage_delta(self, text: str) -> ChatDelta:
        """Return the delta for text that the kernel has released."""
        # Calling __init__ would cost as much as the rest of the step.
        delta, kind = _new(ChatDelta), self._kind
        delta.content = text if kind is Content else ""
        delta.reasoning = text if kind is Reasoning else ""
        delta.tool_calls, delta.parts = [], ()
        if kind is Arguments and text:
            delta.tool_calls.append(ToolCallDelta(self._label, None, None, text))
        return delta

    def _delta(self, events: list[Event]) -> ChatDelta:
        """Return the delta for the reader's events, and hand over to the kernel if possible."""
        delta = self._deltas.of(events, self._digest)
        if self._parts:
            if self._finish:
                events.append(self._parts.claim_rest(self._parts.last_kind(events)))
            elif kind := self._reader.idle_in:
                events.append(self._parts.claim_rest(kind))
            delta.parts = merged(self._parts.of(events)) or ()
        if not self._finish:
            self._go_to_kernel()
        return delta

    def _consume(self, token_id: int) -> list[Event]:
        """Process one id in Python, stop rules included, and return its events."""
        setup, stops = self._setup, self._stops
        self._leave_kernel()
        self._count += 1
        self._digest = digest_with(self._digest, token_id)
        if self._parts:
            self._parts.add_id(self._reader.offset)
        is_stop_id = token_id in stops.ids
        self._is_whole = is_stop_id or token_id in setup.eos_ids
        if is_stop_id and stops.apply(self._count):
            last = self._read(token_id) if stops.include else []
            return self._end(last, stops.finish_at(token_id, self._count))
        return self._apply_stop_strings(self._read(token_id))

    def _read(self, token_id: int) -> list[Event]:
        """Decode one id, and return the reader's events for its text."""
        setup, text = self._setup, ""
        is_skipped = token_id in setup.skipped_ids and not self._reader.in_call
        if not is_skipped and token_id not in setup.eos_ids:
            self._state, text = setup.detokenizer.feed(self._state, [token_id], False)
        return self._reader.feed(text, is_token=token_id in setup.marker_ids)

    def _go_to_kernel(self) -> None:
        """Hand the stream to the kernel, if the reader is in a passage and no text is held."""
        passage = self._reader.passage if self._setup.detokenizer.table else None
        if (
            not passage
            or self._is_whole
            or (passage.kind is Content and not self._stop_matcher.is_empty)
        ):
            return
        self._kind = None if passage.is_draft else passage.kind
        self._label = self._deltas.last_index if passage.kind is Arguments else REASONING
        label = None if passage.kind is Content else self._label
        self._hand_over(self._state, *passage.for_kernel(), label, self._reader.offset)

    def _leave_kernel(self) -> None:
        """Take the stream back from the kernel."""
        if taken := self._take_back():
            self._state, passed, held = taken
            self._reader.catch_up(passed, held)
            if self._kind is Content:
                self._stop_matcher.catch_up(passed)

    def _end(self, events: list[Event], finish: Finish) -> list[Event]:
        """End with `finish`, unless the last text completes a stop string."""
        events += self._reader.feed(self._setup.detokenizer.close(self._state))
        events = self._apply_stop_strings(events + self._reader.close(is_whole=self._is_whole))
        if not self._finish:
            self._finish = finish
            events.append(Content(self._stop_matcher.close()))
        return events

    def _apply_stop_strings(self, events: list[Event]) -> list[Event]:
        """Filter the content through the stop matcher, and drop the events after a stop string."""
        for at, event in enumerate(events):
            if isinstance(event, Content):
                text, stop = self._stop_matcher.add(event.text, self._count)
                events[at] = Content(text)
                if stop:
                    self._finish = Finish("stop_string", self._count, stop_string=stop)
                    # The claim makes content the last part, so the content gets the remaining ids.
                    return [*events[: at + 1], Claim(Content, 0)]
        return events
