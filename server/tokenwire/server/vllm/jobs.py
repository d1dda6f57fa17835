"""Defines the jobs of vLLM's routes.

Each operation returns its response, as a value that msgspec can write, and the number of tokens
that it encoded or decoded.
"""

import random
from array import array
from functools import partial
from typing import Any

import msgspec

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import decimals, special_layout, spend, spend_on_text
from tokenwire.server.core import costs, operations
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.json_fields import read_json, write_json
from tokenwire.server.core.routes import RequestContext, max_model_len, model_job
from tokenwire.server.core.tasks import Job
from tokenwire.server.errors import check_response_size, over_limit, refusal
from tokenwire.server.vllm import schema
from tokenwire.server.vllm.apis import chat_completions, messages, responses
from tokenwire.server.vllm.info import tokenizer_settings
from tokenwire.server.vllm.lengths import ContextLength, PromptIds
from tokenwire.server.vllm.renderers import chat_prompt, is_harmony
from tokenwire.server.vllm.sampling import other_settings, sampling_params

_Json = dict[str, Any]

_COMPLETION_MAX_TOKENS = 16
_ID_PREFIXES = {"chat": "chatcmpl-", "messages": "chatcmpl-", "responses": "resp_"}
_PROMPT_COST = 10.0
# This is a low estimate of the bytes that each item of `token_strs` takes.
_TOKEN_STR_BYTES = 16


def _tokenize(entry: Entry, request: schema.Tokenize, context: RequestContext) -> tuple[_Json, int]:
    tokenizer = entry.tokenizer
    if request.prompt is not None:
        ids = _text_prompt(tokenizer, request.prompt, request).whole()
    elif request.messages is not None:
        ids = chat_prompt(tokenizer, chat_completions.chat_of(request)).whole()
    else:
        raise refusal("prompt", "or messages must be given")
    token_strs = None
    if request.return_token_strs:
        check_response_size(len(ids) * _TOKEN_STR_BYTES, entry.max_reply_bytes)
        spend(len(ids))
        token_strs = [*map(tokenizer.id_to_token, ids)]
    length = max_model_len(tokenizer, context.max_model_len)
    response = {"count": len(ids), "max_model_len": length}
    return response | {"tokens": _array(ids), "token_strs": token_strs}, len(ids)


def _detokenize(entry: Entry, request: schema.Detokenize, _: RequestContext) -> tuple[_Json, int]:
    text, count = operations.decode(entry, (request.tokens, False))
    return {"prompt": text}, count


def _describe(entry: Entry, _: object, __: RequestContext) -> tuple[_Json, int]:
    return tokenizer_settings(entry.tokenizer), 0


def _render_chat(
    read: Any, entry: Entry, request: Any, context: RequestContext
) -> tuple[_Json, int]:
    """Render a chat request of any API. `read` is the function that reads that API's requests."""
    tokenizer = entry.tokenizer
    chat, generation, choice = read(tokenizer, request)
    sampling = sampling_params(generation)
    has_format = "structured_outputs" in sampling
    needs_grammar = choice.needs_grammar(chat.tools, has_format=has_format)
    prompt, length = chat_prompt(tokenizer, chat), _length(tokenizer, context)
    count = prompt.size
    ids = length.fitted(prompt, generation, sampling.get("max_tokens"))
    request_id = _ID_PREFIXES[chat.api] + _request_id(generation, context)
    response: _Json = {"request_id": request_id, "model": context.model, "token_ids": _array(ids)}
    # We cannot build vLLM's grammar, so `sampling_params` is left out if one is needed. vLLM
    # refuses a request without that field, and so never samples with no grammar by mistake.
    if not (needs_grammar or (has_format and is_harmony(tokenizer))):
        response["sampling_params"] = sampling
    return response | other_settings(generation), count


def _render_completions(
    entry: Entry, request: schema.Completion, context: RequestContext
) -> tuple[list[_Json], int]:
    for name in "suffix", "prompt_embeds":
        if getattr(request, name) is not None:
            raise refusal(name, "is not supported")
    prompts, sampling = _prompts(request), sampling_params(request, _COMPLETION_MAX_TOKENS)
    settings = {"sampling_params": sampling} | other_settings(request)
    if len(prompts) > context.max_prompts:
        what = "the request has too many prompts"
        raise over_limit(what, context.max_prompts, "--max-batch-inputs", "split it")
    # The response repeats these for every prompt, so a small request could ask for a huge one.
    request_id = f"cmpl-{_request_id(request, context)}"
    repeated = len(prompts) * len(write_json([settings, request_id]))
    check_response_size(repeated, entry.max_reply_bytes)
    spend(len(prompts) * _PROMPT_COST + repeated * costs.PARSING.byte)

    tokenizer, rendered, encoded = entry.tokenizer, [], 0
    length = _length(tokenizer, context)
    for index, given in enumerate(prompts):
        if isinstance(given, str):
            prompt = _text_prompt(tokenizer, given, request)
            encoded += prompt.size
        else:
            prompt = PromptIds(array("i", given), special_layout(tokenizer, False))
        own_id = f"{request_id}-{index}" if len(prompts) > 1 else request_id
        kept = _array(length.fitted(prompt, request, sampling["max_tokens"]))
        rendered.append(
            {"request_id": own_id, "model": context.model, "token_ids": kept} | settings
        )
    return rendered, encoded


def _prompts(request: schema.Completion) -> list[Any]:
    """Return a request's prompts as a list in which each is a string or a list of ids."""
    prompt = request.prompt
    kinds = set() if isinstance(prompt, str) else set(map(type, prompt))
    if len(kinds) > 1:
        raise refusal("prompt", "must be a string, strings, ids or lists of ids, and not a mixture")
    return list(prompt) if kinds - {int} else [prompt]


def _text_prompt(
    tokenizer: Tokenizer, text: str, request: schema.Tokenize | schema.Completion
) -> PromptIds:
    spend_on_text(tokenizer, text)
    splits = request.split_special_tokens
    ids = tokenizer.encode_ids(text, add_special_tokens=False, split_special_tokens=splits)
    return PromptIds(ids, special_layout(tokenizer, request.add_special_tokens is not False))


def _length(tokenizer: Tokenizer, context: RequestContext) -> ContextLength:
    return ContextLength(
        max_model_len(tokenizer, context.max_model_len), bool(context.max_model_len)
    )


def _request_id(request: schema.GenerationFields, context: RequestContext) -> str:
    return context.request_id or request.request_id or f"{random.getrandbits(64):016x}"


def _array(ids: "array[int]") -> msgspec.Raw:
    """Return the ids as a JSON array that is already written."""
    return msgspec.Raw(decimals(ids))


def _job(kind: Any, operate: Any) -> Job[Any, Any]:
    return model_job(partial(read_json, schema=kind), operate, write_json)


TOKENIZE = _job(schema.Tokenize, _tokenize)
DETOKENIZE = _job(schema.Detokenize, _detokenize)
DESCRIBE = _job(schema.ModelRequest, _describe)
RENDER_CHAT = _job(schema.ChatCompletion, partial(_render_chat, chat_completions.read))
RENDER_MESSAGES = _job(schema.Messages, partial(_render_chat, messages.read))
RENDER_RESPONSES = _job(schema.Responses, partial(_render_chat, responses.read))
RENDER_COMPLETIONS = _job(schema.Completion, _render_completions)
