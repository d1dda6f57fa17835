"""Parses the messages and tools of OpenAI's Chat Completions.

Each function removes the keys that it knows from a fresh copy of the caller's JSON. The remaining
keys go into an `Extras`, so that a template can still read them and an omission can still name
them.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations
from typing import Any

import msgspec
from msgspec.structs import replace

from tokenwire.engine._conversation.copying import json_copy
from tokenwire.engine._conversation.values import (
    NO_EXTRAS,
    TEXT_KEYS,
    CallForm,
    Content,
    Data,
    Extras,
    Json,
    Message,
    Part,
    PathError,
    Tool,
    ToolCall,
)

# If several of these keys have text, the first one holds the reasoning.
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_OBJECTS = list[Json]
_PLAIN_KEYS = ("role", "content")
# Messages with the most common sequences of keys share these objects.
_USUAL_EXTRAS = {_PLAIN_KEYS: NO_EXTRAS} | {
    keys: Extras(keys)
    for third in ("tool_call_id", "tool_calls")
    for keys in permutations((*_PLAIN_KEYS, third))
}
_CALL_KEYS = ("id", "type", "function")
_FUNCTION_EXTRAS = Extras(("name", "arguments"))
# This key tells Anthropic's API what to cache, and means nothing to a model.
_CACHE_CONTROL = "cache_control"
_parse_strict_json = msgspec.json.Decoder().decode


def read_messages(given: Any, name: str = "messages") -> tuple[Message, ...]:
    """Copy and parse a caller's list of messages. Their paths start with `name`."""
    if not (messages := json_copy(given, _OBJECTS, name)):
        raise PathError(name, "is empty; give at least one")
    return tuple([parse_message(each, f"{name}[{index}]") for index, each in enumerate(messages)])


def read_tools(given: Any) -> tuple[Tool, ...]:
    """Copy and parse a caller's list of tools. None is the same as an empty list."""
    return () if given is None else tuple(each_tool(json_copy(given, _OBJECTS, "tools")))


def each_tool(tools: Iterable[Any]) -> Iterator[Tool]:
    """Parse tools one at a time. Their JSON is modified, so no other code may hold it."""
    for index, each in enumerate(tools):
        if type(each) is not dict:
            raise PathError(f"tools[{index}]", "must be an object")
        yield parse_tool(each, f"tools[{index}]")


