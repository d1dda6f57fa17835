"""Converts messages and tools of the usual shapes as vLLM does, without parsing them first.

Parsing a long chat and writing it as JSON again would cost as much as encoding it. Each function
here returns exactly what the general code would, or None if the general code must be used.
"""

from typing import Any

from tokenwire.engine.unstable import BILLING_LINE, parse_arguments

_Json = dict[str, Any]

_TOOL_KEYS = ("type", "function")
_FUNCTION_KEYS = ("name", "description", "parameters")
_ASSISTANT_KEYS = frozenset({"role", "content", "tool_calls", "reasoning_content"})


def usual_message(sent: _Json, as_parts: bool) -> _Json | None:
    """Return what `spelling.message_json` would for a message of a usual shape, or else None."""
    role, text = sent.get("role"), sent.get("content")
    if role == "tool":
        id = sent.get("tool_call_id")
        is_usual = len(sent) == 3 and type(text) is type(id) is str
        return {"role": role, "content": text, "tool_call_id": id} if is_usual else None
    if type(text) is str:
        message = {"role": role, "content": [{"type": "text", "text": text}] if as_parts else text}
    elif text is None and role == "assistant":
        message = {"role": role, "content": [] if as_parts else ""}
    else:
        return None
    if role != "assistant" or not _ASSISTANT_KEYS.issuperset(sent):
        is_usual = role == "user" or (role == "system" and BILLING_LINE not in sent["content"])
        return message if is_usual and len(sent) == 2 else None
    if calls := sent.get("tool_calls"):
        if type(calls) is not list or not all(calls := [*map(_usual_call, calls)]):
            return None
        message["tool_calls"] = calls
    if (reasoning := sent.get("reasoning_content")) is not None:
        message["reasoning"] = message["reasoning_content"] = reasoning
    return message if reasoning is None or type(reasoning) is str else None


def usual_tool(sent: _Json) -> _Json | None:
    """Return a tool unchanged if it has exactly vLLM's keys in vLLM's order, or else None."""
    if tuple(sent) != _TOOL_KEYS or sent["type"] != "function":
        return None
    if type(function := sent["function"]) is not dict or tuple(function) != _FUNCTION_KEYS:
        return None
    name, description, parameters = function.values()
    return sent if type(name) is type(description) is str and type(parameters) is dict else None


def _usual_call(sent: Any) -> _Json | None:
    try:
        id, function = sent["id"], sent["function"]
        name, text = function["name"], function["arguments"]
        if sent["type"] != "function" or not type(id) is type(name) is type(text) is str:
            return None
    except (KeyError, TypeError):
        return None
    if type(arguments := parse_arguments(text)[0]) is not dict:
        return None
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
