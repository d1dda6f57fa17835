"""Whatever is built on first use is built here, once, and so on no caller's time in any worker."""

import contextlib
from typing import get_args

from tokenwire.engine import Tokenizer, TokenwireError
from tokenwire.engine.unstable import OffsetUnit, cache_prompts, warm_chat
from tokenwire.server.core.catalog import Entry
from tokenwire.server.frontend import jobs as frontend_jobs
from tokenwire.server.rpc import jobs, json_calls
from tokenwire.server.settings import Settings
from tokenwire.server.vllm import jobs as vllm_jobs
from tokenwire.server.vllm import renderers

# Tasks name their jobs, and the first of each would otherwise wait for its import.
_JOB_MODULES = jobs, json_calls, vllm_jobs, frontend_jobs
# With the kinds of character that have tables of their own.
_TEXT = "Tea, 2 cre\u0300mes  茶 🍵\n"
# If the kernel hands these back, the general path builds tables that no call's budget has room for.
_OFTEN_UNKNOWN = "\x04 \U0010fffd"


def prepare(settings: Settings, tokenizer: Tokenizer) -> Entry:
    entry = Entry(tokenizer, settings.max_reply_bytes)
    _ = entry.decoding_key
    with contextlib.suppress(TokenwireError):  # a vocabulary may lack all that it needs
        ids = tokenizer.encode_ids(_TEXT)
        tokenizer.decode(ids)
        for unit in get_args(OffsetUnit):
            encoding = tokenizer.encode(_TEXT, offset_unit=unit)
            _ = encoding.offsets, encoding.tokens
        tokenizer.encode_ids(_OFTEN_UNKNOWN)
    warm_chat(tokenizer)
    renderers.warm(tokenizer)
    cache_prompts(tokenizer, settings.prompt_cache_bytes)
    return entry
