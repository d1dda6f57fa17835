"""Converts the reader's events into what callers get: deltas, or OpenAI's message."""

import hashlib
import marshal
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from tokenwire.engine._conversation.call_ids import SHORT_ID
from tokenwire.engine._replies.events import (
    Arguments,
    CallEnd,
    CallStart,
    Content,
    Event,
    Reasoning,
)
from tokenwire.engine._replies.parts import merged
from tokenwire.engine._replies.values import ChatDelta, ToolCallDelta

# A marshalled list starts with its type and its length.
_LIST_HEAD = 5


class DeltaBuilder:
    """Turns one reply's events into deltas. It numbers the calls, and makes up missing call ids.

    A made-up id is a hash of the prompt, the reply's ids so far and the call's index. So two
    different samples of one prompt get different ids, and a resumed stream gets the same ids again.
    """

    __slots__ = ("_begun", "_has_short_ids", "_prompt", "complete_calls")

    def __init__(self, *, has_short_ids: bool) -> None:
        self._has_short_ids, self._prompt = has_short_ids, hashlib.blake2b(digest_size=12)
        self._begun = self.complete_calls = 0

    @property
    def last_index(self) -> int:
        """The index of the latest call, or -1 before the first."""
        return self._begun - 1

    def prime(self, ids: list[int]) -> None:
        """Add some of the prompt's ids to the hash from which call ids are made."""
        # Version 2 of marshal writes equal lists alike, even if their items are shared differently.
        self._prompt.update(marshal.dumps(ids, 2)[_LIST_HEAD:])

    def of(self, events: list[Event], ids_digest: int) -> ChatDelta:
        """Return the delta for one id's events. `ids_digest` is a digest of the ids so far."""
        delta = ChatDelta("", "", [])
        calls = delta.tool_calls
        for event in events:
            if isinstance(event, Content):
                delta.content += event.text
            elif isinstance(event, Reasoning):
                delta.reasoning += event.text
            elif isinstance(event, CallStart):
                id = event.id or self._id(ids_digest)
                calls.append(ToolCallDelta(self._begun, id, event.name))
                self._begun += 1
            elif isinstance(event, (Arguments, CallEnd)):
                if not calls:
                    calls.append(ToolCallDelta(self.last_index))
                if isinstance(event, Arguments):
                    calls[-1].arguments += event.text
                else:
                    calls[-1].invalid_text, calls[-1].written_id = event
                    calls[-1].complete = event.invalid_text is None
                    self.complete_calls += calls[-1].complete
        return delta

    def _id(self, ids_digest: int) -> str:
        digest = self._prompt.copy()
        digest.update(f"call {self._begun} after {ids_digest}".encode())
        digits = digest.hexdigest()
        return digits[:SHORT_ID] if self._has_short_ids else f"call_{digits}"


def join_deltas(deltas: Sequence[ChatDelta]) -> ChatDelta:
    """Join consecutive deltas into one, as if all their ids had come in one step."""
    if len(deltas) == 1:
        return deltas[0]
    calls = []
    all_calls = (call for delta in deltas for call in delta.tool_calls)
    for index, group in groupby(all_calls, lambda call: call.index):
        run = list(group)
        arguments = "".join(call.arguments for call in run)
        first, last = run[0], run[-1]
        ending = last.complete, last.invalid_text, last.written_id
        calls.append(ToolCallDelta(index, first.id, first.name, arguments, *ending))
    return ChatDelta(
        "".join(delta.content for delta in deltas),
        "".join(delta.reasoning for delta in deltas),
        calls,
        merged([part for delta in deltas for part in delta.parts]) or (),
    )


def as_message(reply: ChatDelta) -> dict[str, Any]:
    """Return OpenAI's message for the delta of a whole reply."""
    calls, invalid = [], []
    for call in reply.tool_calls:
        if call.complete:
            function = {"name": call.name, "arguments": call.arguments}
            calls.append({"id": call.id, "type": "function", "function": function})
        else:
            invalid.append({"name": call.name, "text": call.invalid_text})
    more = {
        "reasoning_content": reply.reasoning,
        "tool_calls": calls,
        "invalid_tool_calls": invalid,
    }
    message = {"role": "assistant", "content": reply.content}
    return message | {key: value for key, value in more.items() if value}
