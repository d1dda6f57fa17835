"""Finds the range of characters that each message has in a traced prompt.

The tracing shows which characters came from each message's own strings:

    <|user|>Hi<|end|><|assistant|><call>{"name": "now"}</call><|end|><|tool|>Noon<|end|>
            ^^                                    ^^^                        ^^^^

For the user and the tool, those characters are the span. An assistant's span is what the model
would have generated, so it extends back to the generation prompt, and forward through the token
that ends the turn:

            ^^                    ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^        ^^^^
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from tokenwire.engine._conversation.values import Message
from tokenwire.engine._errors import InputError
from tokenwire.engine._template.dialect import slot_of
from tokenwire.engine._template.jinja.shadows import (
    MOST_MESSAGES,
    MarkedRun,
    StringKind,
    marked_runs,
)
from tokenwire.engine._template.turns import TurnFormat

Span = tuple[int, int]
_START = attrgetter("start")


def find_spans(
    traced: str, messages: Sequence[Message], turns: TurnFormat, generated: Sequence[Span] | None
) -> list[Span]:
    """Return a range of characters for each message.

    `generated` has the ranges of the template's `{% generation %}` blocks, or is None if the
    template has no such tags.
    """
    if len(messages) > MOST_MESSAGES:
        raise InputError(f"return_spans takes at most {MOST_MESSAGES:,} messages")
    locator, blocks = _MessageLocator(traced, messages, turns), [*reversed(generated or ())]
    spans: list[Span] = []
    at = 0
    for index, message in enumerate(messages):
        if message.role != "assistant":
            spans.append(locator.extents.get(index, (at, at)))
        elif generated is None:
            spans.append(locator.generated(index, at))
        else:
            spans.append(locator.tagged(index, at, blocks))
        at = spans[-1][1]
    return spans


class _MessageLocator:
    """Locates the messages in one traced prompt.

    An *anchor* is a marked run that shows where its message is: a text, or the first mention of a
    call's name. Ids are not anchors, because a template may repeat them in other turns.
    """

    def __init__(self, traced: str, messages: Sequence[Message], turns: TurnFormat) -> None:
        self._text, self._messages, self._turns = str.__str__(traced), messages, turns
        self._runs = list(marked_runs(traced))
        self._anchors = self._first_mentions()
        # For each message that is shown, the range from its first anchor to its last.
        self.extents: dict[int, Span] = {}
        previous = None
        for start, end, index, _ in self._anchors:
            # If a message appears again after another has begun, the template is only quoting it.
            if index not in self.extents or index == previous:
                self.extents[index] = self.extents.get(index, (start,))[0], end
                previous = index
            else:
                previous = None

    def generated(self, index: int, at: int) -> Span:
        """Return the range that the model would have written for an assistant's message.

        `at` is where the previous message ends.
        """
        first, last = self.extents.get(index, (self._next_anchor(at), None))
        start = (
            at if self._messages[index].joins_previous else self._opening(index, at, first, last)
        )
        if start is None and last is None:
            return at, at
        start = first if start is None else start
        after = start if last is None else last
        if index + 1 < len(self._messages) and self._messages[index + 1].joins_previous:
            return start, after
        gap = self._text[after : self._next_anchor(after)]
        final_tail = self._turns.final_tails[slot_of(self._messages[index])]
        return start, after + self._turns.closing(gap, final_tail).end

    def tagged(self, index: int, at: int, blocks: list[Span]) -> Span:
        """Return the range of an assistant's message by its `{% generation %}` blocks.

        `blocks` is in reverse order, and the blocks that have been passed are removed from it.
        """
        first, last = self.extents.get(index, (None, at))
        limit = self._next_anchor(last)
        while blocks and blocks[-1][1] <= (at if first is None else first):
            blocks.pop()
        if not blocks or blocks[-1][0] >= (limit if first is None else last):
            return at, at
        start, end = blocks[-1]
        # One message may have several blocks, with the template's own text between them.
        while len(blocks) > 1 and blocks[-2][0] < last:
            blocks.pop()
            end = blocks[-1][1]
        # One block may hold several messages, and this one then ends where the next begins.
        if first is None and end > limit:
            return at, at
        return max(start, min(at, first or at)), min(end, limit)

    def _opening(self, index: int, at: int, first: int, last: int | None) -> int | None:
        """Return the end of the generation prompt before the message's first character."""
        n = bisect_left(self._runs, first, key=_START)
        while n and self._runs[n - 1].message == index:  # Its id may come before its text.
            n -= 1
        base = self._runs[n - 1].end if n else 0
        follows_no_text = index - 1 not in self.extents
        if last is None or follows_no_text:
            base = max(base, at)
        before = slot_of(self._messages[index - 1]) if index else "system"
        latest = last is not None and follows_no_text
        opening = self._turns.opening(self._text[base:first], before, latest=latest)
        return None if opening is None else max(base + opening, min(at, first))

    def _next_anchor(self, position: int) -> int:
        """Return the start of the first anchor from `position` on, or the end of the text."""
        n = bisect_left(self._anchors, position, key=_START)
        return self._anchors[n].start if n < len(self._anchors) else len(self._text)

    def _first_mentions(self) -> list[MarkedRun]:
        """Return the anchors. A call's name counts once, even if its result repeats the name."""
        names: Counter[int] = Counter()
        anchors = []
        texts = {s.message: s.start for s in reversed(self._runs) if s.kind == StringKind.TEXT}
        for each in self._runs:
            if each.message >= len(self._messages) or each.kind == StringKind.LABEL:
                continue
            # If two calls share an id, the later call's name may be written above the earlier
            # result.
            if each.kind == StringKind.NAME and each.start < texts.get(each.message - 1, 0):
                continue
            names[each.message] += each.kind == StringKind.NAME
            calls = self._messages[each.message].calls
            if each.kind == StringKind.TEXT or names[each.message] <= len(calls):
                anchors.append(each)
        return anchors
