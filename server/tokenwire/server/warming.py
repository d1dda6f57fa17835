"""Warming a tokenizer up before it is served.

Whatever the engine builds on first use is built here, before workers are forked. So no caller waits
for it, and all workers share one copy.
"""

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import cache_prompts
from tokenwire.server.core.catalog import Entry
from tokenwire.server.frontend import jobs as frontend_jobs
from tokenwire.server.rpc import jobs, json_calls
from tokenwire.server.settings import Settings
from tokenwire.server.vllm import jobs as vllm_jobs
from tokenwire.server.vllm import renderers

# These modules are imported here so that workers inherit them. A task names its job, and a worker's
# first task of each kind would otherwise wait for the import.
_JOB_MODULES = jobs, json_calls, vllm_jobs, frontend_jobs


def prepare(settings: Settings, tokenizer: Tokenizer) -> Entry:
    """Return a tokenizer's entry, with its tables built and its prompt cache set up."""
    entry = Entry(tokenizer, settings.max_reply_bytes)
    _ = entry.decoding_key
    tokenizer.warm_up()
    renderers.warm(tokenizer)
    cache_prompts(tokenizer, settings.prompt_cache_bytes)
    return entry
