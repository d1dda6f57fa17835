"""The fields that every API takes, and the checks that their requests share."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from tokenwire.server.core.json_fields import write_json
from tokenwire.server.errors import refusal
from tokenwire.server.frontend.requests import GenerationOptions, Id, Json, ToolChoice

Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]
NotEmpty = Annotated[str, Meta(min_length=1)]
TopLogprobs = Annotated[int, Meta(ge=0, le=20)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
_Fraction = Annotated[float, Meta(ge=0, le=1)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]


class _Sampling(Struct, kw_only=True):
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: _Fraction | None = None
    top_k: Annotated[int, Meta(ge=-1, le=2**31 - 1)] | None = None
    min_p: _Fraction | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    frequency_penalty: _Penalty | None = None
    presence_penalty: _Penalty | None = None
    repetition_penalty: Annotated[float, Meta(gt=0, le=1000)] | None = None


class CommonFields(_Sampling, kw_only=True):
    """The fields that a request's body may have in any of the three APIs."""

    model: str | None = None
    stream: bool | None = None
    stop_token_ids: list[Id] | None = None
    chat_template_kwargs: Json | None = None
    logit_bias: dict[Id, Annotated[float, Meta(ge=-100, le=100)]] | None = None
    # The fields of type Any are vLLM's, and are not supported. They are refused and not ignored,
    # because vLLM's users would expect them to work.
    allowed_token_ids: Any = None
    bad_words: Any = None
    cache_salt: Any = None
    chat_template: Any = None
    documents: Any = None
    echo: Any = None
    guided_choice: Any = None
    guided_grammar: Any = None
    guided_json: Any = None
    guided_regex: Any = None
    ignore_eos: Any = None
    include_stop_str_in_output: Any = None
    min_tokens: Any = None
    prompt_logprobs: Any = None
    structured_outputs: Any = None
    truncate_prompt_tokens: Any = None
    use_beam_search: Any = None

    def refuse(self, *names: str) -> None:
        """Refuse the request if it sets any of these fields, or an unsupported one of vLLM's."""
        for name in (*names, *_UNSUPPORTED_VLLM_FIELDS):
            if getattr(self, name) not in (None, False, [], ""):
                raise refusal(name, "is not supported")

    def options(self, tool_choice: ToolChoice, **more: Any) -> GenerationOptions:
        """Return the generation options, from the common fields and the API's own in `more`."""
        given = ((name, getattr(self, name)) for name in _Sampling.__struct_fields__)
        sampling = {name: value for name, value in given if value is not None}
        # A `top_p` of 0 asks for the likeliest token, but vLLM and SGLang refuse that value.
        if sampling.get("top_p") == 0:
            sampling |= {"top_p": 1, "top_k": 1}
        return GenerationOptions(
            stream=bool(self.stream),
            sampling=sampling,
            logit_bias=write_json(self.logit_bias) if self.logit_bias else b"",
            stop_ids=self.stop_token_ids or [],
            tool_choice=tool_choice,
            **more,
        )


_UNSUPPORTED_VLLM_FIELDS = [
    field.name for field in structs.fields(CommonFields) if field.type is Any
]


def json_schema(kind: str, schema: Json | None, path: str) -> bytes:
    """Return the schema that a response format asks for, or nothing if it asks for plain text."""
    if kind != "json_schema":
        return b'{"type":"object"}' if kind == "json_object" else b""
    if schema is None:
        raise refusal(path, "must have a schema")
    return write_json(schema)


def thinks_at(effort: str | None) -> bool | None:
    """Return whether OpenAI's reasoning effort turns reasoning on, or None if there is none."""
    return None if effort is None else effort != "none"


def check_verbosity(verbosity: str | None, path: str) -> None:
    """Refuse any verbosity except the default. `path` names the field in the error."""
    if verbosity not in (None, "medium"):
        raise refusal(path, "is not supported, except for its default, medium")
