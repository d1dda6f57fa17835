"""Parses the conversation of a request to OpenAI's Responses API.

That API lists an assistant's reasoning, its text and each of its calls as separate items.
`parse_items` makes a message of each item, and `merged` joins the messages of one turn:

    reasoning, message, function_call, function_call_output  become  assistant, tool

The structs use the API's own field names, so a server can decode a request straight into them.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from tokenwire.engine._conversation.openai import parse_arguments, parse_tool
from tokenwire.engine._conversation.values import (
    TEXT_KEYS,
    Json,
    Message,
    Part,
    PathError,
    Tool,
    ToolCall,
    required_string,
)

_ROLES = "user", "assistant", "system", "developer"
# Each member's full name repeats the name of its namespace. Without this limit, the names could
# take far more memory than the request does.
_LONGEST_NAMESPACE = 256


class ContentPart(Struct, gc=False):
    """One part of an item's `content`, `summary` or `output`."""

    type: str = "text"
    text: str | None = None
    refusal: str | None = None


class Item(Struct, gc=False):
    """One item of `input`, of any type. Each type uses a few of these fields."""

    type: str = "message"
    role: str | None = None
    content: str | list[ContentPart] | None = None
    status: str | None = None
    summary: list[ContentPart] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    namespace: str | None = None
    name: str | None = None
    arguments: str | Json | None = None
    input: str | None = None
    output: str | list[ContentPart] | None = None


class ToolDefinition(Struct, gc=False):
    """One item of a request's `tools`, of any type. Each type uses a few of these fields."""

    type: str
    name: str | None = None
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    defer_loading: bool | None = None
    # The format that a custom tool's input must follow, such as a grammar.
    format: Json | None = None
    # The members of a namespace.
    tools: "list[ToolDefinition] | None" = None
    # Who runs a search for tools: "client" or "server".
    execution: str | None = None


def parse_items(items: Sequence[Item]) -> list[Message]:
    """Return one message for each item."""
    return [_message(item, f"input[{index}]") for index, item in enumerate(items)]


def merged(messages: Iterable[Message], *, keeps_calls_open: bool = False) -> list[Message]:
    """Join the messages of each assistant's turn. A second text or reasoning starts a new turn.

    With `keeps_calls_open`, a turn that has a call is never split, so the call's result follows it.
    """
    turns: list[list[Message]] = []
    has_text = has_reasoning = has_call = False
    for each in messages:
        is_text, is_reasoning = each.content is not None, each.reasoning is not None
        repeats = (is_text and has_text) or (is_reasoning and has_reasoning)
        is_same_role = turns and each.role == turns[-1][0].role == "assistant"
        if not is_same_role or (repeats and not (has_call and keeps_calls_open)):
            turns.append([])
            has_text = has_reasoning = has_call = False
        turns[-1].append(each)
        has_text, has_reasoning = has_text or is_text, has_reasoning or is_reasoning
        has_call = has_call or bool(each.calls)
    return [turn[0] if len(turn) == 1 else _as_one(turn) for turn in turns]


def flat_tools(tools: Sequence[ToolDefinition]) -> Iterator[tuple[str, ToolDefinition]]:
    """Yield each tool with its path, replacing a namespace by its members.

    The member `read` of the namespace `files` is named `files__read`.
    """
    for index, tool in enumerate(tools):
        path = f"tools[{index}]"
        if tool.type != "namespace":
            yield path, tool
            continue
        namespace = required_string(tool.name, path, "name")
        if len(namespace) > _LONGEST_NAMESPACE:
            raise PathError(f"{path}.name", f"must have at most {_LONGEST_NAMESPACE} characters")
        for number, member in enumerate(tool.tools or ()):
            at = f"{path}.tools[{number}]"
            name = _full_name(namespace, required_string(member.name, at, "name"))
            yield at, replace(member, name=name)


def members(tools: Sequence[ToolDefinition]) -> dict[str, tuple[str, str]]:
    """Map each member's full name to its two parts, as `files__read` to `("files", "read")`."""
    return {
        _full_name(tool.name, member.name): (tool.name, member.name)
        for tool in tools
        if tool.type == "namespace" and tool.name
        for member in tool.tools or ()
        if member.name
    }


def parse_flat_tool(path: str, tool: ToolDefinition) -> Tool:
    """Return a tool in the shape that templates take. A tool that OpenAI hosts gets no name."""
    if tool.type not in ("function", "custom"):
        return Tool(None, None, {"type": tool.type}, path)
    name = required_string(tool.name, path, "name")
    if tool.type == "custom":
        custom = {"name": name, "description": tool.description, "format": tool.format}
        return parse_tool({"type": "custom", "custom": custom}, path)
    return Tool.of_function(
        path,
        name,
        description=tool.description,
        parameters=tool.parameters,
        strict=tool.strict,
        defer_loading=tool.defer_loading,
    )


def _message(item: Item, path: str) -> Message:
    match item.type:
        case "message":
            if item.role not in _ROLES:
                raise PathError(f"{path}.role", f"must be one of {', '.join(_ROLES)}")
            return Message(item.role, _content(item.content, f"{path}.content"), path)
        case "reasoning":
            if isinstance(item.content, str):
                raise PathError(f"{path}.content", "must be a list of parts")
            texts = [part.text or "" for part in item.content or item.summary or ()]
            return Message("assistant", None, path, reasoning="\n".join(texts))
        case "function_call" | "custom_tool_call":
            return Message("assistant", None, path, calls=(_call(item, path),))
        case "function_call_output" | "custom_tool_call_output":
            id = required_string(item.call_id, path, "call_id")
            return Message("tool", _content(item.output, f"{path}.output"), path, call_id=id)
    raise PathError(path, f"is of type {item.type[:100]!r}, which is not supported")


def _call(item: Item, path: str) -> ToolCall:
    name = _full_name(item.namespace, required_string(item.name, path, "name"))
    id = required_string(item.call_id, path, "call_id")
    if item.type == "custom_tool_call":
        return ToolCall(name, {"input": item.input or ""}, id, is_custom=True, path=path)
    text = required_string(item.arguments, path, "arguments")
    arguments, is_lost = parse_arguments(text)
    return ToolCall(name, arguments, id, text, is_lost, path=path)


def _as_one(turn: list[Message]) -> Message:
    """Join the messages of one assistant's turn into a single message."""
    contents = [each.content for each in turn if each.content is not None]
    if len(contents) > 1:
        listed = (each if type(each) is tuple else [Part("text", str(each))] for each in contents)
        contents = [tuple(chain.from_iterable(listed))]
    thoughts = [each.reasoning for each in turn if each.reasoning is not None]
    return replace(
        turn[0],
        content=contents[0] if contents else None,
        reasoning="\n".join(thoughts) if thoughts else None,
        calls=tuple(call for each in turn for call in each.calls),
    )


def _content(content: str | list[ContentPart] | None, path: str) -> str | tuple[Part, ...]:
    if content is None:
        raise PathError(path, "must be a string or a list of parts")
    if isinstance(content, str):
        return content
    return tuple(_part(part, f"{path}[{index}]") for index, part in enumerate(content))


def _part(part: ContentPart, path: str) -> Part:
    if not (key := TEXT_KEYS.get(part.type)):
        return Part(part.type, None, path)
    return Part(part.type, required_string(getattr(part, key), path, key), path)


def _full_name(namespace: str | None, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name
