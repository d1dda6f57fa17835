"""The requests of vLLM 0.35's routes, with its defaults. Unknown fields are passed over."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, defstruct, structs

Id = Annotated[int, Meta(ge=0, le=2**31 - 1)]
_Count = Annotated[int, Meta(ge=0)]
_Positive = Annotated[int, Meta(ge=1)]
_CountOrAll = Annotated[int, Meta(ge=-1)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]


class Named(Struct, kw_only=True):
    model: str | None = None


class Chat(Named, kw_only=True):
    messages: list[dict[str, Any]] | None = None
    tools: list[dict[str, Any]] | None = None
    documents: list[dict[str, Any]] | None = None
    add_generation_prompt: bool | None = None
    continue_final_message: bool = False
    add_special_tokens: bool | None = None
    split_special_tokens: bool | None = None  # ours, and not vLLM's
    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = (
        None
    )


class Tokenize(Chat):
    prompt: str | None = None
    return_token_strs: bool | None = None


class Detokenize(Named, kw_only=True):
    tokens: list[Id]


class Sampling(Struct, kw_only=True):
    """The settings that a rendered request passes on under the same names."""

    n: _Positive | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(gt=0, le=1)] | None = None
    top_k: _CountOrAll | None = None
    min_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    seed: int | None = None
    max_tokens: _Count | None = None
    min_tokens: _Count | None = None
    thinking_token_budget: _CountOrAll | None = None
    frequency_penalty: _Penalty | None = None
    presence_penalty: _Penalty | None = None
    repetition_penalty: Annotated[float, Meta(gt=0)] | None = None
    repetition_detection: dict[str, Any] | None = None
    stop: str | list[str] | None = None
    stop_token_ids: list[Id] | None = None
    include_stop_str_in_output: bool | None = None
    ignore_eos: bool | None = None
    skip_special_tokens: bool | None = None
    spaces_between_special_tokens: bool | None = None
    logit_bias: dict[str, float] | None = None
    allowed_token_ids: list[Id] | None = None
    bad_words: list[str] | None = None
    prompt_logprobs: _CountOrAll | None = None
    logprob_token_ids: list[Id] | None = None
    structured_outputs: dict[str, Any] | None = None
    vllm_xargs: dict[str, Any] | None = None


class Generation(Sampling, kw_only=True):
    """What both render routes take, beside their prompts."""

    model: str | None = None
    request_id: str | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    priority: int = 0
    cache_salt: str | None = None
    kv_transfer_params: dict[str, Any] | None = None
    truncate_prompt_tokens: _CountOrAll | None = None
    truncation_side: Literal["left", "right"] | None = None
    max_completion_tokens: _Count | None = None
    response_format: dict[str, Any] | None = None
    # A chat says whether, and `top_logprobs` how many. A completion says how many.
    logprobs: bool | _CountOrAll | None = None
    top_logprobs: _CountOrAll | None = None
    echo: bool | None = None


# A struct cannot have two bases with fields, and reading a large body twice would cost too much.
ChatCompletion = defstruct(
    "ChatCompletion",
    [(field.name, field.type, field.default) for field in structs.fields(Chat)],
    bases=(Generation,),
    kw_only=True,
)


class Completion(Generation, kw_only=True):
    prompt: str | list[str | Id | list[Id]]
    add_special_tokens: bool = True
    split_special_tokens: bool | None = None
