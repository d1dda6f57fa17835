"""Reads a request to the Chat Completions API."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from tokenwire.engine.unstable import each_tool, parse_message, spend
from tokenwire.server.core import costs
from tokenwire.server.errors import refusal
from tokenwire.server.frontend.apis import fields
from tokenwire.server.frontend.requests import ChatRequest, Json, ToolChoice


class ResponseOptions(Struct):
    """The request's `stream_options`."""

    include_usage: bool | None = None


class _Schema(Struct):
    schema: Json | None = None


class _Format(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None


class Body(fields.CommonFields, kw_only=True):
    """The JSON body of a Chat Completions request."""

    messages: Annotated[list[Json], Meta(min_length=1)]
    tools: list[Json] | None = None
    tool_choice: Literal["none", "auto", "required"] | Json | None = None
    parallel_tool_calls: bool | None = None
    response_format: _Format | None = None
    n: Annotated[int, Meta(ge=1, le=128)] | None = None
    max_tokens: fields.Positive | None = None
    max_completion_tokens: fields.Positive | None = None
    stop: str | list[fields.NotEmpty] | None = None
    logprobs: bool | None = None
    top_logprobs: fields.TopLogprobs | None = None
    stream_options: ResponseOptions | None = None
    reasoning_effort: fields.Effort | None = None
    # These three are vLLM's.
    thinking_token_budget: Annotated[int, Meta(ge=0)] | None = None
    continue_final_message: bool | None = None
    add_generation_prompt: bool | None = None
    # These fields are declared only so that unsupported values can be refused.
    modalities: list[Literal["text"]] | None = None
    verbosity: str | None = None
    audio: Any = None
    function_call: Any = None
    functions: Any = None
    moderation: Any = None
    web_search_options: Any = None


def read(body: Body) -> ChatRequest:
    """Convert a parsed body to a `ChatRequest`, and refuse any field that is not supported."""
    body.refuse("audio", "function_call", "functions", "moderation", "web_search_options")
    fields.check_verbosity(body.verbosity, "verbosity")
    if body.top_logprobs and not body.logprobs:
        raise refusal("top_logprobs", "needs logprobs to be true")
    if body.add_generation_prompt is False and not body.continue_final_message:
        raise refusal("add_generation_prompt", "can be false only with continue_final_message")
    format = body.response_format or _Format("text")
    schema = format.json_schema.schema if format.json_schema else None
    options = body.options(
        _tool_choice(body.tool_choice, body.parallel_tool_calls is not False),
        n=body.n or 1,
        max_tokens=body.max_completion_tokens or body.max_tokens,
        stop_strings=[body.stop] if body.stop and isinstance(body.stop, str) else body.stop or [],
        top_logprobs=(body.top_logprobs or 0) if body.logprobs else None,
        schema=fields.json_schema(format.type, schema, "response_format.json_schema"),
        reasoning_budget=body.thinking_token_budget,
    )
    spend(len(body.messages) * costs.MESSAGE)
    return ChatRequest(
        messages=[parse_message(each, f"messages[{n}]") for n, each in enumerate(body.messages)],
        tools=[*each_tool(body.tools or ())],
        options=options,
        keywords=body.chat_template_kwargs,
        effort=body.reasoning_effort,
        thinks=fields.thinks_at(body.reasoning_effort),
        continues=bool(body.continue_final_message),
        response_options=body.stream_options or ResponseOptions(),
    )


def _tool_choice(given: Any, is_parallel: bool) -> ToolChoice:
    if not isinstance(given, dict):
        return ToolChoice(given or "auto", None, is_parallel)
    match given:
        case {"allowed_tools": {"mode": "auto" | "required" as mode, "tools": list(tools)}}:
            return ToolChoice(mode, tuple(map(_name, tools)), is_parallel)
    return ToolChoice("required", (_name(given),), is_parallel)


def _name(tool: object) -> str:
    match tool:
        case {"function": {"name": str(name)}} | {"custom": {"name": str(name)}}:
            return name
    raise refusal("tool_choice", "must be none, auto, required, allowed_tools, or a named tool")
