"""The jobs that turn a request's body into its prompt. They run on the loop or in a worker."""

from array import array
from functools import partial
from typing import Any

import msgspec

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import conversation_ids, decimals, model_notes
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.json_fields import write_json
from tokenwire.server.core.routes import RequestContext, max_model_len, model_job
from tokenwire.server.frontend.apis.table import APIS, MESSAGES, Api
from tokenwire.server.frontend.checking import checked
from tokenwire.server.frontend.errors import prompt_too_long
from tokenwire.server.frontend.prompts import Encode, must_end_reasoning, prompt_of, truncated
from tokenwire.server.frontend.requests import ChatRequest, Json, PreparedRequest
from tokenwire.server.frontend.steering import openings_for

# Enough ids to hold any template's generation prompt.
_PROMPT_END = 256
# The limit for a reply if neither the request nor the model sets one.
_LONGEST_REPLY = 2**20


def prepare(
    tokenizer: Tokenizer, request: ChatRequest, context: RequestContext, encode: Encode
) -> tuple["array[int]", bytearray, PreparedRequest]:
    """Return a checked request's prompt as ids and as JSON, and what else generation needs."""
    options, openings = request.options, openings_for(tokenizer, request)
    options.sampling = model_notes(tokenizer).sampling | options.sampling
    if must_end_reasoning(tokenizer, request):
        options.reasoning_budget = 0

    ids, limit = prompt_of(tokenizer, request, encode), options.max_tokens or _LONGEST_REPLY
    if length := max_model_len(tokenizer, context.max_model_len):
        if request.truncates and len(ids) >= length:
            ids = truncated(tokenizer, request, encode, length) or ids
        if len(ids) >= length:
            raise prompt_too_long(f"{len(ids)} tokens > {length - 1} maximum")
        limit = min(limit, length - len(ids))

    # A message that is continued is part of the reply, and has at most one id for each byte.
    continued_ids = len(write_json(request.messages[-1])) if request.continues else 0
    tools = [{"name": tool.name, "parameters": tool.parameters} for tool in request.tools]
    prompt = decimals(ids)
    # The fields that a response repeats from its request are kept once, and are also in two of a
    # stream's first events.
    repeated = 3 * len(msgspec.msgpack.encode(request.response_options))
    prepared = for_writer(request, context, len(ids))
    prepared.prompt_end = ids[-_PROMPT_END - continued_ids :].tolist()
    prepared.tools_json = write_json(tools).decode() if tools else ""
    prepared.limit, prepared.openings = limit, openings
    prepared.size = len(prompt) + len(options.schema) + len(options.logit_bias) + repeated
    return ids, prompt, prepared


def for_writer(
    request: ChatRequest, context: RequestContext, prompt_tokens: int
) -> PreparedRequest:
    """Return what is needed to write a request's response, but not to generate it."""
    return PreparedRequest(
        options=request.options,
        response_options=request.response_options,
        model=context.model,
        prompt_tokens=prompt_tokens,
        custom_tools=frozenset(str(tool.name) for tool in request.tools if tool.is_custom),
    )


def count_tokens(tokenizer: Tokenizer, request: ChatRequest, encode: Encode) -> tuple[Json, int]:
    """Return the response to `count_tokens` for a checked request, and the count in it."""
    count = len(prompt_of(tokenizer, request, encode))
    return {"input_tokens": count}, count


def as_bytes(prompt: bytes | None) -> bytes:
    """Serialize a job's prompt. It is None if the loop guessed wrongly which model is asked for."""
    return bytes(prompt or b"")


def _prepare(
    api: Api, entry: Entry, body: Any, context: RequestContext
) -> tuple[bytearray, PreparedRequest]:
    request = checked(api.read(body))
    _, prompt, prepared = prepare(entry.tokenizer, request, context, conversation_ids)
    return prompt, prepared


def _count(entry: Entry, body: Any, _: RequestContext) -> tuple[Json, int]:
    return count_tokens(entry.tokenizer, checked(MESSAGES.read(body)), conversation_ids)


PREPARE = {api.path: model_job(api.parse, partial(_prepare, api), as_bytes) for api in APIS}
COUNT_TOKENS = model_job(MESSAGES.parse, _count, write_json)
