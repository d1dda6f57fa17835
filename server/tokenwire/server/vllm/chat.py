"""A chat request to its ids, by what vLLM does before it runs the template.

A router predicts an engine's cache from these ids. So our own adapting and sanitizing are left out.
The rules are those of vLLM's Python server. Like its Rust renderer, though, we join parts where the
template would print them as a Python list.
"""

from array import array
from collections.abc import Sequence
from typing import Any

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import (
    Data,
    Message,
    Part,
    PathError,
    Tool,
    ToolCall,
    encode_verbatim,
    parse_messages,
    parse_tools,
    spend,
    template_source,
)
from tokenwire.server.errors import refusal
from tokenwire.server.vllm.content import takes_parts
from tokenwire.server.vllm.schema import Chat

_Json = dict[str, Any]

# The types of part that hold text, and under which key.
_TEXT_KEYS = {
    "text": "text",
    "input_text": "text",
    "output_text": "text",
    "refusal": "refusal",
    "thinking": "thinking",
}
# A line that one client changes in every request. vLLM drops it, to keep its prefix cache of use.
_BILLING_LINE = "x-anthropic-billing-header"
# Our parser reads these keys of a message, and vLLM does not.
_IGNORED_KEYS = frozenset({"thinking", "function_call", "invalid_tool_calls"})
_UNSET = None, "auto"
_MESSAGE_COST = 2.0
_JSON_TYPES = {str: "string", bool: "boolean", dict: "object", list: "array"}


def chat_ids(tokenizer: Tokenizer, request: Chat) -> "array[int]":
    if not request.messages:
        raise refusal("messages", "must hold at least one message")
    if request.chat_template or "chat_template" in (request.chat_template_kwargs or ()):
        raise refusal(
            "chat_template", "is refused: the server runs no template but the model's own"
        )
    continues = request.continue_final_message
    if continues and request.add_generation_prompt:
        raise refusal("continue_final_message", "and add_generation_prompt cannot both be true")

    spend(len(request.messages) * _MESSAGE_COST)
    try:
        sent = parse_messages([*map(_without_ignored_keys, request.messages)])
    except PathError as error:
        raise refusal(error.path, error.problem) from None
    variables = _variables(request)
    source = template_source(tokenizer, has_tools=variables["tools"] is not None)
    as_parts = takes_parts(source)
    messages = [_message(each, as_parts) for each in sent]
    if "developer" in [each.role for each in sent] and not _names_developer(source):
        messages = _without_developer(messages)
    return encode_verbatim(
        tokenizer,
        messages,
        variables,
        add_generation_prompt=not continues and request.add_generation_prompt is not False,
        continue_final_message=continues,
        add_special_tokens=bool(request.add_special_tokens),
        split_special_tokens=request.split_special_tokens,
    )


def _variables(request: Chat) -> _Json:
    variables: _Json = {"tools": _tools(parse_tools(request.tools or [])), "documents": None}
    if effort := request.reasoning_effort:
        variables["enable_thinking"] = effort != "none"
    if keywords := request.chat_template_kwargs:
        variables |= {name: value for name, value in keywords.items() if value not in _UNSET}
    if effort or request.documents is not None:
        variables |= _given(documents=request.documents, reasoning_effort=effort)
    return variables


def _given(**values: Any) -> _Json:
    return {key: value for key, value in values.items() if value is not None}


def _without_ignored_keys(message: _Json) -> _Json:
    if _IGNORED_KEYS.isdisjoint(message):
        return message
    return {key: value for key, value in message.items() if key not in _IGNORED_KEYS}


def _typed(holder: _Json, key: str, kind: type, path: str) -> Any:
    """Return the value under a key, or None if it is missing. vLLM refuses one of another type."""
    if (value := holder.get(key)) is not None and type(value) is not kind:
        raise refusal(f"{path}.{key}", f"must be of type {_JSON_TYPES[kind]}")
    return value


def _tools(tools: Sequence[Tool]) -> list[_Json] | None:
    """Templates print tools, so the order of the keys is part of the prompt."""
    return [*map(_tool, tools)] or None


