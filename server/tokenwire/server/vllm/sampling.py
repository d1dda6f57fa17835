"""Builds the settings that a rendered request passes to an inference server, beside its ids."""

from itertools import compress, repeat
from operator import is_not
from typing import Any

from msgspec import structs

from tokenwire.server.core.json_fields import write_json
from tokenwire.server.errors import refusal
from tokenwire.server.vllm.schema import GenerationFields, SamplingFields

_Json = dict[str, Any]

_PASSED_ON = "stream_options", "cache_salt", "kv_transfer_params", "ec_transfer_params"
_CONSTRAINTS = "json", "json_object", "regex", "choice", "grammar", "structural_tag"
# Below this temperature, vLLM samples greedily.
_GREEDY = 1e-5


def sampling_params(request: GenerationFields, default_max_tokens: int | None = None) -> _Json:
    """Return the sampling settings that the request gives, under vLLM's names."""
    # A struct's fields start with those of its base.
    values = structs.astuple(request)
    is_given = map(is_not, values, repeat(None))
    sampling = dict(compress(zip(SamplingFields.__struct_fields__, values, strict=False), is_given))
    sampling.setdefault("ignore_eos", False)
    if request.max_completion_tokens is not None:
        sampling["max_tokens"] = request.max_completion_tokens
    elif default_max_tokens:
        sampling.setdefault("max_tokens", default_max_tokens)
    if isinstance(request.stop, str):
        sampling["stop"] = [request.stop] if request.stop else []
    if request.logprobs is not None and request.logprobs is not False:
        sampling = _logprobs(request) | sampling
    if request.response_format or request.structured_outputs is not None:
        sampling |= _structured_outputs(request)
    _check(request, sampling)
    return sampling


def other_settings(request: GenerationFields) -> _Json:
    """Return the settings that are passed on outside `sampling_params`, such as `priority`."""
    settings: _Json = {"stream": bool(request.stream), "priority": request.priority}
    for name in _PASSED_ON:
        if value := getattr(request, name):
            settings[name] = value
    if request.return_token_ids is not None:
        settings["return_token_ids"] = request.return_token_ids
    return settings


def _check(request: GenerationFields, sampling: _Json) -> None:
    """Refuse the settings that vLLM does not take together."""
    max_tokens = sampling.get("max_tokens")
    if request.use_beam_search:
        raise refusal("use_beam_search", "is not supported by the render routes")
    if max_tokens == 0 and not request.echo:
        raise refusal("max_tokens", "must be at least 1")
    if request.min_tokens and max_tokens is not None and request.min_tokens > max_tokens:
        raise refusal("min_tokens", "must not be more than max_tokens")
    if request.n and request.n > 1 and sampling.get("temperature", 1) < _GREEDY:
        raise refusal("n", "must be 1 when the temperature is 0")
    if request.stream_options and not request.stream:
        raise refusal("stream_options", "needs stream to be true")
    if request.prompt_logprobs and request.stream:
        raise refusal("prompt_logprobs", "cannot be streamed")
    if request.logprobs is None or request.logprobs is False:
        for name in "top_logprobs", "logprob_token_ids":
            if getattr(request, name):
                raise refusal(name, "needs logprobs to be set")


def _logprobs(request: GenerationFields) -> _Json:
    """Return vLLM's `logprobs` and `prompt_logprobs` counts for a request that wants logprobs."""
    count = (request.top_logprobs or 0) if request.logprobs is True else request.logprobs
    wanted = {"logprobs": not request.logprob_token_ids, "prompt_logprobs": request.echo}
    return {name: count for name, is_wanted in wanted.items() if is_wanted}


def _structured_outputs(request: GenerationFields) -> _Json:
    """Merge `response_format` into `structured_outputs`, which must have just one constraint."""
    given = request.structured_outputs
    from_format = _constraint(request.response_format) if request.response_format else {}
    if given is None and not from_format:
        return {}
    both = (given or {}) | from_format
    if sum(both.get(name) is not None for name in _CONSTRAINTS) != 1:
        problem = f"and the response's format must come to exactly one of {', '.join(_CONSTRAINTS)}"
        raise refusal("structured_outputs", problem)
    return {"structured_outputs": both}


def _constraint(format: _Json) -> _Json:
    """Return the keys of `structured_outputs` that mean the same as a `response_format`."""
    match format:
        case {"type": "text"}:
            return {}
        case {"type": "json_object"}:
            return {"json_object": True}
        case {"type": "json_schema", "json_schema": {"schema": schema}} if schema is not None:
            return {"json": schema}
        case {"type": "structural_tag"}:
            return {"structural_tag": write_json(format).decode()}
    kinds = "text, json_object, json_schema with a schema, or structural_tag"
    raise refusal("response_format", f"must be {kinds}")
