"""A chat to its ids, in the way that vLLM chooses for the model's type.

A router predicts an engine's cache from these ids. So our own adapting and sanitizing are left out.
The rules are those of vLLM's Python server.
"""

from contextlib import suppress

from tokenwire.engine import Tokenizer, TokenwireError, UnsupportedError
from tokenwire.engine.unstable import MISTRAL_FORMAT, Message, model_notes, special_layout
from tokenwire.server.vllm.chat import VllmChat
from tokenwire.server.vllm.lengths import PromptIds
from tokenwire.server.vllm.renderers import deepseek, harmony, template

_IN_CODE = {
    "deepseek_v32": deepseek.v32_ids,
    "deepseek_v4": deepseek.v4_ids,
    "deepseek_v41": deepseek.v41_ids,
    "gpt_oss": harmony.ids,
}
# For these vLLM writes ids and not a text, so `add_special_tokens` does nothing.
_WRITTEN_AS_IDS = "deepseek_v41", "gpt_oss"
# vLLM renders these with code or a template of its own, which we do not have.
_UNKNOWN = frozenset({
    "ergo", "inkling2", "inkling2_loop", "inkling_mm_model", "kimi_k3", "kimi_k31", "qwen4_moe",
    "shieldgemma2", "siglip", "siglip2", MISTRAL_FORMAT,
})  # fmt: skip


def chat_prompt(tokenizer: Tokenizer, chat: VllmChat) -> PromptIds:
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
    return _model_type(tokenizer) == "gpt_oss"


def keeps_later_system(tokenizer: Tokenizer) -> bool:
    """Whether vLLM leaves a system message of Anthropic's API where it stands in a conversation."""
    kind = _model_type(tokenizer)
    return kind == "deepseek_v41" if kind in _IN_CODE else template.takes_later_system(tokenizer)


def warm(tokenizer: Tokenizer) -> None:
    """Build now what a chat would build on first use. This runs no template but our own."""
    with suppress(TokenwireError):
        if _model_type(tokenizer) in _IN_CODE:
            chat_prompt(tokenizer, VllmChat("chat", [Message("user", "Hi")], None))
        else:
            template.warm(tokenizer)


def _model_type(tokenizer: Tokenizer) -> str:
    return model_notes(tokenizer).model_type
