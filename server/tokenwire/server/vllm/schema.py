"""Defines the requests of vLLM 0.36's routes, with its defaults. Unknown fields are ignored."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, defstruct, structs

from tokenwire.engine.unstable import anthropic, responses

Id = Annotated[int, Meta(ge=0, le=2**31 - 1)]
_Count = Annotated[int, Meta(ge=0)]
_Positive = Annotated[int, Meta(ge=1)]
_CountOrAll = Annotated[int, Meta(ge=-1)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]
_NotEmpty = Annotated[str, Meta(min_length=1)]
_Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class ModelRequest(Struct, kw_only=True):
    """A request that may name a model."""

    model: str | None = None


class ChatFields(ModelRequest, kw_only=True):
    """The fields that describe a chat, which `/tokenize` and Chat Completions share."""

    messages: list[dict[str, Any]] | None = None
    tools: list[dict[str, Any]] | None = None
    documents: list[dict[str, Any]] | None = None
    add_generation_prompt: bool | None = None
    continue_final_message: bool = False
    add_special_tokens: bool | None = None
    split_special_tokens: bool | None = None  # vLLM does not have this field.
    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    reasoning_effort: _Effort | None = None


class Tokenize(ChatFields):
    """A request to `/tokenize`, which has either a prompt or messages."""

    prompt: str | None = None
    return_token_strs: bool | None = None


class Detokenize(ModelRequest, kw_only=True):
    """A request to `/detokenize`."""

    tokens: list[Id]


class SamplingFields(Struct, kw_only=True):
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
    stop: str | list[_NotEmpty] | None = None
    stop_token_ids: list[Id] | None = None
    include_stop_str_in_output: bool | None = None
    ignore_eos: bool | None = None
    skip_special_tokens: bool | None = None
    spaces_between_special_tokens: bool | None = None
    logit_bias: dict[str, float] | None = None
    allowed_token_ids: list[Id] | None = None
    bad_words: list[_NotEmpty] | None = None
    prompt_logprobs: _CountOrAll | None = None
    logprob_token_ids: list[Id] | None = None
    structured_outputs: dict[str, Any] | None = None
    stream_interval: _Positive | None = None
    watermarking: bool | None = None
    vllm_xargs: dict[str, Any] | None = None


class GenerationFields(SamplingFields, kw_only=True):
    """The fields that the render routes take in addition to their prompts."""

    model: str | None = None
    request_id: str | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    priority: int = 0
    cache_salt: _NotEmpty | None = None
    kv_transfer_params: dict[str, Any] | None = None
    ec_transfer_params: dict[str, Any] | None = None
    return_token_ids: bool | None = None
    use_beam_search: bool = False
    truncate_prompt_tokens: _CountOrAll | None = None
    truncation_side: Literal["left", "right"] | None = None
    max_completion_tokens: _Count | None = None
    response_format: dict[str, Any] | None = None
    # In a chat this is a boolean, and `top_logprobs` is the count. In a completion it is the count.
    logprobs: bool | _CountOrAll | None = None
    top_logprobs: _CountOrAll | None = None
    echo: bool | None = None


# This is a request to `/v1/chat/completions/render`. It is built from a list of fields, because a
# struct cannot have two bases with fields, and reading a large body twice would cost too much.
ChatCompletion = defstruct(
    "ChatCompletion",
    [
        *((field.name, field.type, field.default) for field in structs.fields(ChatFields)),
        ("tool_choice", str | dict[str, Any] | None, None),
        ("parallel_tool_calls", bool | None, None),
    ],
    bases=(GenerationFields,),
    kw_only=True,
)


class Completion(GenerationFields, kw_only=True):
    """A request to `/v1/completions/render`."""

    prompt: str | list[str | Id | list[Id]]
    add_special_tokens: bool = True
    split_special_tokens: bool | None = None
    suffix: str | None = None
    prompt_embeds: Any = None


class _Format(Struct):
    type: Literal["text", "json_object", "json_schema"] = "json_schema"
    schema: dict[str, Any] | None = None


class _Output(Struct):
    """Anthropic's `output_config`, and the `reasoning` and `text` of Responses."""

    effort: _Effort | None = None
    format: _Format | None = None


class _Thinking(Struct):
    type: Literal["enabled", "adaptive", "disabled", "between_tools"]
    budget_tokens: int = 0


class AnthropicToolChoice(Struct):
    """The `tool_choice` of a request to Anthropic's Messages."""

    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class Messages(GenerationFields, kw_only=True):
    """A request to `/v1/messages/render`."""

    messages: list[anthropic.MessageParam]
    system: str | list[anthropic.ContentBlock] | None = None
    tools: list[anthropic.ToolDefinition] | None = None
    tool_choice: AnthropicToolChoice | None = None
    thinking: _Thinking | None = None
    output_config: _Output | None = None
    stop_sequences: list[_NotEmpty] | None = None
    chat_template_kwargs: dict[str, Any] | None = None


class Responses(GenerationFields, kw_only=True):
    """A request to `/v1/responses/render`."""

    input: str | list[responses.Item]
    instructions: str | None = None
    tools: list[responses.ToolDefinition] | None = None
    tool_choice: Literal["none", "auto", "required"] | dict[str, Any] = "auto"
    parallel_tool_calls: bool | None = None
    reasoning: _Output | None = None
    text: _Output | None = None
    max_output_tokens: _Positive | None = None
    truncation: Literal["auto", "disabled"] | None = "disabled"
    include: list[str] | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    previous_response_id: Any = None
    previous_input_messages: Any = None
    prompt: Any = None


def only(request: GenerationFields, names: Iterable[str]) -> GenerationFields:
    """Return only the named settings of a request, since vLLM ignores the rest for that API."""
    return GenerationFields(**{name: getattr(request, name) for name in names})
