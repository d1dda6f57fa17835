"""Turns a chat into ids, in the way that vLLM chooses for the model's type.

A router uses these ids to predict what an inference server has cached, so they must equal vLLM's.
That is why our own adapting and sanitizing are left out. The rules are those of vLLM's Python
server.
"""

from contextlib import suppress

from tokenwire.engine import Tokenizer, TokenwireError, UnsupportedError
from tokenwire.engine.unstable import MISTRAL_FORMAT, Message, model_notes, special_layout
from tokenwire.server.vllm.chat import VllmChat
from tokenwire.server.vllm.lengths import PromptIds
from tokenwire.server.vllm.renderers import deepseek, harmony, template

# vLLM renders these types of model with code, and ignores their chat templates.
_IN_CODE = {
    "deepseek_v32": deepseek.v32_ids,
    "deepseek_v4": deepseek.v4_ids,
    "deepseek_v41": deepseek.v41_ids,
    "gpt_oss": harmony.ids,
}
# For these types vLLM writes ids and not a text, so `add_special_tokens` does nothing.
_WRITTEN_AS_IDS = "deepseek_v41", "gpt_oss"
# vLLM renders these with code or a template of its own, which we do not have.
_UNKNOWN = frozenset({
    "ergo", "inkling2", "inkling2_loop", "inkling_mm_model", "kimi_k3", "kimi_k31", "qwen4_moe",
    "shieldgemma2", "siglip", "siglip2", MISTRAL_FORMAT,
})  # fmt: skip


def chat_prompt(tokenizer: Tokenizer, chat: VllmChat) -> PromptIds:
    """Return the ids that vLLM would give a chat, or raise UnsupportedError if we cannot know."""
    kind = _model_type(tokenizer)
    if kind in _UNKNOWN:
        raise UnsupportedError(
            f"vLLM does not render a model of type {kind} with its chat template, so its ids are "
            "not known; the operator can set chat_template to the one that the engine uses"
        )
    ids = _IN_CODE.get(kind, template.ids)(tokenizer, chat)
    adds = chat.add_special_tokens and kind not in _WRITTEN_AS_IDS
    return PromptIds(ids, special_layout(tokenizer, adds))


def is_harmony(tokenizer: Tokenizer) -> bool:
    """Return whether the model uses OpenAI's Harmony format, as gpt-oss does."""
    return _model_type(tokenizer) == "gpt_oss"


def keeps_later_system(tokenizer: Tokenizer) -> bool:
    """Return whether vLLM leaves a later system message of Anthropic's API in its place."""
    kind = _model_type(tokenizer)
    return kind == "deepseek_v41" if kind in _IN_CODE else template.takes_later_system(tokenizer)


def warm(tokenizer: Tokenizer) -> None:
    """Build all that a chat would build on first use. This never runs a model's own template."""
    with suppress(TokenwireError):
        if _model_type(tokenizer) in _IN_CODE:
            chat_prompt(tokenizer, VllmChat("chat", [Message("user", "Hi")], None))
        else:
            template.warm(tokenizer)


def _model_type(tokenizer: Tokenizer) -> str:
    return model_notes(tokenizer).model_type
