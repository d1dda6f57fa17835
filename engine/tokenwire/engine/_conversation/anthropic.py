"""Parses the conversation of a request to Anthropic's Messages API. For example,

    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "21 °C"},
                                 {"type": "text", "text": "Thanks"}]}

becomes a tool's message followed by a user's message. The structs use the API's own field names, so
a server can decode a request straight into them. Keys that mean nothing to a model are ignored.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from tokenwire.engine._conversation.values import (
    Json,
    Message,
    Part,
    PathError,
    Tool,
    ToolCall,
    required_string,
)

# Claude Code starts its system prompt with a line that begins like this, and changes that line in
# every request. The line means nothing to a model, and would keep an inference server from reusing
# any cached prefix.
BILLING_LINE = "x-anthropic-billing-header"


class ContentBlock(Struct, gc=False):
    """One content block of any type. Each type uses a few of these fields."""

    type: str
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    id: str | None = None
    name: str | None = None
    input: Json | None = None
    tool_use_id: str | None = None
    content: "str | list[ContentBlock] | None" = None
    is_error: bool | None = None


class MessageParam(Struct, gc=False):
    """One item of a request's `messages`."""

    role: Literal["user", "assistant", "system"]
    content: str | list[ContentBlock]


class ToolDefinition(Struct, gc=False):
    """One item of a request's `tools`."""

    name: str | None = None
    # Any type other than "custom" names a tool that Anthropic defines.
    type: str | None = None
    description: str | None = None
    input_schema: Json | None = None
    strict: bool | None = None
    defer_loading: bool | None = None


def parse_messages(
    system: str | list[ContentBlock] | None, turns: Sequence[MessageParam]
) -> tuple[Message, ...]:
    """Return a request's messages, with `system` as the first if there is one.

    A block such as an image becomes a part with no text.
    """
    if not turns:
        raise PathError("messages", "is empty; give at least one")
    messages = [Message("system", _content(system, "system"), "system")] if system else []
    for index, turn in enumerate(turns):
        messages += parse_turn(turn, f"messages[{index}]")
    return tuple(messages)


def parse_turn(turn: MessageParam, path: str) -> list[Message]:
    """Return one message for each tool result in a turn, and then one for the rest of the turn."""
    if isinstance(turn.content, str):
        return [Message(turn.role, turn.content, path)]
    return [*_of_blocks(turn.role, turn.content, path)]


def parse_tools(tools: Sequence[ToolDefinition]) -> tuple[Tool, ...]:
    """Return the tools in OpenAI's shape, which is the one that templates take.

    A tool that Anthropic defines gets no name.
    """
    return tuple(_tool(tool, f"tools[{index}]") for index, tool in enumerate(tools))


def _of_blocks(role: str, blocks: list[ContentBlock], path: str) -> Iterator[Message]:
    parts, calls, thoughts, has_results = [], [], [], False
    for index, block in enumerate(blocks):
        at = f"{path}.content[{index}]"
        match role, block.type:
            case "user", "tool_result":
                id = required_string(block.tool_use_id, at, "tool_use_id")
                content = _content(block.content or "", f"{at}.content")
                yield Message("tool", content, at, call_id=id)
                has_results = True
            case "assistant", "tool_use":
                name = required_string(block.name, at, "name")
                id = required_string(block.id, at, "id")
                calls.append(ToolCall(name, block.input or {}, id, path=at))
            case "assistant", "thinking":
                thoughts.append(required_string(block.thinking, at, "thinking"))
            case "assistant", "redacted_thinking":
                pass  # Only Anthropic can decrypt it.
            case _:
                parts.append(_part(block, at))
    if parts or not has_results:
        reasoning = "".join(thoughts) if thoughts else None
        yield Message(role, tuple(parts) or None, path, reasoning=reasoning, calls=tuple(calls))


def _content(content: str | list[ContentBlock], path: str) -> str | tuple[Part, ...]:
    if isinstance(content, str):
        return content
    return tuple(_part(block, f"{path}[{index}]") for index, block in enumerate(content))


def _part(block: ContentBlock, path: str) -> Part:
    text = required_string(block.text, path, "text") if block.type == "text" else None
    return Part(block.type, text, path)


def _tool(tool: ToolDefinition, path: str) -> Tool:
    if tool.type not in (None, "custom"):
        return Tool(None, None, {"type": tool.type}, path)
    if tool.input_schema is None:
        raise PathError(f"{path}.input_schema", "must be an object")
    return Tool.of_function(
        path,
        required_string(tool.name, path, "name"),
        description=tool.description,
        parameters=tool.input_schema,
        strict=tool.strict,
        defer_loading=tool.defer_loading,
    )
