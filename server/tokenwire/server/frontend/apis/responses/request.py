"""Reads a request to the Responses API."""

from typing import Any, Literal

from msgspec import Raw, Struct, structs

from tokenwire.engine.unstable import Message, responses, spend
from tokenwire.server.core import costs
from tokenwire.server.core.json_fields import read_json
from tokenwire.server.core.tasks import Bytes
from tokenwire.server.errors import refusal
from tokenwire.server.frontend.apis import fields
from tokenwire.server.frontend.apis.reasoning import decode_reasoning
from tokenwire.server.frontend.requests import ChatRequest, Json, ToolChoice

# A response repeats these fields of its request. The values are the defaults for unset fields.
_REPEATED = {
    "instructions": b"null",
    "max_output_tokens": b"null",
    "metadata": b"{}",
    "parallel_tool_calls": b"true",
    "reasoning": b"null",
    "temperature": b"null",
    "text": b'{"format":{"type":"text"}}',
    "tool_choice": b'"auto"',
    "tools": b"[]",
    "top_p": b"null",
    "truncation": b'"disabled"',
}
_STATEFUL = "previous_response_id", "conversation", "prompt"


class ResponseOptions(Struct):
    """What the writer needs to know of a Responses request."""

    # The JSON of each field that the response repeats.
    repeated: dict[str, bytes]
    # For each tool in a namespace, by its full name: the namespace and the tool's own name.
    members: dict[str, tuple[str, str]]
    # Whether the caller asked for reasoning in `encrypted_content` too.
    encodes_reasoning: bool


class _Reasoning(Struct):
    effort: fields.Effort | None = None
    mode: Literal["standard"] | None = None


class _Format(Struct):
    type: Literal["text", "json_object", "json_schema"]
    schema: Json | None = None


class _Text(Struct):
    format: _Format | None = None
    verbosity: str | None = None


class Body(fields.CommonFields, kw_only=True):
    """The JSON body of a Responses request."""

    input: str | list[responses.Item] | None = None
    instructions: str | None = None
    tools: list[responses.ToolDefinition] | None = None
    tool_choice: Literal["none", "auto", "required"] | Json | None = None
    parallel_tool_calls: bool | None = None
    max_output_tokens: fields.Positive | None = None
    reasoning: _Reasoning | None = None
    text: _Text | None = None
    truncation: Literal["auto", "disabled"] | None = None
    include: list[str] | None = None
    top_logprobs: fields.TopLogprobs | None = None
    # These fields are declared only so that they can be refused.
    background: Any = None
    context_management: Any = None
    conversation: Any = None
    moderation: Any = None
    previous_response_id: Any = None
    prompt: Any = None
    # `parse` sets this, whatever the caller sent under its name.
    repeated: Any = None


def parse(raw: Bytes) -> Body:
    """Parse a body, and keep the raw JSON of the fields that the response must repeat."""
    body: Body = read_json(raw, Body)
    sent = read_json(raw, dict[str, Raw])
    given = {name: bytes(sent[name]) for name in _REPEATED if name in sent}
    for name, value in given.items():
        if value.decode(errors="ignore").encode() != value:
            raise refusal(name, "is not UTF-8")
    # An event must be one line. JSON has raw line breaks only as white space, so they can go.
    body.repeated = _REPEATED | {
        name: value.translate(None, b"\r\n") for name, value in given.items() if value != b"null"
    }
    return body


def read(body: Body) -> ChatRequest:
    """Convert a parsed body to a `ChatRequest`, and refuse any field that is not supported."""
    for name in _STATEFUL:
        if getattr(body, name):
            raise refusal(name, "is not supported: nothing is stored, so send the whole input")
    body.refuse("background", "context_management", "moderation")
    text, include = body.text or _Text(), body.include or []
    fields.check_verbosity(text.verbosity, "text.verbosity")
    format, effort = text.format or _Format("text"), (body.reasoning or _Reasoning()).effort
    has_logprobs = body.top_logprobs or "message.output_text.logprobs" in include
    flat = [responses.parse_flat_tool(*each) for each in responses.flat_tools(body.tools or ())]
    members = responses.members(body.tools or ())
    options = body.options(
        _tool_choice(body, members),
        max_tokens=body.max_output_tokens,
        top_logprobs=(body.top_logprobs or 0) if has_logprobs else None,
        schema=fields.json_schema(format.type, format.schema, "text.format"),
    )
    return ChatRequest(
        messages=_messages(body),
        # The tools that OpenAI hosts have no name, and Codex lists some in every request.
        tools=[tool for tool in flat if tool.name is not None],
        options=options,
        keywords=body.chat_template_kwargs,
        effort=effort,
        thinks=fields.thinks_at(effort),
        truncates=body.truncation == "auto",
        response_options=ResponseOptions(
            body.repeated, members, "reasoning.encrypted_content" in include
        ),
    )


def _messages(body: Body) -> list[Message]:
    given = body.input or []
    items = [responses.Item(role="user", content=given)] if isinstance(given, str) else given
    spend(len(items) * costs.MESSAGE)
    messages = responses.parse_items([*map(_with_reasoning, items)])
    messages = responses.merged(messages, keeps_calls_open=True)
    if body.instructions:
        messages.insert(0, Message("system", body.instructions, "instructions"))
    if not messages:
        raise refusal("input", "must hold at least one item")
    return messages


def _with_reasoning(item: responses.Item) -> responses.Item:
    """Return the item with its `encrypted_content` decoded, if it has no other content."""
    if not item.content and (reasoning := decode_reasoning(item.encrypted_content)):
        return structs.replace(item, content=[responses.ContentPart(text=reasoning)])
    return item


def _tool_choice(body: Body, members: dict[str, tuple[str, str]]) -> ToolChoice:
    plain = {tool.name for tool in body.tools or ()}
    # A member of a namespace may be named with its namespace or without.
    full_names: dict[tuple[object, str], str] = {key: full for full, key in members.items()}
    full_names |= {(None, own): full for full, (_, own) in members.items() if own not in plain}

    def name_of(tool: object) -> str:
        match tool:
            case {"type": "function" | "custom", "name": str(name), **rest}:
                namespace = rest.get("namespace")
                return full_names.get((str(namespace) if namespace else None, name), name)
        raise refusal("tool_choice", "must be none, auto, required, allowed_tools, or a named tool")

    is_parallel, given = body.parallel_tool_calls is not False, body.tool_choice
    if not isinstance(given, dict):
        return ToolChoice(given or "auto", None, is_parallel)
    match given:
        case {"type": "allowed_tools", "mode": "auto" | "required" as mode, "tools": list(tools)}:
            return ToolChoice(mode, tuple(map(name_of, tools)), is_parallel)
    return ToolChoice("required", (name_of(given),), is_parallel)
