"""Whatever is built on first use is built here, once, and so on no caller's time in any worker."""

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import cache_prompts
from tokenwire.server.core.catalog import Entry
from tokenwire.server.frontend import jobs as frontend_jobs
from tokenwire.server.rpc import jobs, json_calls
from tokenwire.server.settings import Settings
from tokenwire.server.vllm import jobs as vllm_jobs
from tokenwire.server.vllm import renderers

# Tasks name their jobs, and the first of each would otherwise wait for its import.
_JOB_MODULES = jobs, json_calls, vllm_jobs, frontend_jobs


def prepare(settings: Settings, tokenizer: Tokenizer) -> Entry:
    entry = Entry(tokenizer, settings.max_reply_bytes)
    _ = entry.decoding_key
    tokenizer.warm_up()
    renderers.warm(tokenizer)
    cache_prompts(tokenizer, settings.prompt_cache_bytes)
    return entry
