"""What a rendered request passes on to an engine, beside its ids."""

from typing import Any

from tokenwire.server.vllm.schema import Generation, Sampling

_PASSED_ON = "stream_options", "cache_salt", "kv_transfer_params"


def settings_of(request: Generation, default_max_tokens: int | None) -> dict[str, Any]:
    sampling = {
        name: value
        for name in Sampling.__struct_fields__
        if (value := getattr(request, name)) is not None
    }
    worked_out = {
        "max_tokens": _first(request.max_completion_tokens, request.max_tokens, default_max_tokens),
        "stop": [request.stop] if isinstance(request.stop, str) else None,
        "ignore_eos": bool(request.ignore_eos),
        "structured_outputs": _structure(request),
        **_logprobs(request),
    }
    sampling |= {name: value for name, value in worked_out.items() if value is not None}
    own = {
        "sampling_params": sampling,
        "stream": bool(request.stream),
        "priority": request.priority,
    }
    return own | {name: value for name in _PASSED_ON if (value := getattr(request, name))}


def _first(*values: int | None) -> int | None:
    for value in values:
        if value is not None:
            return value
    return None


def _logprobs(request: Generation) -> dict[str, int | None]:
    count = request.logprobs
    if isinstance(count, bool):
        count = (request.top_logprobs or 0) if count else None
    return {
        "logprobs": None if request.logprob_token_ids else count,
        "prompt_logprobs": _first(request.prompt_logprobs, count if request.echo else None),
    }


def _structure(request: Generation) -> dict[str, Any] | None:
    if not (format := request.response_format):
        return None
    if format.type == "json_schema" and format.json_schema:
        return {"json": format.json_schema.schema or {}}
    return {"json_object": True} if format.type == "json_object" else None
