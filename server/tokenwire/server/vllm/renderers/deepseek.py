"""Renders chats for DeepSeek's models as vLLM does, using our templates of their formats."""

from array import array
from collections.abc import Sequence
from itertools import groupby

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import Message, model_notes, verbatim
from tokenwire.server.errors import refusal
from tokenwire.server.vllm.chat import Json, VllmChat, texts_of, without_nulls
from tokenwire.server.vllm.renderers.spelling import message_json

_KEYWORDS = "thinking", "enable_thinking", "reasoning_effort", "drop_thinking"
# V4.1 points at places in an image with these tokens. They are the only added tokens that stay
# tokens in an assistant's text.
_GROUNDING = frozenset(
    f"<｜{slash}{name}｜>" for name in ("ref", "box", "point", "polygon") for slash in ("", "/")
)


def v32_ids(tokenizer: Tokenizer, chat: VllmChat) -> "array[int]":
    """Return the ids of a chat for DeepSeek V3.2."""
    given, variables = chat.parsed(), _variables(tokenizer, chat)
    _check_results(given)
    if variables.get("thinking") or variables.get("enable_thinking"):
        _check_reasoning(given)
    messages = [_message(each, as_parts=False) for each in given]
    for each in messages:
        if each["role"] == "developer":
            each.update(role="user", content=f"\n\n# The user's message is: {each['content']}")
    # vLLM writes the tools in a system message of their own, before the caller's.
    opening = [{"role": "system", "content": ""}] if chat.tools else []
    return _ids(tokenizer, chat, opening + messages, variables)


def v4_ids(tokenizer: Tokenizer, chat: VllmChat) -> "array[int]":
    """Return the ids of a chat for DeepSeek V4."""
    # For this model, vLLM ignores how the caller wants the prompt to end.
    ending = {"add_generation_prompt": True, "continue_final_message": False}
    variables = _variables(tokenizer, chat) | ending
    messages = [_message(each, as_parts=True) for each in chat.parsed()]
    return _ids(tokenizer, chat, messages, variables)


def v41_ids(tokenizer: Tokenizer, chat: VllmChat) -> "array[int]":
    """Return the ids of a chat for DeepSeek V4.1, with the caller's added tokens as plain text."""
    # vLLM gives this model the request's own parts, with none of them joined or dropped.
    messages = [
        _message(each, as_parts=False) | {"content": "\n\n".join(texts_of(each))}
        for each in chat.parsed()
    ]
    functions = [without_nulls(**tool["function"]) for tool in chat.tools or ()]
    tools = [{"function": each} for each in functions if not each.pop("defer_loading", False)]
    if functions and not tools:
        raise refusal("tools", "must hold at least one tool without defer_loading")
    variables = _variables(tokenizer, chat) | {"tools": tools}
    return _ids(tokenizer, chat, messages, variables, sanitizes=True)


def _ids(
    tokenizer: Tokenizer,
    chat: VllmChat,
    messages: list[Json],
    variables: Json,
    *,
    sanitizes: bool = False,
) -> "array[int]":
    if variables["continue_final_message"] and messages[-1]["role"] != "assistant":
        raise refusal("continue_final_message", "needs a final message of the assistant's")
    return verbatim(tokenizer).own_template_ids(
        messages,
        variables,
        sanitizes=sanitizes,
        assistant_tokens=_GROUNDING if sanitizes else frozenset(),
        split_special_tokens=chat.split_special_tokens,
    )


def _variables(tokenizer: Tokenizer, chat: VllmChat) -> Json:
    given = chat.variables(model_notes(tokenizer).template_kwargs)
    if given["tools"] is not chat.tools:
        raise refusal("chat_template_kwargs", "cannot hold tools for this model")
    return {name: given[name] for name in _KEYWORDS if name in given} | {
        "tools": chat.tools,
        "add_generation_prompt": chat.generates,
        "continue_final_message": chat.continues,
        "vllm_quirks": True,
    }


def _message(given: Message, *, as_parts: bool) -> Json:
    message = message_json(given, as_parts)
    if "task" in message or given.extras.unknown.get("tools"):
        raise refusal(given.path, "has a task or tools, which are not supported for this model")
    if given.role == "developer" and not any(texts_of(given)):
        raise refusal(f"{given.path}.content", "must not be empty")
    return message


def _check_results(messages: Sequence[Message]) -> None:
    """Require one result for each call, since V3.2 matches results to calls by position alone."""
    calls = 0
    for is_result, group in groupby(messages, lambda each: each.role == "tool"):
        run = [*group]
        if is_result and len(run) != calls:
            problem = "must be one of as many results as the message before them has calls"
            raise refusal(run[0].path, problem)
        calls = len(run[-1].calls)


def _check_reasoning(messages: Sequence[Message]) -> None:
    """Require reasoning or calls in each reply after the last user's or developer's message."""
    for message in reversed(messages):
        if message.role in ("user", "developer"):
            return
        if message.role == "assistant" and not (message.reasoning or message.calls):
            raise refusal(message.path, "must have reasoning or calls when the model is thinking")
