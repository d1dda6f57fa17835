"""Putting a reply's events in order as parts, and sharing its ids out among them.

An id belongs to the part in which its text starts. It is counted as soon as that part is known,
which is a later step if the reader holds its text back.
"""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby

from tokenwire.engine._replies.events import (
    Arguments,
    CallStart,
    Claim,
    Claimant,
    Content,
    Event,
    Thought,
)
from tokenwire.engine._replies.values import ChatPart, PartKind

_KINDS: dict[type, PartKind] = {Thought: "reasoning", Content: "content", Arguments: "tool_call"}


class Parts:
    """Turns one reply's events into parts."""

    __slots__ = ("_index", "_last_kind", "_offsets")

    def __init__(self) -> None:
        # Where the text of each id that is not yet counted starts.
        self._offsets = array("q")
        self._index = -1
        self._last_kind: Claimant = Content

    @property
    def size(self) -> int:
        return self._offsets.itemsize * len(self._offsets)

    def add_id(self, offset: int) -> None:
        self._offsets.append(offset)

    def claim_rest(self, kind: Claimant) -> Claim:
        """Return a claim of all the ids that are not yet counted."""
        return Claim(kind, self._offsets[-1] + 1 if self._offsets else 0)

    def last_kind(self, events: list[Event]) -> Claimant:
        """Return the kind of the last part, which these new events may have begun."""
        claims = (event.kind for event in reversed(events) if isinstance(event, Claim))
        return next(claims, self._last_kind)

    def of_passage(
        self, kind: Claimant | None, text: str, offset: int, taken: int, added: int
    ) -> Sequence[ChatPart]:
        """Add an id that the kernel took, and return what `of` would for it.

        The numbers count characters: before the id, read so far, and given so far.
        """
        offsets, is_resting = self._offsets, taken == added and kind is not Arguments
        if kind and is_resting and not offsets:  # as for nearly every id
            return [ChatPart(_KINDS[kind], text, 1, 0)]
        offsets.append(offset)
        if not kind:
            return ()
        count = len(offsets) if is_resting else bisect_left(offsets, taken)
        del offsets[:count]
        index = self._index if kind is Arguments else 0
        return [ChatPart(_KINDS[kind], text, count, index)] if text or count else ()

    def of(self, events: list[Event]) -> list[ChatPart]:
        """Return the parts of one id's events. Those that follow each other are not joined."""
        parts = []
        for event in events:
            kind: Claimant = Arguments
            text, count = "", 0
            match event:
                case Claim():
                    # The reply may start with the closing tags of a call that its prompt holds.
                    has_no_call = event.kind is Arguments and self._index < 0
                    kind = self._last_kind = Content if has_no_call else event.kind
                    count = bisect_left(self._offsets, event.end)
                    del self._offsets[:count]
                case CallStart():
                    self._index += 1
                case Content() | Thought() | Arguments():
                    kind, text = type(event), event.text
            if text or count or not isinstance(event, Claim | Content | Thought):
                index = self._index if kind is Arguments else 0
                parts.append(ChatPart(_KINDS[kind], text, count, index))
        return parts


def merged(parts: list[ChatPart]) -> list[ChatPart]:
    """Join the neighbours that are of one kind and, for calls, of one call."""
    runs = (list(run) for _, run in groupby(parts, lambda part: (part.kind, part.index)))
    return [
        ChatPart(
            run[0].kind,
            "".join(part.text for part in run),
            sum(part.token_count for part in run),
            run[0].index,
        )
        for run in runs
    ]
