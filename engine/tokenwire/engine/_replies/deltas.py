"""A reply's events as callers get them: deltas, or OpenAI's message."""

import hashlib
import marshal
from typing import Any

from tokenwire.engine._replies.events import Arguments, CallEnd, CallStart, Content, Event, Thought
from tokenwire.engine._replies.values import ChatDelta, ToolCallDelta

# A marshalled list starts with its type and its length.
_LIST_HEAD = 5
_SHORT_ID = 9


class Deltas:
    """Numbers the calls, and gives an id to each that has none: a hash of the prompt and place."""

    __slots__ = ("_begun", "_has_short_ids", "_prompt", "complete_calls")

    def __init__(self, *, has_short_ids: bool) -> None:
        self._has_short_ids, self._prompt = has_short_ids, hashlib.blake2b(digest_size=12)
        self._begun = self.complete_calls = 0

    def prime(self, ids: list[int]) -> None:
        # Version 2 writes equal values alike, whichever objects they share.
        self._prompt.update(marshal.dumps(ids, 2)[_LIST_HEAD:])

    def of(self, events: list[Event]) -> ChatDelta:
        content, reasoning = [], []
        parts: dict[int, ToolCallDelta] = {}
        arguments: dict[int, list[str]] = {}
        for event in events:
            index = self._begun - 1
            match event:
                case Content():
                    content.append(event.text)
                case Thought():
                    reasoning.append(event.text)
                case Arguments():
                    arguments.setdefault(index, []).append(event.text)
                case CallStart(name, id):
                    index, self._begun = self._begun, self._begun + 1
                    parts[index] = ToolCallDelta(index, id or self._id(index), name)
                case CallEnd(is_valid=True):
                    parts.setdefault(index, ToolCallDelta(index)).complete = True
                    self.complete_calls += 1
        for index, texts in arguments.items():
            parts.setdefault(index, ToolCallDelta(index)).arguments = "".join(texts)
        return ChatDelta("".join(content), "".join(reasoning), [parts[n] for n in sorted(parts)])

    def message(self, events: list[Event]) -> dict[str, Any]:
        """`events` are all of a reply's."""
        whole, calls, invalid = self.of(events), [], []
        ends = (event for event in events if isinstance(event, CallEnd))
        for call, end in zip(whole.tool_calls, ends, strict=True):
            if end.is_valid:
                function = {"name": call.name, "arguments": call.arguments}
                calls.append({"id": call.id, "type": "function", "function": function})
            else:
                invalid.append({"name": call.name, "text": end.text})
        more = {
            "reasoning_content": whole.reasoning,
            "tool_calls": calls,
            "invalid_tool_calls": invalid,
        }
        message = {"role": "assistant", "content": whole.content}
        return message | {key: value for key, value in more.items() if value}

    def _id(self, index: int) -> str:
        digest = self._prompt.copy()
        digest.update(f"call {index}".encode())
        digits = digest.hexdigest()
        return digits[:_SHORT_ID] if self._has_short_ids else f"call_{digits}"
