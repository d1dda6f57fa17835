"""What a rendered request passes on to an engine, beside its ids."""

from typing import Any

from msgspec import structs

from tokenwire.server.core.json_fields import write_json
from tokenwire.server.errors import refusal
from tokenwire.server.vllm.schema import Generation, Sampling

_PASSED_ON = "stream_options", "cache_salt", "kv_transfer_params"


def settings_of(request: Generation, default_max_tokens: int | None) -> dict[str, Any]:
    # A struct's fields start with those of its base.
    given = zip(Sampling.__struct_fields__, structs.astuple(request), strict=False)
    sampling = {name: value for name, value in given if value is not None}
    sampling.setdefault("ignore_eos", False)
    if request.max_completion_tokens is not None:
        sampling["max_tokens"] = request.max_completion_tokens
    elif default_max_tokens:
        sampling.setdefault("max_tokens", default_max_tokens)
    if isinstance(request.stop, str):
        sampling["stop"] = [request.stop]
    if request.logprobs is not None and request.logprobs is not False:
        sampling = _logprobs(request) | sampling
    if request.response_format:
        sampling |= _structure(request.response_format)

    settings: dict[str, Any] = {"sampling_params": sampling, "stream": bool(request.stream)}
    settings["priority"] = request.priority
    for name in _PASSED_ON:
        if value := getattr(request, name):
            settings[name] = value
    return settings


def _logprobs(request: Generation) -> dict[str, Any]:
    count = (request.top_logprobs or 0) if request.logprobs is True else request.logprobs
    wanted = {"logprobs": not request.logprob_token_ids, "prompt_logprobs": request.echo}
    return {name: count for name, is_wanted in wanted.items() if is_wanted}


def _structure(format: dict[str, Any]) -> dict[str, Any]:
    match format:
        case {"type": "text"}:
            return {}
        case {"type": "json_object"}:
            return {"structured_outputs": {"json_object": True}}
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            return {"structured_outputs": {"json": schema}}
        case {"type": "structural_tag"}:
            return {"structured_outputs": {"structural_tag": write_json(format).decode()}}
    kinds = "text, json_object, json_schema with a schema, or structural_tag"
    raise refusal("response_format", f"must be {kinds}")
