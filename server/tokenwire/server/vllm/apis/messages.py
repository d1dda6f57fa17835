"""Reads requests to Anthropic's Messages, which vLLM converts to Chat Completions."""

from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from tokenwire.engine import InputError, Tokenizer
from tokenwire.engine.unstable import BILLING_LINE, Message, Part, Tool, anthropic, spend
from tokenwire.server.core import costs
from tokenwire.server.errors import refusal
from tokenwire.server.vllm import schema
from tokenwire.server.vllm.chat import Json, VllmChat, texts_of, tool_json
from tokenwire.server.vllm.renderers import chat_prompt, keeps_later_system
from tokenwire.server.vllm.tool_choice import VllmToolChoice

_SETTINGS = (
    *("max_tokens", "min_tokens", "temperature", "top_k", "top_p", "watermarking", "stream"),
    *("cache_salt", "kv_transfer_params", "ec_transfer_params", "vllm_xargs"),
)
_USAGE = {"include_usage": True, "continuous_usage_stats": True}
_EFFORTS = "low", "medium", "high", "xhigh", "max"
_RESULT_BLOCKS = "text", "image", "tool_reference"
_LEAST_BUDGET = 1024
_least_efforts: WeakKeyDictionary[Tokenizer, str] = WeakKeyDictionary()


def read(
    tokenizer: Tokenizer, request: schema.Messages
) -> tuple[VllmChat, schema.GenerationFields, VllmToolChoice]:
    """Return a request's chat, its generation settings and its choice of tools."""
    spend(len(request.messages) * costs.MESSAGE)
    messages = anthropic.parse_messages(request.system, request.messages)
    has_later_system = any(turn.role == "system" for turn in request.messages)
    if has_later_system and not keeps_later_system(tokenizer):
        messages = _with_system_first(messages)
    tools = None if request.tools is None else [*map(_tool, anthropic.parse_tools(request.tools))]
    effort: str | None = request.output_config.effort if request.output_config else None
    if request.thinking and request.thinking.type in ("disabled", "between_tools"):
        effort = _least_effort(tokenizer)
    chat = VllmChat(
        "messages", [*_simplified(messages)], tools, request.chat_template_kwargs, effort
    )
    if not chat.messages:
        raise refusal("messages", "must hold some content")
    return chat, _generation(request), _choice(request.tool_choice)


def _with_system_first(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Join all the system messages into one at the start."""
    text = "".join(_instructions(each) for each in messages if each.role == "system")
    others = (each for each in messages if each.role != "system")
    return Message("system", text, "system"), *others


def _simplified(messages: Sequence[Message]) -> Iterator[Message]:
    """Yield the messages with no empty text blocks, and with strings where vLLM makes those."""
    for message in messages:
        if message.role == "system":
            if text := _instructions(message):
                yield replace(message, content=text)
        elif isinstance(message.content, str):
            yield message
        elif message.role == "tool":
            yield replace(message, content=_result(message))
        elif (texts := [*filter(None, texts_of(message))]) or message.role == "assistant":
            yield replace(message, content=tuple(Part("text", text) for text in texts) or None)


def _result(message: Message) -> str:
    """Return the text of a tool's result. vLLM skips blocks that it does not know, such as PDFs."""
    parts = message.content if isinstance(message.content, tuple) else ()
    known = tuple(part for part in parts if part.kind in _RESULT_BLOCKS)
    return "\n".join(texts_of(replace(message, content=known)))


def _instructions(message: Message) -> str:
    """Return a system message's text, without any block that starts with the billing line."""
    if message.path == "system" and isinstance(message.content, str):
        return message.content
    return "".join(text for text in texts_of(message) if not text.startswith(BILLING_LINE))


def _tool(tool: Tool) -> Json:
    if tool.name is None:
        raise refusal(tool.path, "must be a custom tool, and not one that Anthropic defines")
    tool.parameters.setdefault("type", "object")
    return tool_json(tool)


def _least_effort(tokenizer: Tokenizer) -> str:
    """Return the effort that turns thinking off: "none" if that has its own prompt, else "low"."""

    def prompt(effort: str) -> object:
        try:
            chat = VllmChat("chat", [Message("user", "Hi")], None, effort=effort)
            return chat_prompt(tokenizer, chat).ids
        except InputError:
            return None

    if tokenizer not in _least_efforts:
        without = prompt("none")
        is_heeded = without is not None and without not in map(prompt, _EFFORTS)
        _least_efforts[tokenizer] = "none" if is_heeded else "low"
    return _least_efforts[tokenizer]


def _generation(request: schema.Messages) -> schema.GenerationFields:
    generation = schema.only(request, _SETTINGS)
    if not request.max_tokens:
        raise refusal("max_tokens", "must be given, and be at least 1")
    generation.stop = request.stop_sequences
    generation.stream_options = _USAGE if request.stream else None
    if (thinking := request.thinking) and thinking.type == "enabled":
        # The prefill half of a split request is sent with one token, and never thinks.
        is_prefill = (request.kv_transfer_params or {}).get("do_remote_decode")
        budget = generation.thinking_token_budget = thinking.budget_tokens
        if budget < _LEAST_BUDGET or (budget >= request.max_tokens and not is_prefill):
            problem = f"must be at least {_LEAST_BUDGET}, and less than max_tokens"
            raise refusal("thinking.budget_tokens", problem)
    if (config := request.output_config) and config.format and config.format.schema:
        generation.structured_outputs = {"json": config.format.schema}
    return generation


def _choice(given: schema.AnthropicToolChoice | None) -> VllmToolChoice:
    if given is None:
        return VllmToolChoice("auto", None, is_parallel=True)
    if given.type == "tool" and not given.name:
        raise refusal("tool_choice.name", "must name a tool")
    name = given.name if given.type == "tool" else None
    mode = "required" if given.type in ("any", "tool") else given.type
    return VllmToolChoice(mode, name, not given.disable_parallel_tool_use)
