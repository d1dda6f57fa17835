"""Renders chats for gpt-oss as vLLM does, using our template of the Harmony format."""

import json
from array import array
from collections.abc import Iterator, Sequence

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import Message, ToolCall, model_notes, verbatim
from tokenwire.server.errors import refusal
from tokenwire.server.vllm.chat import Json, VllmChat, reasoning_of, texts_of, without_nulls


def ids(tokenizer: Tokenizer, chat: VllmChat) -> "array[int]":
    """Return the ids of a chat for gpt-oss.

    For this model vLLM ignores all template keywords, including the operator's defaults, and always
    adds a generation prompt.
    """
    spell = _of_items if chat.api == "responses" else _of_chat
    variables = without_nulls(
        tools=chat.tools,
        reasoning_effort=chat.effort,
        add_generation_prompt=True,
        # vLLM can be given a fixed date in its environment, and the operator can match that here.
        current_date=model_notes(tokenizer).template_kwargs.get("current_date"),
    )
    return verbatim(tokenizer).own_template_ids(
        [*spell(chat.parsed())], variables, sanitizes=True, split_special_tokens=None
    )


def _of_chat(messages: Sequence[Message]) -> Iterator[Json]:
    """Yield our template's messages for a request to Chat Completions or to Messages."""
    # If an id is used twice, vLLM takes the last call with it, even for an earlier result.
    names = {call.id: call.name for message in messages for call in message.calls}
    for message in messages:
        if message.role != "assistant":
            yield _other(message, names.get(message.call_id, ""))
            continue
        texts = texts_of(message)
        reasoned = {"role": "assistant", "reasoning_content": reasoning_of(message)}
        if not message.calls:
            # An answer whose first part is empty counts as none.
            yield reasoned | {"content": _parts(texts) if texts and texts[0] else None}
            continue
        if any(texts):  # vLLM writes this before the reasoning.
            yield {"role": "assistant", "content": "".join(texts), "channel": "commentary"}
        yield reasoned | {"tool_calls": [*map(_call, message.calls)]}


def _of_items(messages: Sequence[Message]) -> Iterator[Json]:
    """Yield our template's messages for a request to Responses, which has one for each item."""
    names: dict[str | None, str] = {}
    for index, message in enumerate(messages):
        if message.calls:
            names |= {call.id: call.name for call in message.calls}
            yield {"role": "assistant", "tool_calls": [*map(_call, message.calls)]}
        elif message.reasoning is not None:
            channel = "analysis" if message.reasoning else None
            yield {"role": "assistant", "content": message.reasoning, "channel": channel}
        elif message.role == "assistant":
            yield {"role": "assistant", "content": _parts(texts_of(message)), "channel": "final"}
        elif message.role == "tool" and message.call_id not in names:
            raise refusal(f"{message.path}.call_id", "is not that of any call before it")
        elif message.role in ("user", "tool") or not index or any(texts_of(message)):
            yield _other(message, names.get(message.call_id, ""))


def _other(message: Message, name: str) -> Json:
    content = message.content if type(message.content) is str else _parts(texts_of(message))
    return {"role": message.role, "content": content, "name": name}


def _parts(texts: list[str]) -> list[Json]:
    return [{"text": text} for text in texts]


def _call(call: ToolCall) -> Json:
    """Return a call as JSON. Its arguments are the caller's own text, if they were sent as text."""
    if call.form == "flat" or call.is_custom:
        raise refusal(call.path, "must be of type function, and have a function")
    text = call.arguments_text
    if text is None:
        text = "" if call.arguments is None else json.dumps(call.arguments)
    return {"function": {"name": call.name, "arguments": text}}
