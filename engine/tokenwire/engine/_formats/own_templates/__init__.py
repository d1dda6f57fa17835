"""Chat templates of our own, for models whose makers publish their prompt format as code.

A template is chosen by config.json's `model_type`. It takes OpenAI's messages, as any other does.
With the variable `vllm_quirks`, it also repeats the places where vLLM departs from the makers.

`save_pretrained` writes a template's text, so any edit changes the fingerprint of a folder that is
saved afterwards.
"""

import re
from functools import cache
from importlib.resources import files

MODEL_TYPES = frozenset({"deepseek_v32", "deepseek_v4", "deepseek_v41", "gpt_oss"})

# Some converted models state an older type, so that `transformers` loads them.
_ARCHITECTURES = {
    "DeepseekV32ForCausalLM": "deepseek_v32",
    "DeepseekV4ForCausalLM": "deepseek_v4",
    "DeepseekV4ForConditionalGeneration": "deepseek_v4",
    "DeepseekV41ForCausalLM": "deepseek_v41",
}
_INCLUDE = re.compile(r'\{%- include "(\w+)\.jinja" %\}')


def type_of(architectures: object) -> str | None:
    """Return the model type that config.json's `architectures` implies, if we have its template."""
    match architectures:
        case [str(first), *_]:
            return _ARCHITECTURES.get(first)
    return None


def own_template(model_type: str) -> str | None:
    """Return the source of our template for a model type, or None if we have none."""
    return _source(model_type) if model_type in MODEL_TYPES else None


@cache
def _source(name: str) -> str:
    """Return a template with each `include` written out, since a sandbox reads no files."""
    text = files(__name__).joinpath(f"{name}.jinja").read_text("utf-8")
    return _INCLUDE.sub(lambda found: _source(found[1]).rstrip(), text)
