"""Converts a dataset's chat to OpenAI's format, which is what the library and the server take.

It converts Anthropic's content blocks, and ShareGPT's messages:

    {"from": "human", "value": "Hi"}  ->  {"role": "user", "content": "Hi"}

The format is detected for each message and each tool, since datasets mix formats.
"""

import json
import math
import re
from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import msgspec

from tokenwire.engine import InputError
from tokenwire.engine.unstable import Dialect, anthropic, spell_messages

_Json = dict[str, Any]
# For each type of block that only Anthropic has, a key that such a block must have.
_ANTHROPIC_BLOCKS = {
    "thinking": "thinking",
    "redacted_thinking": "data",
    "tool_use": "name",
    "tool_result": "tool_use_id",
}
_SPEAKERS = {
    **dict.fromkeys(["human", "user"], "user"),
    **dict.fromkeys(["gpt", "assistant", "chatgpt", "model", "function_call"], "assistant"),
    **dict.fromkeys(["observation", "tool"], "tool"),
    "system": "system",
}


class ChatRecord(NamedTuple):
    """One record's chat, in OpenAI's format."""

    messages: list[_Json]
    tools: Any
    template_kwargs: _Json
    # For each message, its path in the record.
    paths: list[str]

    def with_record_paths(self, problem: str) -> str:
        """Return an error message with each `messages[N]` replaced by its path in the record.

        For example, `messages[1]` is `conversations[0]` if a system message was put first.
        """
        own = {f"messages[{n}]": path for n, path in enumerate(self.paths)}
        return re.sub(r"messages\[\d+\]", lambda found: own.get(found[0], found[0]), problem)

    @property
    def keywords(self) -> _Json:
        """The tools and the template variables, as keywords of `encode_chat`."""
        return {"tools": self.tools, "template_kwargs": self.template_kwargs or None}


def as_openai(
    key: str, given: list[_Json], tools: Any, system: Any, template_kwargs: Any
) -> ChatRecord:
    """Convert the messages that a record has under `key`, and its tools, to OpenAI's format.

    `system` becomes the first message, unless the chat already starts with that system message.
    """
    found: list[tuple[_Json, str]] = []
    sharegpt, has_sharegpt = _ShareGpt(), False
    for index, sent in enumerate(given):
        message = {name: none_for_nan(value) for name, value in sent.items()}
        path = f"{key}[{index}]"
        if "role" not in message and "from" in message:
            found.append((sharegpt.message(message, path), path))
            has_sharegpt = True
        elif _has_anthropic_blocks(message):
            found += [(each, path) for each in _from_anthropic(message, path)]
        else:
            found.append((message, path))
    first = found[0][0] if found else {}
    if system and not (first.get("role") == "system" and first.get("content") == system):
        found.insert(0, ({"role": "system", "content": system}, "system"))
    if isinstance(tools, list):
        tools = [_tool(each, is_sharegpt=has_sharegpt) for each in tools]
    if not isinstance(template_kwargs, dict | None):
        raise InputError("chat_template_kwargs must be an object")
    messages, paths = [each for each, _ in found], [path for _, path in found]
    return ChatRecord(messages, tools or None, template_kwargs or {}, paths)


def none_for_nan(value: Any) -> Any:
    """Return None for NaN, which pandas writes for a missing value and a template would print."""
    return None if type(value) is float and math.isnan(value) else value


def _has_anthropic_blocks(message: _Json) -> bool:
    content = message.get("content")
    return isinstance(content, list) and any(
        block.get("type") == kind and isinstance(block.get(key), str)
        for block in content
        if isinstance(block, dict)
        for kind, key in _ANTHROPIC_BLOCKS.items()
    )


def _from_anthropic(message: _Json, path: str) -> list[_Json]:
    """Return OpenAI's messages for one of Anthropic's, in which each tool result becomes one."""
    try:
        turn = msgspec.convert(message, anthropic.MessageParam)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    *results, last = spell_messages(anthropic.parse_turn(turn, path), Dialect())
    return [*results, last | _without(message, "role", "content")]


def _tool(tool: Any, *, is_sharegpt: bool) -> Any:
    """Return a tool's definition in OpenAI's format."""
    if not isinstance(tool, dict) or "function" in tool:
        return tool
    if "input_schema" not in tool:
        return {"type": "function", "function": tool} if is_sharegpt else tool
    try:
        [parsed] = anthropic.parse_tools([msgspec.convert(tool, anthropic.ToolDefinition)])
    except (ValueError, RecursionError) as error:
        raise InputError(f"tools: {error}") from None
    return parsed.definition


class _ShareGpt:
    """Converts the ShareGPT messages of one chat, in order.

    ShareGPT's calls have no ids, so this makes them up, and matches results to calls by order.
    """

    def __init__(self) -> None:
        self._numbers, self._unanswered = count(), deque[str]()

    def message(self, given: _Json, path: str) -> _Json:
        """Return the next message in OpenAI's format. `path` names it in errors."""
        speaker, value = given["from"], given.get("value")
        if not isinstance(speaker, str) or speaker not in _SPEAKERS:
            raise InputError(f"{path}.from must be one of {', '.join(_SPEAKERS)}")
        if value is None:
            raise InputError(f"{path}.value is missing")
        message = {"role": _SPEAKERS[speaker], "content": value} | _without(given, "from", "value")
        if speaker == "function_call":
            message |= {"content": "", "tool_calls": (calls := [*self._calls(value, path)])}
            self._unanswered = deque(call["id"] for call in calls)
        elif message["role"] == "tool" and self._unanswered:
            message["tool_call_id"] = self._unanswered.popleft()
        return message

    def _calls(self, value: Any, path: str) -> Iterator[_Json]:
        try:
            functions = json.loads(value) if isinstance(value, str) else value
        except (ValueError, RecursionError):
            raise InputError(f"{path}.value must be a call as JSON, or a list of calls") from None
        for function in functions if isinstance(functions, list) else [functions]:
            yield {"id": f"call{next(self._numbers):05}", "type": "function", "function": function}


def _without(message: _Json, *keys: str) -> _Json:
    return {key: value for key, value in message.items() if key not in keys}
