"""Where each message is in a traced prompt, in characters."""

from bisect import bisect_left
from collections import Counter
from operator import attrgetter

from tokenwire.engine._chat.dialect import slot_of
from tokenwire.engine._chat.jinja.shadows import MOST_MESSAGES, Kind, Stretch, stretches
from tokenwire.engine._chat.messages import Message
from tokenwire.engine._chat.turns import Closing, Turns
from tokenwire.engine._errors import InputError

Span = tuple[int, int]
_START = attrgetter("start")


class Places:
    def __init__(self, text: str, messages: list[Message], turns: Turns) -> None:
        if len(messages) > MOST_MESSAGES:
            raise InputError(f"spans and after_ids take at most {MOST_MESSAGES:,} messages")
        self.text, self._messages, self._turns = str.__str__(text), messages, turns
        self.stretches = list(stretches(text))
        self._anchors = self._first_mentions()
        # For each message that is shown, from its first character to its last.
        self.extents: dict[int, Span] = {}
        previous = None
        for start, end, index, _ in self._anchors:
            # What comes back to a message after another has begun is a reference to it.
            if index not in self.extents or index == previous:
                self.extents[index] = self.extents.get(index, (start,))[0], end
                previous = index
            else:
                previous = None

    def spans(self, generated: tuple[Span, ...] | None) -> list[Span]:
        """`generated` is None if the template has no generation tags."""
        spans: list[Span] = []
        blocks = list(reversed(generated or ()))
        at = 0
        for index, message in enumerate(self._messages):
            if message.get("role") != "assistant":
                spans.append(self.extents.get(index, (at, at)))
            elif generated is None:
                spans.append(self._generated(index, at))
            else:
                spans.append(self._tagged(index, at, blocks))
            at = spans[-1][1]
        return spans

    def closing(self, index: int, after: int) -> Closing:
        """That of an assistant's message, whose own text ends at `after`."""
        gap = self.text[after : self._next_anchor(after)]
        token_start, end = self._turns.closing(gap, slot_of(self._messages[index]))
        return Closing(after + token_start, after + end)

    def _generated(self, index: int, at: int) -> Span:
        """What the model would have written. `at` is where the message before it ends."""
        first, last = self.extents.get(index, (self._next_anchor(at), None))
        n = bisect_left(self.stretches, first, key=_START)
        while n and self.stretches[n - 1].message == index:  # its id may come before its text
            n -= 1
        base = self.stretches[n - 1].end if n else 0
        follows_no_text = index - 1 not in self.extents
        if last is None or follows_no_text:
            base = max(base, at)
        before = slot_of(self._messages[index - 1]) if index else "system"
        opening = self._turns.opening(
            self.text[base:first], before, latest=last is not None and follows_no_text
        )
        if opening is None and last is None:
            return at, at
        start = first if opening is None else max(base + opening, min(at, first))
        return start, self.closing(index, start if last is None else last).end

    def _tagged(self, index: int, at: int, blocks: list[Span]) -> Span:
        """`blocks` is in reverse, and loses those that are past."""
        first, last = self.extents.get(index, (None, at))
        limit = self._next_anchor(last)
        while blocks and blocks[-1][1] <= (at if first is None else first):
            blocks.pop()
        if not blocks or blocks[-1][0] >= (limit if first is None else last):
            return at, at
        start, end = blocks[-1]
        while len(blocks) > 1 and blocks[-2][0] < last:  # the template put its own text between
            blocks.pop()
            end = blocks[-1][1]
        # One block may hold several messages, and this one then ends where the next begins.
        if first is None and end > limit:
            return at, at
        return max(start, min(at, first or at)), min(end, limit)

    def _next_anchor(self, position: int) -> int:
        n = bisect_left(self._anchors, position, key=_START)
        return self._anchors[n].start if n < len(self._anchors) else len(self.text)

    def _first_mentions(self) -> list[Stretch]:
        """Texts, and each call's name once: a template may write it again above the result."""
        names: Counter[int] = Counter()
        anchors = []
        for each in self.stretches:
            if each.message >= len(self._messages) or each.kind == Kind.LABEL:
                continue
            names[each.message] += each.kind == Kind.NAME
            calls = self._messages[each.message].get("tool_calls", ())
            if each.kind == Kind.TEXT or names[each.message] <= len(calls):
                anchors.append(each)
        return anchors
