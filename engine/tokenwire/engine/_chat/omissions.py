"""What of a conversation its template leaves out.

Searching the prompt cannot tell: "ok" is in it anyway, and JSON is there but escaped. So a skeleton
of the conversation is rendered, with a marker word of its own for each text. Conversations of one
shape have one skeleton, and its verdict is remembered.
"""

import hashlib
import marshal
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tokenwire.engine._chat import probes
from tokenwire.engine._chat.messages import REASONING_KEYS, Arguments, Message, has_parts, is_simple
from tokenwire.engine._chat.renderer import Renderer
from tokenwire.engine._errors import InputError

# A message's index, or TOOLS, and the key that is lost, or nothing if all of it is.
Omission = tuple[int, str]
TOOLS = -1

_REMEMBERED = 4096


class Omissions:
    """The verdicts on one template."""

    def __init__(self) -> None:
        self._verdicts: dict[bytes, list[Omission]] = {}

    def of(self, renderer: Renderer, messages: list[Message]) -> list[Omission]:
        shape = _shape(renderer, messages)
        verdict = self._verdicts.get(shape)
        if verdict is None:
            verdict = _Skeleton(messages).judge(renderer)
            if len(self._verdicts) >= _REMEMBERED:
                self._verdicts.clear()
            self._verdicts[shape] = verdict
        return verdict


def _shape(renderer: Renderer, messages: list[Message]) -> bytes:
    """A digest of all that the skeleton and its rendering depend on."""
    blank = _Skeleton([])
    shapes = [
        message["role"]
        if is_simple(message) and _has_text(message["content"])
        else repr(blank.of(message, index, is_recent=True))
        for index, message in enumerate(messages)
    ]
    variables = renderer.variables | {"tools": renderer.variables["tools"] and 1}
    whole = shapes, variables, renderer.add_generation_prompt, renderer.continued
    # Version 2 writes equal values alike, whichever objects they share.
    return hashlib.blake2b(marshal.dumps(whole, 2), digest_size=16).digest()


def _has_text(value: Any) -> bool:
    return not value.isspace() and bool(value) if isinstance(value, str) else value is not None


class _Skeleton:
    def __init__(self, messages: list[Message]) -> None:
        self._markers = probes.Markers()
        # For each marker, its place.
        self._places: list[Omission] = []
        self._ids: dict[str, str] = {}
        users = (index for index, each in enumerate(messages) if each.get("role") == "user")
        last_user = max(users, default=-1)
        self._messages = [self.of(each, n, n > last_user) for n, each in enumerate(messages)]

    def judge(self, renderer: Renderer) -> list[Omission]:
        if renderer.variables["tools"]:
            tools = [probes.tool(self._marker(TOOLS, ""))]
            renderer = replace(renderer, variables=renderer.variables | {"tools": tools})
        try:
            text = renderer.render(self._messages).text
        except InputError:  # it goes by its texts' meaning, and so has read them
            return []
        missing = self._markers.missing_from(text)
        present = {index for n, (index, _) in enumerate(self._places) if n not in missing}
        lost = (self._places[n] for n in missing)
        return sorted({(index, key if index in present else "") for index, key in lost})

    def of(self, given: Message, index: int, is_recent: bool) -> Message:
        message = dict(given)
        if _has_text(content := message.get("content")):
            message["content"] = self._content(given, index)
        elif content is None and message.get("role") in ("user", "system", "developer"):
            # Its text may be under a misspelt key, or under one that this template reads.
            others = (key for key in message.keys() - {"role", "name"} if type(message[key]) is str)
            message |= {key: self._marker(index, "content") for key in sorted(others)}
        if _has_text(reasoning := message.get("reasoning_content")):
            # Templates drop the reasoning of earlier turns by design.
            text = self._marker(index, "reasoning_content") if is_recent else probes.REASONING
            value = text if isinstance(reasoning, str) else [text]
            message |= {key: value for key in REASONING_KEYS if key in message}
        if message.get("refusal") and message["refusal"] != content:
            message["refusal"] = self._marker(index, "refusal")
        if "tool_calls" in message:
            message["tool_calls"] = [self._call(call, index) for call in message["tool_calls"]]
        if isinstance(message.get("function_call"), dict):
            message["function_call"] = {
                "name": self._marker(index, "function_call"),
                "arguments": "",
            }
        return message | dict(self._renamed(message, "tool_call_id"))

    def _content(self, message: Message, index: int) -> Any:
        if not has_parts(message):
            return self._marker(index, "content")
        return [
            part | {"text": self._marker(index, "content")}
            if part["type"] == "text" and _has_text(part["text"])
            else part
            for part in message["content"]
        ]

    def _call(self, call: dict[str, Any], index: int) -> dict[str, Any]:
        function = call.get("function", call)
        name = self._marker(index, "tool_calls")
        # A call with no name cannot be shown, and its marker is left out to say so.
        marked = function | ({"name": name} if isinstance(function.get("name"), str) else {})
        if isinstance(arguments := function.get("arguments"), Arguments) and arguments.value:
            marked["arguments"] = Arguments({probes.KEY: self._marker(index, "tool_calls")})
        call = marked if function is call else call | {"function": marked}
        return call | dict(self._renamed(call, "id"))

    def _renamed(self, holder: dict[str, Any], key: str) -> Iterator[tuple[str, str]]:
        """Ids differ in each conversation, and only which of them are equal can matter."""
        if isinstance(id := holder.get(key), str):
            yield key, self._ids.setdefault(id, f"qz{len(self._ids):07}")

    def _marker(self, index: int, key: str) -> str:
        self._places.append((index, key))
        return self._markers.new()
