"""Reads requests to OpenAI's Chat Completions, and the chat fields of `/tokenize`."""

from typing import Any

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import spend
from tokenwire.server.core import costs
from tokenwire.server.errors import refusal
from tokenwire.server.vllm import schema
from tokenwire.server.vllm.chat import VllmChat, tools_json
from tokenwire.server.vllm.tool_choice import VllmToolChoice


def read(_: Tokenizer, request: Any) -> tuple[VllmChat, schema.GenerationFields, VllmToolChoice]:
    """Return a request's chat, its generation settings and its choice of tools."""
    return chat_of(request), request, _choice(request)


def chat_of(request: schema.ChatFields) -> VllmChat:
    """Check a request's chat fields, and return them as a chat whose messages are still JSON."""
    if not request.messages:
        raise refusal("messages", "must hold at least one message")
    keywords, continues = request.chat_template_kwargs, request.continue_final_message
    if request.chat_template or "chat_template" in (keywords or ()):
        raise refusal(
            "chat_template", "is refused: the server runs no template but the model's own"
        )
    if continues and request.add_generation_prompt:
        raise refusal("continue_final_message", "and add_generation_prompt cannot both be true")
    if request.documents is not None:
        keywords = (keywords or {}) | {"documents": request.documents}
    spend(len(request.messages) * costs.MESSAGE)
    return VllmChat(
        "chat",
        request.messages,
        tools_json(request.tools, "tools") if request.tools else None,
        keywords,
        request.reasoning_effort,
        generates=not continues and request.add_generation_prompt is not False,
        continues=continues,
        add_special_tokens=bool(request.add_special_tokens),
        split_special_tokens=request.split_special_tokens,
    )


def _choice(request: Any) -> VllmToolChoice:
    is_parallel = request.parallel_tool_calls is not False
    match request.tool_choice:
        case None:
            return VllmToolChoice("auto", None, is_parallel)
        case "none" | "auto" | "required" as mode:
            return VllmToolChoice(mode, None, is_parallel)
        case {"function": {"name": str(name)}}:
            return VllmToolChoice("required", name, is_parallel)
    raise refusal("tool_choice", "must be none, auto, required, or a function with a name")
