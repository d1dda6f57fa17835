"""From a request's body to its prompt. These jobs run on the loop or in a worker."""

import re
from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from tokenwire.engine import InputError, Tokenizer, UnsupportedError
from tokenwire.engine.unstable import (
    Conversation,
    Message,
    OmissionError,
    Tool,
    chat_profile,
    conversation_ids,
    decimals,
    model_notes,
)
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.json_fields import read_json, write_json
from tokenwire.server.core.routes import Context, max_model_len, model_job
from tokenwire.server.core.tasks import Job
from tokenwire.server.errors import refusal
from tokenwire.server.frontend.apis.chat_completions import request as chat_completions
from tokenwire.server.frontend.apis.messages import request as messages
from tokenwire.server.frontend.apis.responses import request as responses
from tokenwire.server.frontend.errors import prompt_too_long
from tokenwire.server.frontend.requests import Json, Prepared, Request

_Read = Callable[[Any], Request]

# Enough ids to hold any template's generation prompt.
_PROMPT_END = 256
# A forced name becomes part of the prompt, so it must not be able to spell a marker.
_PLAIN_NAME = re.compile(r"\w[\w.:/-]{0,511}")
# The variables by which templates turn reasoning on and off.
_THINKING = "enable_thinking", "thinking"


def _prepare(read: _Read, entry: Entry, body: Any, context: Context) -> tuple[Any, Prepared]:
    tokenizer, request = entry.tokenizer, _checked(read(body))
    wishes, openings = request.wishes, _openings(entry.tokenizer, request)
    wishes.sampling = model_notes(tokenizer).sampling | wishes.sampling
    if request.thinks is False and not request.continues:
        wishes.reasoning_budget = 0  # Some templates have no way to turn reasoning off.

    ids, limit = _prompt(tokenizer, request), wishes.max_tokens
    if length := max_model_len(tokenizer, context.max_model_len):
        if request.truncates:
            ids = _truncated(tokenizer, request, ids, length)
        if len(ids) >= length:
            raise prompt_too_long(f"{len(ids)} tokens > {length - 1} maximum")
        limit = min(limit or length, length - len(ids))

    # No text has more ids than bytes.
    prefill = len(write_json(request.messages[-1])) if request.continues else 0
    tools = [{"name": tool.name, "parameters": tool.parameters} for tool in request.tools]
    return ids, Prepared(
        wishes=wishes,
        style=request.style,
        model=context.model,
        prompt_tokens=len(ids),
        prompt_end=ids[-_PROMPT_END - prefill :].tolist(),
        tools_json=write_json(tools).decode() if tools else "",
        custom_tools=frozenset(str(tool.name) for tool in request.tools if tool.is_custom),
        limit=limit,
        openings=openings,
    )


def _count(entry: Entry, body: messages.Body, _: Context) -> tuple[Json, int]:
    count = len(_prompt(entry.tokenizer, _checked(messages.read(body))))
    return {"input_tokens": count}, count


def _checked(request: Request) -> Request:
    """Refuse what cannot be honoured, and list the tools that may be called if any may not."""
    for message in request.messages:
        if isinstance(message.content, tuple):
            _refuse_media(message)
    choice, names = request.wishes.tool_choice, [*map(_name, request.tools)]
    if not set(choice.names or ()).issubset(names):
        raise refusal("tool_choice", "names a tool that is not in tools")
    if choice.mode == "none":
        choice.names = ()
    elif choice.mode == "required" and choice.names is None:
        choice.names = tuple(names)
    return request


def _refuse_media(message: Message) -> None:
    assert isinstance(message.content, tuple)
    for part in message.content:
        if part.text is None:
            raise refusal(part.path, f"is of type {part.kind[:100]!r}, but only text is supported")


def _name(tool: Tool) -> str:
    if not tool.name:
        raise refusal(tool.path, "must be a tool with a name, which the caller runs")
    return tool.name


def _openings(tokenizer: Tokenizer, request: Request) -> tuple[str, ...]:
    """Return the texts to force on the model, one after another, until it does as it must."""
    choice = request.wishes.tool_choice
    if choice.mode != "required" and request.wishes.schema is None:
        return ()
    if request.continues:
        raise refusal("messages", "cannot end in a reply to continue if a call or JSON is required")
    format = chat_profile(tokenizer, has_tools=bool(request.tools)).reply_format
    if choice.mode != "required":
        return (format.content_opening,)
    names = choice.names or ()
    if not (first := next(filter(_PLAIN_NAME.fullmatch, names), None)):
        raise refusal("tool_choice", "requires a call, so it needs a tool whose name is one word")
    if not format.calls:
        raise UnsupportedError("this tokenizer's chat template does not show how to write a call")
    calls = format.calls[0]
    openings = [calls.opening()] * (len(names) > 1) + [named := calls.opening(first)]
    if named.endswith(first):  # The model could go on to a longer name.
        schema = next(tool.parameters for tool in request.tools if tool.name == first)
        has_arguments = isinstance(schema, dict) and bool(schema.get("properties"))
        openings.append(named + calls.past_name(has_arguments=has_arguments))
    return tuple(openings)


def _prompt(tokenizer: Tokenizer, request: Request, max_tokens: int | None = None) -> "array[int]":
    choice, tools = request.wishes.tool_choice, request.tools
    # Unless a call is forced, only hiding a tool keeps the model from calling it.
    if choice.mode != "required" and choice.names is not None:
        allowed = set(choice.names)
        tools = [tool for tool in tools if tool.name in allowed]
    try:
        return conversation_ids(
            tokenizer,
            Conversation(tuple(request.messages), tuple(tools)),
            template_kwargs=_keywords(tokenizer, request, has_tools=bool(tools)) or None,
            continue_final_message=request.continues,
            max_tokens=max_tokens,
        )
    except OmissionError as error:
        raise InputError(f"this model's chat template has no place for {error.args[0]}") from None


def _keywords(tokenizer: Tokenizer, request: Request, *, has_tools: bool) -> Json:
    """Return the template's variables. The caller's own override those that we work out."""
    keywords: Json = {} if request.thinks is None else dict.fromkeys(_THINKING, request.thinks)
    if request.thinks is False:
        knows_none = "none" in chat_profile(tokenizer, has_tools=has_tools).syntax.tested
        keywords["reasoning_effort"] = "none" if knows_none else "low"
    elif request.effort:
        keywords["reasoning_effort"] = request.effort
    return keywords | (request.keywords or {})


def _truncated(
    tokenizer: Tokenizer, request: Request, ids: "array[int]", length: int
) -> "array[int]":
    """Drop the oldest turns of a prompt that does not fit, until there is room for a reply."""
    if len(ids) >= length:
        room = min(request.wishes.max_tokens or length // 8, length // 2)
        with suppress(InputError):  # Even the last turn is too long.
            return _prompt(tokenizer, request, length - room)
    return ids


def _job(parse: Callable[..., Any], read: _Read) -> Job[Any, Any]:
    return model_job(parse, partial(_prepare, read), _as_json)


def _as_json(ids: "array[int] | None") -> bytes:
    return bytes(decimals(ids)) if ids else b""


CHAT_COMPLETIONS = _job(partial(read_json, schema=chat_completions.Body), chat_completions.read)
MESSAGES = _job(partial(read_json, schema=messages.Body), messages.read)
RESPONSES = _job(responses.parse, responses.read)
COUNT_TOKENS = model_job(partial(read_json, schema=messages.Body), _count, write_json)
