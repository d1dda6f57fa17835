"""Reads requests to OpenAI's Responses. A request that refers to stored state is refused."""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import Message, responses, spend
from tokenwire.server.core import costs
from tokenwire.server.errors import refusal
from tokenwire.server.vllm import schema
from tokenwire.server.vllm.chat import Json, VllmChat, tool_json
from tokenwire.server.vllm.renderers import is_harmony
from tokenwire.server.vllm.tool_choice import VllmToolChoice

_SETTINGS = (
    *("temperature", "top_k", "top_p", "min_p", "seed", "min_tokens", "thinking_token_budget"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty", "logit_bias", "watermarking"),
    *("stop", "stop_token_ids", "include_stop_str_in_output", "ignore_eos", "structured_outputs"),
    *("skip_special_tokens", "spaces_between_special_tokens", "stream", "priority", "request_id"),
    *("cache_salt", "kv_transfer_params", "ec_transfer_params", "vllm_xargs"),
)
_UNFINISHED = "in_progress", "incomplete"
_STATEFUL = "previous_response_id", "previous_input_messages", "prompt"
# Beside functions, these are the only tools that vLLM accepts for a model with Harmony's format.
_HARMONY_TOOLS = "function", "web_search_preview", "code_interpreter", "container"
# The arguments of the function that vLLM shows a model in place of a custom tool.
_CUSTOM_PARAMETERS = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The text payload for this tool."}},
    "required": ["input"],
    "additionalProperties": False,
}


def read(
    tokenizer: Tokenizer, request: schema.Responses
) -> tuple[VllmChat, schema.GenerationFields, VllmToolChoice]:
    """Return a request's chat, its generation settings and its choice of tools."""
    for name in _STATEFUL:
        if getattr(request, name) is not None:
            raise refusal(name, "is not supported: nothing is stored, so send the whole input")
    given = request.input
    items = [responses.Item(role="user", content=given)] if isinstance(given, str) else given
    if not items:
        raise refusal("input", "must hold at least one item")
    spend(len(items) * costs.MESSAGE)
    if is_harmony(tokenizer):
        _check_for_harmony(request, items)
        messages = responses.parse_items([replace(item, summary=None) for item in items])
    else:
        messages = responses.merged(responses.parse_items([*map(_simplified, items)]))
    if request.instructions or (request.instructions == "" and is_harmony(tokenizer)):
        messages.insert(0, Message("system", request.instructions, "instructions"))
    last = items[-1]
    continues = last.type in ("message", "reasoning") and last.status in _UNFINISHED
    chat = VllmChat(
        "responses",
        messages,
        [*_tools(request.tools)] if request.tools else None,
        request.chat_template_kwargs,
        request.reasoning.effort if request.reasoning else None,
        generates=not continues,
        continues=continues,
        add_special_tokens=True,
    )
    return chat, _generation(request), _choice(request)


def _simplified(item: responses.Item) -> responses.Item:
    """Return an item as vLLM reads it.

    vLLM keeps only the first part of an assistant's text or reasoning, and turns a call to a custom
    tool into a call to a function.
    """
    if item.type == "reasoning" and item.encrypted_content:
        raise refusal("input", "has encrypted reasoning, which only OpenAI can read")
    if item.type == "custom_tool_call":
        arguments = json.dumps({"input": item.input or ""})
        return replace(item, type="function_call", arguments=arguments)
    if isinstance(item.content, str):
        return item
    if item.type == "reasoning":
        return replace(item, content=(item.content or [])[:1], summary=(item.summary or [])[:1])
    if item.role == "assistant":
        return replace(item, content=(item.content[0].text or "") if item.content else "")
    return item


def _check_for_harmony(request: schema.Responses, items: list[responses.Item]) -> None:
    for index, tool in enumerate(request.tools or ()):
        if tool.type not in _HARMONY_TOOLS:
            raise refusal(f"tools[{index}]", "is of a type that vLLM refuses for this model")
    for index, item in enumerate(items):
        if item.type.startswith("custom_") or item.namespace:
            raise refusal(f"input[{index}]", "must be for a plain function with this model")


def _tools(tools: list[responses.ToolDefinition]) -> Iterator[Json]:
    """Yield the functions that a model is shown. It is not shown the tools that OpenAI hosts."""
    for path, given in responses.flat_tools(tools):
        if given.type == "tool_search" and given.execution == "client":
            raise refusal(path, "is a search for tools, which is not supported")
        tool = responses.parse_flat_tool(path, _as_function(path, given))
        if tool.name is not None:
            yield tool_json(tool)


def _as_function(path: str, tool: responses.ToolDefinition) -> responses.ToolDefinition:
    """Return a custom tool as the function that vLLM shows in its place. Others are unchanged."""
    if tool.type != "custom":
        return tool
    match tool.format:
        case {"type": "grammar", "syntax": str(syntax), "definition": str(grammar)}:
            rule = f"The `input` argument must match this {syntax} grammar:\n{grammar}"
            description: str | None = f"{tool.description}\n\n{rule}" if tool.description else rule
        case None | {"type": "text"}:
            description = tool.description
        case _:
            raise refusal(f"{path}.format", "must be text, or a grammar with a syntax")
    return replace(
        tool, type="function", description=description, parameters=_CUSTOM_PARAMETERS, strict=None
    )


def _generation(request: schema.Responses) -> schema.GenerationFields:
    generation = schema.only(request, _SETTINGS)
    generation.max_tokens = request.max_output_tokens
    generation.truncate_prompt_tokens = None if request.truncation == "disabled" else -1
    if "message.output_text.logprobs" in (request.include or ()):
        generation.logprobs, generation.top_logprobs = True, request.top_logprobs
    if request.text and (format := request.text.format):
        if request.structured_outputs is not None:
            raise refusal("structured_outputs", "and text.format cannot both be given")
        generation.response_format = {"type": format.type, "json_schema": {"schema": format.schema}}
    return generation


def _choice(request: schema.Responses) -> VllmToolChoice:
    is_parallel = request.parallel_tool_calls is not False
    match request.tool_choice:
        case str(mode):
            return VllmToolChoice(mode, None, is_parallel)
        case {"type": "function" | "custom", "name": str(name)}:
            return VllmToolChoice("required", _full_name(name, request.tools or []), is_parallel)
        case {"type": "allowed_tools"}:  # A grammar narrows the choice, whatever the mode is.
            return VllmToolChoice("required", None, is_parallel)
    raise refusal("tool_choice", "must be none, auto, required, allowed_tools, or a tool's name")


def _full_name(name: str, tools: list[responses.ToolDefinition]) -> str:
    """Return the full name of the tool that `tool_choice` names.

    A member of a namespace may be chosen by its short name, if no other tool has that name.
    """
    if any(tool.name == name for tool in tools):
        return name
    owners = [tool.name for tool in tools for member in tool.tools or () if member.name == name]
    return f"{owners[0]}__{name}" if len(owners) == 1 else name
