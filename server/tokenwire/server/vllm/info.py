"""Builds the response of `/tokenizer_info`, which lists a tokenizer's settings."""

from typing import Any

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import model_config, model_notes

_PATH_ENDINGS = "_file", "_path", "_dir"


def tokenizer_settings(tokenizer: Tokenizer) -> dict[str, Any]:
    """Return the model's tokenizer settings with its tokens and template, but no file paths."""
    config, notes = model_config(tokenizer), model_notes(tokenizer)
    settings = {
        key: _with_tokens_as_text(value)
        for key, value in notes.settings.items()
        if not key.endswith(_PATH_ENDINGS)
    }
    settings |= config.named_tokens
    # Some models leave `eos_token` to their class in transformers, and lm-eval needs it.
    if not settings.get("eos_token"):
        settings["eos_token"] = next(map(tokenizer.id_to_token, config.eos_ids), None)
    if templates := config.chat_templates:
        settings["chat_template"] = templates.get("default", templates)
    return {"tokenizer_class": "PreTrainedTokenizerFast"} | settings


def _with_tokens_as_text(value: Any) -> Any:
    """Return a copy in which each token object, such as `{"content": "</s>"}`, is its text."""
    if isinstance(value, list):
        return [*map(_with_tokens_as_text, value)]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("content"), str):
        return value["content"]
    return {key: _with_tokens_as_text(item) for key, item in value.items()}
