"""Reads a request to the Messages API."""

from typing import Any, Literal

from msgspec import Struct

from tokenwire.engine.unstable import BILLING_LINE, anthropic, spend
from tokenwire.server.core import costs
from tokenwire.server.errors import refusal
from tokenwire.server.frontend.apis import fields
from tokenwire.server.frontend.apis.reasoning import decode_reasoning
from tokenwire.server.frontend.requests import ChatRequest, Json, ToolChoice

_Content = str | list[anthropic.ContentBlock] | None


class ResponseOptions(Struct):
    """What the writer needs to know of a Messages request."""

    # Whether the caller gets reasoning only in a block's signature.
    omits_thinking: bool


class _Thinking(Struct):
    type: Literal["enabled", "adaptive", "disabled"]
    budget_tokens: fields.Positive | None = None
    display: str | None = None


class _ToolChoice(Struct):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class _Format(Struct):
    type: Literal["json_schema"]
    schema: Json


class _Output(Struct):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    format: _Format | None = None
    task_budget: Any = None


class _ContextManagement(Struct):
    edits: list[Json] | None = None


class Body(fields.CommonFields, kw_only=True):
    """The JSON body of a Messages request."""

    messages: list[anthropic.MessageParam]
    system: _Content = None
    tools: list[anthropic.ToolDefinition] | None = None
    tool_choice: _ToolChoice | None = None
    max_tokens: fields.Positive | None = None
    stop_sequences: list[fields.NotEmpty] | None = None
    thinking: _Thinking | None = None
    output_config: _Output | None = None
    # Anthropic's older name for `output_config.format`.
    output_format: _Format | None = None
    context_management: _ContextManagement | None = None
    # These fields are declared only so that they can be refused.
    compaction: Any = None
    container: Any = None
    mcp_servers: Any = None
    resumption: Any = None
    thread: Any = None


def read(body: Body) -> ChatRequest:
    """Convert a parsed body to a `ChatRequest`, and refuse any field that is not supported."""
    body.refuse("compaction", "container", "mcp_servers", "resumption", "thread")
    output, thinking = body.output_config or _Output(), body.thinking
    if output.task_budget:
        raise refusal("output_config.task_budget", "is not supported")
    _check_edits(body.context_management)
    format = output.format or body.output_format
    options = body.options(
        _tool_choice(body.tool_choice or _ToolChoice()),
        max_tokens=body.max_tokens,
        stop_strings=body.stop_sequences or [],
        schema=fields.json_schema(format.type, format.schema, "output_config") if format else b"",
        reasoning_budget=thinking and thinking.budget_tokens,
    )
    spend(len(body.messages) * costs.MESSAGE)
    for turn in body.messages:
        if not isinstance(turn.content, str):
            _inline_fields(turn.content)
    messages = [*anthropic.parse_messages(_without_billing_line(body.system), body.messages)]
    last = messages[-1]
    return ChatRequest(
        messages=messages,
        tools=[*anthropic.parse_tools(body.tools or ())],
        options=options,
        keywords=body.chat_template_kwargs,
        effort=output.effort,
        thinks=None if thinking is None else thinking.type != "disabled",
        continues=last.role == "assistant" and bool(last.content) and not last.calls,
        response_options=ResponseOptions(
            omits_thinking=bool(thinking and thinking.display == "omitted")
        ),
    )


def _tool_choice(given: _ToolChoice) -> ToolChoice:
    is_parallel = not given.disable_parallel_tool_use
    if given.type == "tool":
        return ToolChoice("required", (given.name,), is_parallel)
    return ToolChoice("required" if given.type == "any" else given.type, None, is_parallel)


def _check_edits(management: _ContextManagement | None) -> None:
    """Refuse every context edit except "keep all thinking", which Claude Code sends."""
    for edit in (management and management.edits) or ():
        keeps_all = edit.get("keep") in ("all", {"type": "all"})
        if not (keeps_all and str(edit.get("type")).startswith("clear_thinking")):
            raise refusal("context_management.edits", "is not supported")


def _without_billing_line(system: _Content) -> _Content:
    """Drop Claude Code's billing line, which varies and would defeat a prefix cache."""
    if isinstance(system, str):
        return system.partition("\n")[2] if system.startswith(BILLING_LINE) else system
    if system and (first := system[0]).text and first.text.startswith(BILLING_LINE):
        first.text = first.text.partition("\n")[2]
        return system if first.text else system[1:]
    return system


def _inline_fields(blocks: list[anthropic.ContentBlock]) -> None:
    """Move a block's encoded reasoning and its `is_error` flag into its text, in place."""
    for block in blocks:
        if block.type == "thinking" and not block.thinking:
            block.thinking = decode_reasoning(block.signature)
        elif block.is_error and isinstance(block.content, list) and block.content:
            if (first := block.content[0]).text is not None:
                first.text = _as_error(first.text)
        elif block.is_error:
            block.content = _as_error(block.content if isinstance(block.content, str) else "")


def _as_error(text: str) -> str:
    """Put `Error: ` before a tool's result, unless the result's start already has that word.

    No template has a place for `is_error`, so the text itself must say so.
    """
    return text if "error" in text[:32].lower() else f"Error: {text}".rstrip()
