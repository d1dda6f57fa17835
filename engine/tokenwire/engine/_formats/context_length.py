"""Computes a model's context length from its config.json, in the same way as vLLM.

For example, this config gives 16384:

    {"max_position_embeddings": 4096, "rope_scaling": {"type": "linear", "factor": 4}}
"""

from typing import Any

_Json = dict[str, Any]

# A multimodal model keeps its language model's settings under one of these.
_LANGUAGE_MODELS = "text_config", "llm_config", "language_config"
_LENGTHS = (
    *("max_position_embeddings", "n_positions", "max_seq_len", "seq_length"),
    *("max_target_positions", "max_sequence_length", "max_seq_length", "seq_len"),
)
_LONGROPE = "longrope", "su"
# With these kinds of rotary embedding, the length in the config is already scaled.
_SCALED = *_LONGROPE, "llama3", "yarn", "deepseek_yarn", "deepseek_llama_scaling", "proportional"
_GENERATORS = "ForCausalLM", "ForConditionalGeneration", "ChatModel", "LMHeadModel"
_LONGEST = 2**31 - 1


def context_length(config: _Json, tokenizer_length: int | None) -> int | None:
    """Return the context length, or None if the config states none.

    `tokenizer_length` is tokenizer_config.json's `model_max_length`.
    """
    inner = (config[key] for key in _LANGUAGE_MODELS if type(config.get(key)) is dict)
    model = next(filter(_stated_length, inner), config)
    if not (length := _stated_length(model)):
        return None
    # XLM-R and similar models reserve two positions, which only the tokenizer's config reflects.
    if tokenizer_length and config.get("position_embedding_type") == "absolute":
        length = length if _generates(config) else min(length, tokenizer_length)
    ropes = _ropes(model)
    if any(_kind(rope) in _LONGROPE for rope in ropes):
        return int(_number(model, "original_max_position_embeddings") or length)
    factors = [_number(rope, "factor") for rope in ropes if _kind(rope) not in _SCALED]
    # Gemma 3 uses linear scaling, but its config states the length that is already scaled.
    if "gemma3" not in str(model.get("model_type") or config.get("model_type")):
        length *= next(filter(None, reversed(factors)), 1)
    return int(min(length, _LONGEST)) or None


def _stated_length(config: _Json) -> float | None:
    lengths = filter(None, (_number(config, key) for key in _LENGTHS))
    return _number(config, "model_max_length") or min(lengths, default=None)


def _number(config: _Json, key: str) -> float | None:
    value: Any = config.get(key)
    return value if type(value) in (int, float) and 0 < value <= _LONGEST else None


def _generates(config: _Json) -> bool:
    names = config.get("architectures")
    return type(names) is list and any(str(name).endswith(_GENERATORS) for name in names)


def _ropes(config: _Json) -> list[_Json]:
    """Return the settings of the rotary embedding, which may be given for each kind of layer."""
    rope = config.get("rope_scaling") or config.get("rope_parameters")
    if type(rope) is not dict:
        return []
    return [each for each in rope.values() if type(each) is dict] or [rope]


def _kind(rope: _Json) -> object:
    return rope.get("rope_type") or rope.get("type")
