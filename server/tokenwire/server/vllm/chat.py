"""A chat request to its ids, by what vLLM does before it runs the template.

A router predicts an engine's cache from these ids. So our own adapting and sanitizing are left out.
The rules are those of vLLM's Python server. Like its Rust renderer, though, we join parts where the
template would print them as a Python list.
"""

import json
from array import array
from operator import attrgetter
from typing import Any

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import encode_verbatim, spend, template_source
from tokenwire.server.errors import refusal
from tokenwire.server.vllm.content import takes_parts
from tokenwire.server.vllm.schema import Call, Chat, Message, Part, Tool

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
_UNSET = None, "auto"
_MESSAGE_COST = 2.0
# As vLLM reads arguments, so with NaN and Infinity.
_parse_json = json.JSONDecoder().decode
_role = attrgetter("role")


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

    variables = _variables(request)
    source = template_source(tokenizer, has_tools=variables["tools"] is not None)
    as_parts = takes_parts(source)
    spend(len(request.messages) * _MESSAGE_COST)
    messages = [_message(each, n, as_parts) for n, each in enumerate(request.messages)]
    if "developer" in map(_role, request.messages) and not _names_developer(source):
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
    variables = {"tools": _tools(request.tools), "documents": None}
    if effort := request.reasoning_effort:
        variables["enable_thinking"] = effort != "none"
    if keywords := request.chat_template_kwargs:
        variables |= {name: value for name, value in keywords.items() if value not in _UNSET}
    if effort or request.documents is not None:
        variables |= _given(documents=request.documents, reasoning_effort=effort)
    return variables


def _given(**values: Any) -> _Json:
    return {key: value for key, value in values.items() if value is not None}


def _tools(tools: list[Tool] | None) -> Any:
    """Templates print them, so the order of the keys is part of the prompt."""
    return [*map(_tool, tools)] if tools else None


def _tool(tool: Tool) -> _Json:
    given = tool.function
    function = {
        "name": given.name,
        "description": given.description,
        "parameters": given.parameters,
    }
    if given.strict is given.defer_loading is tool.defer_loading is None:
        return {"type": "function", "function": function}
    deferred = tool.defer_loading if given.defer_loading is None else given.defer_loading
    flags = _given(strict=given.strict, defer_loading=deferred)
    whole = {"type": "function", "function": function | flags}
    return whole | _given(defer_loading=tool.defer_loading)


def _message(given: Message, index: int, as_parts: bool) -> _Json:
    role = given.role
    content: object = given.content
    if as_parts and role != "tool":
        content = [{"type": "text", "text": text} for text in _texts(given, index)]
    elif not content or type(content) is not str or role == "system":
        texts = _texts(given, index)
        content = "\n".join(texts if as_parts else filter(None, texts))
    message: _Json = {"role": role, "content": content}
    if role == "assistant":
        if given.tool_calls:
            message["tool_calls"] = [*map(_call, given.tool_calls)]
        reasoning = given.reasoning_content if given.reasoning is None else given.reasoning
        if reasoning is not None:
            message["reasoning"] = message["reasoning_content"] = reasoning
    elif role == "tool" and given.tool_call_id is not None:
        message["tool_call_id"] = given.tool_call_id
    if given.name is not None:
        message["name"] = given.name
    if role == "developer":
        message["tools"] = _tools(given.tools)
    return message


def _texts(message: Message, index: int) -> list[str]:
    content = message.content
    if not content and message.refusal and message.role == "assistant":
        content = message.refusal
    if isinstance(content, str):
        texts = [content]
    else:
        texts = [_text(part, index, n) for n, part in enumerate(content or ())]
    if message.role != "system":
        return texts
    kept = (
        text.partition("\n")[2] or None if text.startswith(_BILLING_LINE) else text
        for text in texts
    )
    return [text for text in kept if text is not None]


def _text(part: Part | str, index: int, n: int) -> str:
    if isinstance(part, str):
        return part
    key = _TEXT_KEYS.get(part.type)
    text: str | None = key and getattr(part, key)
    if text is None:
        only = (
            "but only text is rendered: the ids of images and audio depend on the model's processor"
        )
        problem = f"has no {key}" if key else f"is of type {part.type[:100]!r}, {only}"
        raise refusal(f"messages[{index}].content[{n}]", problem)
    return text


def _call(call: Call) -> _Json:
    arguments = call.function.arguments
    if isinstance(arguments, str):
        try:
            arguments = _parse_json(arguments)
        except (ValueError, RecursionError):
            arguments = None
    function = {
        "name": call.function.name,
        "arguments": arguments if type(arguments) is dict else {},
    }
    if call.id is None:
        return {"type": "function", "function": function}
    return {"id": call.id, "type": "function", "function": function}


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
