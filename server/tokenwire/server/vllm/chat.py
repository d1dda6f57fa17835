"""Defines a chat as vLLM holds it after reading a request, whichever API the request used."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from tokenwire.engine.unstable import (
    TEXT_KEYS,
    Data,
    Message,
    Part,
    Tool,
    parse_message,
    parse_tool,
)
from tokenwire.server.errors import refusal
from tokenwire.server.vllm.shortcuts import usual_tool

Json = dict[str, Any]

# For each type of part that holds text, the key under which the text is.
_TEXT_KEYS = TEXT_KEYS | {"thinking": "thinking"}
# Our parser reads these keys of a message, and vLLM does not.
_IGNORED_KEYS = frozenset({"thinking", "function_call", "invalid_tool_calls"})
_JSON_TYPES = {str: "string", bool: "boolean", dict: "object", list: "array"}
# vLLM would give these to `apply_chat_template` itself, and not to the template.
_RESERVED_KEYWORDS = frozenset({
    "chat_template", "conversation", "max_length", "padding", "return_dict", "return_tensors",
    "tokenize", "tokenizer_kwargs",
})  # fmt: skip


class VllmChat(Struct, gc=False):
    """The messages, tools and rendering options of one request."""

    api: Literal["chat", "messages", "responses"]
    # The messages of Chat Completions are still JSON, since most of them need no parsing.
    messages: Sequence[Message | Json]
    # The tools are in the form that `tool_json` gives. Some templates tell an empty list from None.
    tools: list[Json] | None
    # The request's `chat_template_kwargs`.
    keywords: Json | None = None
    # These three are `reasoning_effort`, `add_generation_prompt` and `continue_final_message`.
    effort: str | None = None
    generates: bool = True
    continues: bool = False
    add_special_tokens: bool = False
    split_special_tokens: bool | None = None

    def parsed(self) -> list[Message]:
        """Return all the messages as typed values."""
        return [parsed_message(each, index) for index, each in enumerate(self.messages)]

    def variables(self, defaults: Json) -> Json:
        """Return the template's variables, given the operator's defaults for them."""
        variables = defaults | {"tools": self.tools}
        keywords = self.keywords or {}
        if not _RESERVED_KEYWORDS.isdisjoint(keywords):
            name = min(_RESERVED_KEYWORDS.intersection(keywords))
            raise refusal("chat_template_kwargs", f"cannot hold {name}")
        if self.effort:
            thinks = {"enable_thinking": self.effort != "none"}
            keywords = thinks | keywords | {"reasoning_effort": self.effort}
        # vLLM drops a keyword that is null or "auto" when it merges the keywords with the defaults.
        # For Responses it skips that merge if there are no defaults.
        keeps_all = self.api == "responses" and not defaults
        for name, value in keywords.items():
            if value not in (None, "auto") or (keeps_all and name != "tools"):
                variables[name] = value
        return variables


def parsed_message(given: Message | Json, index: int) -> Message:
    """Return the message at `index` as a typed value, without the keys that vLLM ignores."""
    if isinstance(given, Message):
        return given
    read = {key: value for key, value in given.items() if key not in _IGNORED_KEYS}
    return parse_message(read, f"messages[{index}]")


def tools_json(tools: list[Json], path: str) -> list[Json] | None:
    """Return the tools of Chat Completions as `tool_json` does, or None if there are none."""
    return [
        usual_tool(each) or tool_json(parse_tool(each, f"{path}[{index}]"))
        for index, each in enumerate(tools)
    ] or None


def tool_json(tool: Tool) -> Json:
    """Return a tool with vLLM's keys in vLLM's order, which matters since templates print it."""
    whole = tool.definition
    given = whole.get("function")
    is_function = whole.get("type", "function") == "function" and not tool.is_custom
    if not is_function or type(given) is not dict or tool.name is None:
        raise refusal(tool.path, "must be a function with a name")
    path = f"{tool.path}.function"
    function = {
        "name": tool.name,
        "description": typed(given, "description", str, path),
        "parameters": typed(given, "parameters", dict, path),
    }
    if "strict" not in given and "defer_loading" not in given and "defer_loading" not in whole:
        return {"type": "function", "function": function}
    outer = typed(whole, "defer_loading", bool, tool.path)
    inner = typed(given, "defer_loading", bool, path)
    function |= without_nulls(
        strict=typed(given, "strict", bool, path), defer_loading=outer if inner is None else inner
    )
    return {"type": "function", "function": function} | without_nulls(defer_loading=outer)


def texts_of(message: Message) -> list[str]:
    """Return the text of each part of a message's content. A string is one part."""
    match message.content:
        case None:
            return []
        case str(text):
            return [text]
        case Data(list(items)):  # vLLM also takes a string for a part, and a part with no type.
            return [_text(item, f"{message.path}.content[{n}]") for n, item in enumerate(items)]
        case Data():
            raise refusal(f"{message.path}.content", "must be a string or a list of parts")
        case parts:
            return [_text(part, part.path) for part in parts]


def reasoning_of(message: Message) -> Any:
    """Return a message's reasoning. If its two keys for that differ, vLLM prefers `reasoning`."""
    return message.extras.unknown.get("reasoning", message.reasoning)


def typed(holder: Json, key: str, kind: type, path: str) -> Any:
    """Return the value under a key, or None if it is missing. Refuse a value of another type."""
    if (value := holder.get(key)) is not None and type(value) is not kind:
        raise refusal(f"{path}.{key}", f"must be of type {_JSON_TYPES[kind]}")
    return value


def without_nulls(**values: Any) -> Json:
    """Return the keyword arguments as a dict, leaving out those that are None."""
    return {key: value for key, value in values.items() if value is not None}


def _text(part: object, path: str) -> str:
    match part:
        case str(text) | Part(text=str(text)):
            return text
        case Part():
            kind, fields = part.kind, part.extras.unknown
        case dict():
            kind, fields = str(part.get("type", "text")), part
        case _:
            raise refusal(path, "must be a string or an object")
    if (key := _TEXT_KEYS.get(kind)) is None:
        raise refusal(path, f"is of type {kind[:100]!r}, but only text is rendered")
    if not isinstance(value := fields.get(key), str):
        raise refusal(path, f"has no {key}")
    return value