def _tool(tool: Tool) -> _Json:
    whole, path = tool.definition, f"{tool.path}.function"
    given = whole.get("function")
    is_function = whole.get("type", "function") == "function" and not tool.is_custom
    if not is_function or type(given) is not dict or tool.name is None:
        raise refusal(tool.path, "must be a function with a name")
    function = {
        "name": tool.name,
        "description": _typed(given, "description", str, path),
        "parameters": _typed(given, "parameters", dict, path),
    }
    if "strict" not in given and "defer_loading" not in given and "defer_loading" not in whole:
        return {"type": "function", "function": function}
    outer = _typed(whole, "defer_loading", bool, tool.path)
    inner = _typed(given, "defer_loading", bool, path)
    function |= _given(
        strict=_typed(given, "strict", bool, path), defer_loading=outer if inner is None else inner
    )
    return {"type": "function", "function": function} | _given(defer_loading=outer)


def _message(given: Message, as_parts: bool) -> _Json:
    role, unknown = given.role, given.extras.unknown
    content: object = given.content
    if as_parts and role != "tool":
        content = [{"type": "text", "text": text} for text in _texts(given)]
    elif not content or type(content) is not str or role == "system":
        texts = _texts(given)
        content = "\n".join(texts if as_parts else filter(None, texts))
    message: _Json = {"role": role, "content": content}
    if unknown:  # The parser leaves these there only if they are not strings.
        for key in "name", "refusal", "tool_call_id":
            _typed(unknown, key, str, given.path)
    if role == "assistant":
        if given.calls:
            message["tool_calls"] = [*map(_call, given.calls)]
        # If the two keys differ, vLLM prefers this one.
        if (reasoning := unknown.get("reasoning", given.reasoning)) is not None:
            message["reasoning"] = message["reasoning_content"] = reasoning
    elif role == "tool" and given.call_id is not None:
        message["tool_call_id"] = given.call_id
    if given.name is not None:
        message["name"] = given.name
    if role == "developer":
        tools = _typed(unknown, "tools", list, given.path) or []
        if not all(type(tool) is dict for tool in tools):
            raise refusal(f"{given.path}.tools", "must be a list of objects")
        message["tools"] = _tools(parse_tools(tools))
    return message


def _texts(message: Message) -> list[str]:
    match message.content:
        case None:
            texts = []
        case str(text):
            texts = [text]
        case Data(list(items)):  # vLLM also takes a string for a part, and a part with no type.
            texts = [_text(item, f"{message.path}.content[{n}]") for n, item in enumerate(items)]
        case Data():
            raise refusal(f"{message.path}.content", "must be a string or a list of parts")
        case parts:
            texts = [_text(part, part.path) for part in parts]
    if message.role != "system":
        return texts
    kept = (
        text.partition("\n")[2] or None if text.startswith(_BILLING_LINE) else text
        for text in texts
    )
    return [text for text in kept if text is not None]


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
        only = "only text is rendered: the ids of images and audio depend on the model's processor"
        raise refusal(path, f"is of type {kind[:100]!r}, but {only}")
    if not isinstance(value := fields.get(key), str):
        raise refusal(path, f"has no {key}")
    return value


def _call(call: ToolCall) -> _Json:
    unknown = call.extras.unknown
    if call.form == "flat" or call.is_custom or "type" in unknown:
        raise refusal(call.path, "must be of type function, and have a function")
    if unknown:
        _typed(unknown, "id", str, call.path)
    arguments = call.arguments if type(call.arguments) is dict else {}
    whole = {"type": "function", "function": {"name": call.name, "arguments": arguments}}
    return whole if call.id is None else {"id": call.id} | whole


def _names_developer(source: str) -> bool:
    return '"developer"' in source or "'developer'" in source


def _without_developer(messages: list[_Json]) -> list[_Json]:
    """Its messages become the system's, and then all of those become one, which goes first."""
    system = [message for message in messages if message["role"] in ("system", "developer")]
    rest = [message for message in messages if message["role"] not in ("system", "developer")]
    if len(system) == 1 and (first := messages[0]) is system[0]:
        del first["tools"]
        return [first | {"role": "system"}, *rest]
    contents = (message["content"] for message in system)
    texts = (c if isinstance(c, str) else "\n".join(part["text"] for part in c) for c in contents)
    return [{"role": "system", "content": "\n\n".join(filter(None, texts))}, *rest]
