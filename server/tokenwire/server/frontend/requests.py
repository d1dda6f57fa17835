"""What a request asks for, whichever API it came in."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from tokenwire.engine.unstable import Message, Tool

Json = dict[str, Any]
Id = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class ToolChoice(Struct):
    mode: Literal["none", "auto", "required"] = "auto"
    # The only tools that may be called. None allows any.
    names: tuple[str, ...] | None = None
    is_parallel: bool = True


class GenerationOptions(Struct, kw_only=True):
    """How to generate, once there is a prompt."""

    stream: bool = False
    n: int = 1
    max_tokens: int | None = None
    # Under vLLM's names, such as `temperature` and `seed`.
    sampling: dict[str, float] = {}
    # This and `schema` may be large, so they are kept as JSON, which the loop only copies.
    logit_bias: bytes = b""
    stop_strings: list[str] = []
    stop_ids: list[int] = []
    # How many of the likeliest tokens to list with each logprob. None asks for no logprobs.
    top_logprobs: int | None = None
    tool_choice: ToolChoice
    # The JSON schema that the content must follow.
    schema: bytes = b""
    # After this many tokens, the model's reasoning is ended for it.
    reasoning_budget: int | None = None
    # Whether it is a turn of a rollout, which needs each sampled id and its logprob.
    is_recorded: bool = False


class Request(Struct, kw_only=True):
    messages: list[Message]
    tools: list[Tool]
    options: GenerationOptions
    # The caller's variables for the template.
    keywords: Json | None = None
    effort: str | None = None
    # Whether the model is to reason. None leaves that to its template.
    thinks: bool | None = None
    # Whether the reply goes on from the last message.
    continues: bool = False
    # Whether the oldest turns are dropped if the prompt is too long.
    truncates: bool = False
    # What the API's writer needs to know of the request.
    response_options: Any = None


class Prepared(Struct, kw_only=True):
    """All that the loop needs of a request, beside its prompt."""

    options: GenerationOptions
    response_options: Any
    # The name or alias that it asked for.
    model: str
    prompt_tokens: int
    custom_tools: frozenset[str]

    # The other fields are only for generating.
    # The last ids of the prompt, which hold whatever it has of the reply.
    prompt_end: list[int] = []
    # The name and the schema of each tool, for reading calls. It is empty if there are no tools.
    tools_json: str = ""
    # The most ids that a reply may have, by `max_tokens` and by the model's length.
    limit: int = 0
    # The texts that can be forced on the model, in the order in which they are tried.
    openings: tuple[str, ...] = ()
    # Roughly the bytes that each choice keeps of all this and of the prompt.
    size: int = 0
