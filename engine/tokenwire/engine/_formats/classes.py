"""The defaults of the tokenizer classes in `transformers`, for settings that a model's files omit.

A model's family is the name of its tokenizer class or, if it names none, its model type.
"""

import re
from collections.abc import Mapping
from typing import Any

from tokenwire.engine._options import Direction

# Each tuple lists the families that share a pipeline, in the form that `family_key` returns.
BERT = "bert", "distilbert", "electra", "mobilebert", "squeezebert", "convbert", "layoutlm"
GPT2 = "gpt2", "gptneo", "gptj", "gptbigcode", "codegen", "opt"
ROBERTA = "roberta", "bart", "longformer", "led"
QWEN2 = "qwen2", "qwen2moe", "qwen3", "qwen3moe"
LLAMA = "llama", "codellama", "mistral", "mixtral", "phi3"
GEMMA = "gemma", "gemma2", "gemma3", "gemma3text"
T5 = "t5", "mt5"

_END = "<|endoftext|>"
_BRACKETED = {name: f"[{name.upper()}]" for name in ("unk", "sep", "pad", "cls", "mask")}
_FAIRSEQ = {"bos": "<s>", "cls": "<s>", "eos": "</s>", "sep": "</s>"}
_ROLES: dict[tuple[str, ...], dict[str, str]] = {
    BERT: _BRACKETED,
    ("deberta", "debertav2"): _BRACKETED | {"bos": "[CLS]", "eos": "[SEP]"},
    (*GPT2, "gptneox"): dict.fromkeys(("bos", "eos", "unk"), _END),
    (*ROBERTA, "xlmroberta", "camembert"): (
        {name: f"<{name}>" for name in ("unk", "pad", "mask")} | _FAIRSEQ
    ),
    QWEN2: dict.fromkeys(("eos", "pad"), _END),
    ("clip",): dict.fromkeys(("eos", "unk", "pad"), _END) | {"bos": "<|startoftext|>"},
    LLAMA: {"bos": "<s>", "eos": "</s>"},
    GEMMA: {"bos": "<bos>", "eos": "<eos>"},
    T5: {"eos": "</s>"},
}
_WITH_TYPE_IDS = (
    *(each for each in BERT if each != "distilbert"),
    *("ernie", "deberta", "debertav2", "fnet", "megatronbert", "nomicbert"),
)
_PADDED_ON_THE_LEFT = (
    *(*GEMMA, "gemma3n", "gemma3ntext"),
    *("llama", "codellama", "cohere", "cohere2", "ergo", "siglip2", "xlnet"),
)


def family_key(family: str) -> str:
    """Normalize a family's name: "XLMRobertaTokenizerFast" and "xlm-roberta" give "xlmroberta"."""
    return re.sub("[-_]|tokenizer(fast)?$", "", family.lower())


def named_tokens(family: str, settings: Mapping[str, Any]) -> dict[str, str]:
    """Return a family's default tokens by role, such as `{"eos_token": "</s>"}`.

    A role that `settings` mentions is left out, even if its value there is null.
    """
    roles = next((each for families, each in _ROLES.items() if family_key(family) in families), {})
    named = {f"{role}_token": text for role, text in roles.items()}
    return {role: text for role, text in named.items() if role not in settings}


def settings(family: str) -> dict[str, Any]:
    """Return the settings with which the generic class makes the same batches as this family."""
    implied: dict[str, Any] = {}
    if family_key(family) in _WITH_TYPE_IDS:
        implied["model_input_names"] = "input_ids", "token_type_ids", "attention_mask"
    return implied


def padding_side(family: str) -> Direction:
    """Return the side on which a family pads by default."""
    return "left" if family_key(family) in _PADDED_ON_THE_LEFT else "right"
