"""Turns a reply's events into ordered parts, and counts the ids that belong to each part.

With the ids `<think>`, `Hm`, `</think>` and `Hi`, the reasoning `Hm` has three ids and the content
`Hi` has one. An id belongs to the part in which its text starts. It is counted as soon as that part
is known, which is in a later step if the reader holds its text back.
"""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby

from tokenwire.engine._replies.events import (
    Arguments,
    CallStart,
    Claim,
    Content,
    Event,
    Reasoning,
    SectionKind,
)
from tokenwire.engine._replies.values import ChatPart, PartKind

_KINDS: dict[type, PartKind] = {Reasoning: "reasoning", Content: "content", Arguments: "tool_call"}


class PartBuilder:
    """Turns one reply's events into parts."""

    __slots__ = ("_index", "_last_kind", "_offsets")

    def __init__(self) -> None:
        # Where the text of each id that is not yet counted starts.
        self._offsets = array("q")
        self._index = -1
        self._last_kind: SectionKind = Content

    @property
    def size(self) -> int:
        """The bytes that are kept for the ids that are not yet counted."""
        return self._offsets.itemsize * len(self._offsets)

    def add_id(self, offset: int) -> None:
        """Note a new id, whose text starts at this offset in the reader's text."""
        self._offsets.append(offset)

    def claim_rest(self, kind: SectionKind) -> Claim:
        """Return a claim of all the ids that are not yet counted."""
        return Claim(kind, self._offsets[-1] + 1 if self._offsets else 0)

    def last_kind(self, events: list[Event]) -> SectionKind:
        """Return the kind of the last part, which these new events may have begun."""
        claims = (event.kind for event in reversed(events) if isinstance(event, Claim))
        return next(claims, self._last_kind)

    def of_passage(
        self, kind: SectionKind | None, text: str, offset: int, taken: int, added: int
    ) -> Sequence[ChatPart]:
        """Note an id that the kernel took, and return the parts that `of` would return for it.

        `offset` is the number of characters before the id, `taken` the number that have been read,
        and `added` the number that have arrived. `kind` is None inside a draft.
        """
        offsets, is_idle = self._offsets, taken == added and kind is not Arguments
        # Nearly every id takes this path.
        if kind and is_idle and not offsets:
            return [ChatPart(_KINDS[kind], text, 1, 0)]
        offsets.append(offset)
        if not kind:
            return ()
        count = len(offsets) if is_idle else bisect_left(offsets, taken)
        del offsets[:count]
        index = self._index if kind is Arguments else 0
        return [ChatPart(_KINDS[kind], text, count, index)] if text or count else ()

    def of(self, events: list[Event]) -> list[ChatPart]:
        """Return the parts for one id's events, without merging adjacent parts of one kind."""
        parts = []
        for event in events:
            kind: SectionKind = Arguments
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
                case Content() | Reasoning() | Arguments():
                    kind, text = type(event), event.text
            if text or count or not isinstance(event, Claim | Content | Reasoning):
                index = self._index if kind is Arguments else 0
                parts.append(ChatPart(_KINDS[kind], text, count, index))
        return parts


def merged(parts: list[ChatPart]) -> list[ChatPart]:
    """Join adjacent parts that are of the same kind and, for calls, of the same call."""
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
