"""The jobs of vLLM's routes. Each operation gives its reply as a value that msgspec writes."""

import random
from array import array
from functools import partial
from typing import Any, NamedTuple

import msgspec

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import decimals, spend, spend_on_text
from tokenwire.server.core import costs, operations
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.json_fields import read_json, write_json
from tokenwire.server.core.tasks import Job
from tokenwire.server.errors import check_reply_size, over_limit, refusal
from tokenwire.server.vllm import schema
from tokenwire.server.vllm.chat import chat_ids
from tokenwire.server.vllm.info import max_model_len, tokenizer_settings
from tokenwire.server.vllm.sampling import settings_of

_Json = dict[str, Any]

_COMPLETION_MAX_TOKENS = 16
_PROMPT_COST = 10.0
_LONGEST_NAME = 4096
# A list's slot and the least that a str takes, while a token's spelling is in one.
_SPELLING_BYTES = 16


class Context(NamedTuple):
    """What the loop knows of a call."""

    # The name of the task's entry, which is a guess, and what a request means by none.
    model: str
    default_model: str
    # The caller's own id for it, from a header.
    request_id: str | None
    max_prompts: int


def _if_named(operate: Any, entry: Entry, request: Any, context: Context) -> tuple[Any, int | str]:
    """If the request is for another model, the tally is that one's name."""
    asked = request.model or context.default_model
    if asked != context.model:
        return None, asked[:_LONGEST_NAME]
    outcome: tuple[Any, int] = operate(entry, request, context)
    return outcome


def _tokenize(entry: Entry, request: schema.Tokenize, _: Context) -> tuple[_Json, int]:
    tokenizer = entry.tokenizer
    if request.prompt is not None:
        ids = _text_ids(tokenizer, request.prompt, request)
    elif request.messages is not None:
        ids = chat_ids(tokenizer, request)
    else:
        raise refusal("prompt", "or messages must be given")
    spellings = None
    if request.return_token_strs:
        check_reply_size(len(ids) * _SPELLING_BYTES, entry.max_reply_bytes)
        spend(len(ids))
        spellings = [*map(tokenizer.id_to_token, ids)]
    reply = {"count": len(ids), "max_model_len": max_model_len(tokenizer)}
    return reply | {"tokens": _array(ids), "token_strs": spellings}, len(ids)


def _detokenize(entry: Entry, request: schema.Detokenize, _: Context) -> tuple[_Json, int]:
    text, count = operations.decode(entry, (request.tokens, False))
    return {"prompt": text}, count


def _describe(entry: Entry, _: object, __: Context) -> tuple[_Json, int]:
    return tokenizer_settings(entry.tokenizer), 0


def _render_chat(entry: Entry, request: Any, context: Context) -> tuple[_Json, int]:
    ids, settings = chat_ids(entry.tokenizer, request), settings_of(request, None)
    kept = _truncated(ids, entry.tokenizer, request, settings)
    head = {"request_id": f"chatcmpl-{_request_id(request, context)}", "model": context.model}
    return head | {"token_ids": _array(kept)} | settings, len(ids)


def _render_completions(
    entry: Entry, request: schema.Completion, context: Context
) -> tuple[list[_Json], int]:
    prompts, settings = _prompts(request), settings_of(request, _COMPLETION_MAX_TOKENS)
    if len(prompts) > context.max_prompts:
        what = "the request has too many prompts"
        raise over_limit(what, context.max_prompts, "--max-batch-inputs", "split it")
    # Every prompt's reply repeats these, so a small request could ask for a huge one.
    request_id = f"cmpl-{_request_id(request, context)}"
    repeated = len(prompts) * len(write_json([settings, request_id]))
    check_reply_size(repeated, entry.max_reply_bytes)
    spend(len(prompts) * _PROMPT_COST + repeated * costs.PARSING.byte)

    tokenizer, replies, encoded = entry.tokenizer, [], 0
    for index, prompt in enumerate(prompts):
        if isinstance(prompt, str):
            ids = _text_ids(tokenizer, prompt, request)
            encoded += len(ids)
        else:
            ids = array("i", prompt)
        own_id = f"{request_id}-{index}" if len(prompts) > 1 else request_id
        kept = _array(_truncated(ids, tokenizer, request, settings))
        replies.append({"request_id": own_id, "model": context.model, "token_ids": kept} | settings)
    return replies, encoded


def _prompts(request: schema.Completion) -> list[Any]:
    prompt = request.prompt
    kinds = set() if isinstance(prompt, str) else set(map(type, prompt))
    if len(kinds) > 1:
        raise refusal("prompt", "must be a string, strings, ids or lists of ids, and not a mixture")
    return list(prompt) if kinds - {int} else [prompt]


def _text_ids(
    tokenizer: Tokenizer, text: str, request: schema.Tokenize | schema.Completion
) -> "array[int]":
    spend_on_text(tokenizer, text)
    return tokenizer.encode_ids(
        text,
        add_special_tokens=request.add_special_tokens is not False,
        split_special_tokens=request.split_special_tokens,
    )


def _truncated(
    ids: "array[int]", tokenizer: Tokenizer, request: schema.Generation, settings: _Json
) -> "array[int]":
    most = request.truncate_prompt_tokens
    if most == -1:  # as many as leave room for the reply
        length = max_model_len(tokenizer)
        most = length and length - settings["sampling_params"].get("max_tokens", 0)
        if most is not None and most <= 0:
            raise refusal(
                "max_tokens", f"leaves no room for a prompt in the model's {length:,} tokens"
            )
    if most is not None and most < len(ids):
        ids = ids[:most] if request.truncation_side == "right" else ids[len(ids) - most :]
    if not ids:
        raise refusal("prompt", "must have at least one token")
    return ids


def _request_id(request: schema.Generation, context: Context) -> str:
    return context.request_id or request.request_id or f"{random.getrandbits(64):016x}"


def _array(ids: "array[int]") -> msgspec.Raw:
    return msgspec.Raw(b"[%b]" % decimals(ids))


def _job(kind: Any, operate: Any) -> Job[Any, Any]:
    return Job(partial(read_json, schema=kind), partial(_if_named, operate), write_json)


TOKENIZE = _job(schema.Tokenize, _tokenize)
DETOKENIZE = _job(schema.Detokenize, _detokenize)
DESCRIBE = _job(schema.Named, _describe)
RENDER_CHAT = _job(schema.ChatCompletion, _render_chat)
RENDER_COMPLETIONS = _job(schema.Completion, _render_completions)
