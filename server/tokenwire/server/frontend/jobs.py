"""From a request's body to its prompt. These jobs run on the loop or in a worker."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from tokenwire.engine.unstable import decimals, model_notes
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.json_fields import read_json, write_json
from tokenwire.server.core.routes import Context, max_model_len, model_job
from tokenwire.server.core.tasks import Job
from tokenwire.server.frontend.apis.chat_completions import request as chat_completions
from tokenwire.server.frontend.apis.messages import request as messages
from tokenwire.server.frontend.apis.responses import request as responses
from tokenwire.server.frontend.checking import checked
from tokenwire.server.frontend.errors import prompt_too_long
from tokenwire.server.frontend.prompts import THINKING, prompt_of, truncated
from tokenwire.server.frontend.requests import Json, Prepared, Request
from tokenwire.server.frontend.steering import openings_for

_Read = Callable[[Any], Request]

# Enough ids to hold any template's generation prompt.
_PROMPT_END = 256
# The limit for a reply if neither the request nor the model sets one.
_LONGEST_REPLY = 2**20


def _prepare(read: _Read, entry: Entry, body: Any, context: Context) -> tuple[Any, Prepared]:
    tokenizer, request = entry.tokenizer, checked(read(body))
    options, openings = request.options, openings_for(tokenizer, request)
    options.sampling = model_notes(tokenizer).sampling | options.sampling
    is_turned_on = any(map((request.keywords or {}).get, THINKING))
    if request.thinks is False and not (is_turned_on or request.continues):
        options.reasoning_budget = 0  # Some templates have no way to turn reasoning off.

    ids, limit = prompt_of(tokenizer, request), options.max_tokens or _LONGEST_REPLY
    if length := max_model_len(tokenizer, context.max_model_len):
        if request.truncates and len(ids) >= length:
            ids = truncated(tokenizer, request, length) or ids
        if len(ids) >= length:
            raise prompt_too_long(f"{len(ids)} tokens > {length - 1} maximum")
        limit = min(limit, length - len(ids))

    # A message that is continued is part of the reply, and has at most one id for each byte.
    continued_ids = len(write_json(request.messages[-1])) if request.continues else 0
    tools = [{"name": tool.name, "parameters": tool.parameters} for tool in request.tools]
    prompt = decimals(ids)
    # What a response repeats of its request is also in two of a stream's first events.
    repeated = 3 * len(msgspec.msgpack.encode(request.response_options))
    return prompt, Prepared(
        options=options,
        response_options=request.response_options,
        model=context.model,
        prompt_tokens=len(ids),
        prompt_end=ids[-_PROMPT_END - continued_ids :].tolist(),
        tools_json=write_json(tools).decode() if tools else "",
        custom_tools=frozenset(str(tool.name) for tool in request.tools if tool.is_custom),
        limit=limit,
        openings=openings,
        size=len(prompt) + len(options.schema) + len(options.logit_bias) + repeated,
    )


def _count(entry: Entry, body: messages.Body, _: Context) -> tuple[Json, int]:
    count = len(prompt_of(entry.tokenizer, checked(messages.read(body))))
    return {"input_tokens": count}, count


def _job(parse: Callable[..., Any], read: _Read) -> Job[Any, Any]:
    return model_job(parse, partial(_prepare, read), _as_bytes)


def _as_bytes(prompt: bytes | None) -> bytes:
    """There is no prompt if the job was given another model than the request names."""
    return bytes(prompt or b"")


CHAT_COMPLETIONS = _job(partial(read_json, schema=chat_completions.Body), chat_completions.read)
MESSAGES = _job(partial(read_json, schema=messages.Body), messages.read)
RESPONSES = _job(responses.parse, responses.read)
COUNT_TOKENS = model_job(partial(read_json, schema=messages.Body), _count, write_json)