def parse_arguments(text: str) -> tuple[Any, bool]:
    """Parse a call's arguments, and also return whether they were lost as invalid JSON.

    `{"a": 1}` gives `({"a": 1}, False)`, and `{"a":` gives `({}, True)`. Invalid JSON is no error,
    because one truncated call must not make every later turn fail.
    """
    try:
        return _parse_strict_json(text), False
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        pass  # Python's own parser, which is slower, also takes NaN and numbers that overflow.
    try:
        arguments = json.loads(text)
        if "\\u" in text:  # An escape can give a lone surrogate, which UTF-8 cannot encode.
            json.dumps(arguments, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return {}, bool(text.strip())
    return arguments, False


def parse_message(sent: Json, path: str) -> Message:
    """Parse one message. `sent` is modified, so no other code may hold it."""
    keys, role, content = tuple(sent), sent.get("role"), sent.get("content")
    if type(role) is not str:
        raise PathError(f"{path}.role", "must be a string, such as user or assistant")
    # Nearly every message of a long chat is plain text, a result or one call. Those three shapes
    # skip the general code below.
    if (extras := _USUAL_EXTRAS.get(keys)) and (content is None or type(content) is str):
        if keys == _PLAIN_KEYS and content is not None:
            return Message(role, content, path)
        if type(call_id := sent.get("tool_call_id")) is str:
            return Message(role, content, path, extras, None, (), (), call_id)
        if type(listed := sent.get("tool_calls")) is list and len(listed) == 1:
            return Message(
                role, content, path, extras, None, (_call(listed[0], f"{path}.tool_calls[0]"),)
            )
    del sent["role"]
    sent.pop("content", None)
    if None in sent.values():  # SDKs send a null for each key that is not set.
        sent = {key: value for key, value in sent.items() if value is not None}
    sent.pop(_CACHE_CONTROL, None)
    if "refusal" in sent and role == "assistant" and not content:
        content = _take_string(sent, "refusal") or content
    if content is not None and type(content) is not str:
        content = _content(content, role, path)
    calls = _calls(sent, path) if "tool_calls" in sent or "function_call" in sent else ()
    if not sent:
        return Message(role, content, path, Extras(keys), None, calls)
    reasoning = None if sent.keys().isdisjoint(REASONING_KEYS) else _reasoning(sent, path)
    invalid = _invalid_calls(sent, path) if "invalid_tool_calls" in sent else ()
    call_id, name = _take_string(sent, "tool_call_id"), _take_string(sent, "name")
    extras = Extras(keys, sent)
    return Message(role, content, path, extras, reasoning, calls, invalid, call_id, name)


def _take_string(sent: Json, key: str) -> str | None:
    """Remove and return the value under `key` if it is a string, and otherwise return None."""
    return sent.pop(key) if type(sent.get(key)) is str else None


def _take_list(sent: Json, key: str, path: str) -> Sequence[Any]:
    items = sent.pop(key, None) or []
    if not isinstance(items, (list, tuple)):
        raise PathError(f"{path}.{key}", "must be a list")
    return items


def _content(value: Any, role: str, path: str) -> Content:
    """Return content that is not a string as parts if it has their form, or else as data."""
    items = value if isinstance(value, list | tuple) else [value]
    parts = [
        _part(dict(item), f"{path}.content[{n}]")
        if isinstance(item, dict) and type(item.get("type")) is str
        else None
        for n, item in enumerate(items)
    ]
    # As data, an image would be printed as base64. So every item beside an image becomes a part
    # too.
    if any(part and part.is_media and (items is value or part.kind in value) for part in parts):
        return tuple(
            part
            or Part("text", item if type(item) is str else json.dumps(item, ensure_ascii=False))
            for part, item in zip(parts, items, strict=True)
        )
    found = tuple(filter(None, parts))
    # A list from a tool may be plain data that happens to have a `type` in each record.
    are_parts = role != "tool" or (found and all(part.text is not None for part in found))
    if items is value and len(found) == len(items) and are_parts:
        return found
    return Data(list(value) if items is value else value)


def _part(sent: Json, path: str) -> Part:
    sent.pop(_CACHE_CONTROL, None)
    keys, kind = tuple(sent), sent.pop("type")
    text = _take_string(sent, TEXT_KEYS[kind]) if kind in TEXT_KEYS else None
    return Part(kind, text, path, Extras(keys, sent))


def _reasoning(sent: Json, path: str) -> str | None:
    """Remove and return the reasoning. Another key with different text stays, as an unknown key."""
    given = {key: sent.pop(key) for key in REASONING_KEYS if key in sent}
    for key, value in given.items():
        if value and type(value) is not str:
            raise PathError(f"{path}.{key}", "must be a string")
    texts = {key: value for key, value in given.items() if type(value) is str}
    reasoning = max(texts.values(), key=bool, default=None)
    # An empty `reasoning` stays too, because vLLM prefers it to the other keys.
    sent |= {
        k: text for k, text in texts.items() if text != reasoning and (text or k == "reasoning")
    }
    return reasoning


def _calls(sent: Json, path: str) -> tuple[ToolCall, ...]:
    listed = enumerate(_take_list(sent, "tool_calls", path))
    calls = [_call(each, f"{path}.tool_calls[{n}]") for n, each in listed]
    if legacy := sent.pop("function_call", None):
        calls.append(_function(legacy, None, "legacy", f"{path}.function_call", NO_EXTRAS))
    return tuple(calls)


def _call(sent: Any, path: str) -> ToolCall:
    if type(sent) is not dict:
        raise PathError(path, "must be an object with a function")
    keys, function, id = tuple(sent), sent.get("function"), sent.get("id")
    if keys == _CALL_KEYS and sent["type"] == "function" and type(id) is str:
        return _function(function, id, "nested", path, NO_EXTRAS)
    if function is None and type(custom := sent.get("custom")) is dict:
        function = {"name": custom.get("name"), "arguments": {"input": custom.get("input")}}
        as_function = _without(sent, "custom") | {"type": "function", "function": function}
        return replace(_call(as_function, path), is_custom=True)
    sent.pop(_CACHE_CONTROL, None)
    id = _take_string(sent, "id")
    if sent.get("type") == "function":
        del sent["type"]
    if "function" not in sent:
        return _function(sent, id, "flat", path, Extras(keys))
    return _function(sent.pop("function"), id, "nested", path, Extras(keys, sent))


def _function(sent: Any, id: str | None, form: CallForm, path: str, extras: Extras) -> ToolCall:
    """Return the call whose name and arguments are in `sent`."""
    if type(sent) is not dict or type(name := sent.get("name")) is not str:
        raise PathError(path + ".function" * (form == "nested") + ".name", "must be a string")
    arguments, text, is_lost = sent.get("arguments"), None, False
    if type(arguments) is str:
        text = arguments
        arguments, is_lost = parse_arguments(text)
    own = _FUNCTION_EXTRAS
    if (keys := tuple(sent)) != own.keys:
        own = Extras(keys, {key: value for key, value in sent.items() if key not in own.keys})
    return ToolCall(name, arguments, id, text, is_lost, form, False, path, extras, own)


def _invalid_calls(sent: Json, path: str) -> tuple[str, ...]:
    calls = _take_list(sent, "invalid_tool_calls", path)
    for n, call in enumerate(calls):
        if not isinstance(call, dict) or type(call.get("text")) is not str:
            raise PathError(f"{path}.invalid_tool_calls[{n}].text", "must be a string")
    return tuple(call["text"] for call in calls)


def parse_tool(sent: Json, path: str) -> Tool:
    """Parse one tool. `sent` is modified and kept, so no other code may hold it."""
    sent.pop(_CACHE_CONTROL, None)
    if is_custom := sent.get("type") == "custom" and "input_schema" not in sent:
        sent = _custom_as_function(sent["custom"] if type(sent.get("custom")) is dict else sent)
    # Many templates also take a tool that has no `function` around its name.
    function = sent["function"] if type(sent.get("function")) is dict else sent
    function.pop(_CACHE_CONTROL, None)
    name = function["name"] if type(function.get("name")) is str else None
    return Tool(name, function.get("parameters", sent.get("input_schema")), sent, path, is_custom)


def _custom_as_function(custom: Json) -> Json:
    """Turn a custom tool, which takes free text, into a function with one argument, `input`.

    Templates know only functions.
    """
    described = {"type": "string", "description": "The input, as free text."}
    if isinstance(format := custom.get("format"), dict) and format.get("type") == "grammar":
        grammar = json.dumps(format.get("grammar", _without(format, "type")), ensure_ascii=False)
        described["description"] = f"The input, which must follow this grammar: {grammar}"
    parameters = {"type": "object", "properties": {"input": described}, "required": ["input"]}
    named = {"name": custom.get("name"), "description": custom.get("description") or ""}
    return {"type": "function", "function": named | {"parameters": parameters}}


def _without(sent: Json, key: str) -> Json:
    return {each: value for each, value in sent.items() if each != key}
