"""Parsing the messages and tools of OpenAI's Chat Completions.

Each function takes the keys that it knows out of a fresh copy. Whatever is left goes into its
`Extras`, so that a template can still read it and an omission can still name it.
"""

import json
from typing import Any

from msgspec.structs import replace

from tokenwire.engine._conversation.copying import json_copy
from tokenwire.engine._conversation.values import (
    MEDIA_KINDS,
    TEXT_KEYS,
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

# If several have text, the first one is the reasoning.
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_OBJECTS = list[Json]
_PLAIN_KEYS = ("role", "content")
# It tells Anthropic's API what to cache, and means nothing to a model.
_CACHE_CONTROL = "cache_control"
_parse_json = json.JSONDecoder().decode


def read_messages(given: Any, name: str = "messages") -> tuple[Message, ...]:
    """Parse a list of messages, whose paths start with `name`."""
    messages = json_copy(given, _OBJECTS, name)
    if not messages:
        raise PathError(name, "is empty; give at least one")
    return tuple([_message(each, f"{name}[{index}]") for index, each in enumerate(messages)])


def read_tools(given: Any) -> tuple[Tool, ...]:
    """Parse a list of tools. None is the same as an empty list."""
    if given is None:
        return ()
    tools = json_copy(given, _OBJECTS, "tools")
    return tuple([_tool(each, f"tools[{index}]") for index, each in enumerate(tools)])


def _message(sent: Json, path: str) -> Message:
    keys, role, content = tuple(sent), sent.pop("role", None), sent.pop("content", None)
    if type(role) is not str:
        raise PathError(f"{path}.role", "must be a string, such as user or assistant")
    if keys == _PLAIN_KEYS and type(content) is str:
        return Message(role, content, path)
    # SDKs send a null for each key that is not set. Templates trip over those.
    rest = {key: value for key, value in sent.items() if value is not None}
    rest.pop(_CACHE_CONTROL, None)
    if role == "assistant" and not content and rest.get("refusal"):
        content = rest.pop("refusal")
    if content is not None and type(content) is not str:
        content = _content(content, role, path)
    reasoning = None if rest.keys().isdisjoint(REASONING_KEYS) else _reasoning(rest, path)
    calls = _calls(rest, path) if "tool_calls" in rest or "function_call" in rest else ()
    invalid = _invalid_calls(rest, path) if "invalid_tool_calls" in rest else ()
    call_id, name = _take_string(rest, "tool_call_id"), _take_string(rest, "name")
    return Message(
        role, content, path, Extras(keys, rest), reasoning, calls, invalid, call_id, name
    )


def _take_string(sent: Json, key: str) -> str | None:
    return sent.pop(key) if type(sent.get(key)) is str else None


def _take_list(sent: Json, key: str, path: str) -> list[Any]:
    items = sent.pop(key, None) or []
    if not isinstance(items, list | tuple):
        raise PathError(f"{path}.{key}", "must be a list")
    return list(items)


def _content(value: Any, role: str, path: str) -> Content:
    if (
        isinstance(value, dict)
        and (kind := str(value.get("type"))) in MEDIA_KINDS
        and kind in value
    ):
        value = [value]  # As data, an image would become a wall of base64.
    if not isinstance(value, list | tuple):
        return Data(value)
    kinds = [each.get("type") if isinstance(each, dict) else None for each in value]
    if not all(type(kind) is str for kind in kinds):
        return Data(list(value))
    parts = tuple(_part(dict(each), f"{path}.content[{n}]") for n, each in enumerate(value))
    # A tool's list may well be its data, with a `type` in each record.
    is_text = bool(parts) and all(part.text is not None for part in parts)
    if role == "tool" and not is_text and not any(part.is_media for part in parts):
        return Data(list(value))
    return parts


def _part(sent: Json, path: str) -> Part:
    sent.pop(_CACHE_CONTROL, None)
    keys, kind = tuple(sent), sent.pop("type")
    text = _take_string(sent, TEXT_KEYS[kind]) if kind in TEXT_KEYS else None
    return Part(kind, text, path, Extras(keys, sent))


def _reasoning(sent: Json, path: str) -> str | None:
    """Take the reasoning. A second key with other text stays, as an unknown key."""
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
        calls.append(replace(_function(legacy, f"{path}.function_call"), form="legacy"))
    return tuple(calls)


def _call(sent: Any, path: str) -> ToolCall:
    if not isinstance(sent, dict):
        raise PathError(path, "must be an object with a function")
    custom = sent.get("custom")
    if is_custom := sent.get("function") is None and isinstance(custom, dict):
        function = {"name": custom.get("name"), "arguments": {"input": custom.get("input")}}
        sent = _without(sent, "custom") | {"type": "function", "function": function}
    sent.pop(_CACHE_CONTROL, None)
    keys, id = tuple(sent), _take_string(sent, "id")
    if sent.get("type") == "function":
        del sent["type"]
    if "function" not in sent:
        return replace(_function(sent, path), id=id, form="flat", extras=Extras(keys))
    call = _function(sent.pop("function"), f"{path}.function")
    return replace(call, id=id, is_custom=is_custom, path=path, extras=Extras(keys, sent))


def _function(sent: Any, path: str) -> ToolCall:
    if not isinstance(sent, dict):
        raise PathError(path, "must be an object")
    keys, name = tuple(sent), _take_string(sent, "name")
    if name is None:
        raise PathError(f"{path}.name", "must be a string")
    arguments, text, is_lost = sent.pop("arguments", None), None, False
    if type(arguments) is str:
        text = arguments
        try:
            arguments = _parse_json(text)
            if "\\u" in text:  # An escape can spell half a character.
                json.dumps(arguments, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            # A call that the model cut short must not fail every later turn.
            arguments, text, is_lost = {}, "", bool(text.strip())
    extras = Extras(keys, sent)
    return ToolCall(name, arguments, None, text, is_lost, path=path, function_extras=extras)


def _invalid_calls(sent: Json, path: str) -> tuple[str, ...]:
    calls = _take_list(sent, "invalid_tool_calls", path)
    for n, call in enumerate(calls):
        if not isinstance(call, dict) or type(call.get("text")) is not str:
            raise PathError(f"{path}.invalid_tool_calls[{n}].text", "must be a string")
    return tuple(call["text"] for call in calls)


def _tool(sent: Json, path: str) -> Tool:
    sent.pop(_CACHE_CONTROL, None)
    if is_custom := sent.get("type") == "custom" and "input_schema" not in sent:
        sent = _custom_as_function(sent["custom"] if type(sent.get("custom")) is dict else sent)
    # Many templates also take a tool that has no `function` around its name.
    function = sent["function"] if type(sent.get("function")) is dict else sent
    function.pop(_CACHE_CONTROL, None)
    name = function["name"] if type(function.get("name")) is str else None
    return Tool(name, function.get("parameters"), sent, path, is_custom)


def _custom_as_function(custom: Json) -> Json:
    """Turn a tool that takes free text, which no template knows of, into a function of `input`."""
    described = {"type": "string", "description": "The input, as free text."}
    if isinstance(format := custom.get("format"), dict) and format.get("type") == "grammar":
        grammar = json.dumps(format.get("grammar", _without(format, "type")), ensure_ascii=False)
        described["description"] = f"The input, which must follow this grammar: {grammar}"
    parameters = {"type": "object", "properties": {"input": described}, "required": ["input"]}
    named = {"name": custom.get("name"), "description": custom.get("description") or ""}
    return {"type": "function", "function": named | {"parameters": parameters}}


def _without(sent: Json, key: str) -> Json:
    return {each: value for each, value in sent.items() if each != key}
