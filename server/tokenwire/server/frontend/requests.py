"""What a request asks for, in a form that is the same for every API."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from tokenwire.engine.unstable import Message, Tool

Json = dict[str, Any]
Id = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class ToolChoice(Struct):
    """Whether the model may or must call tools, which ones, and whether several in one reply."""

    mode: Literal["none", "auto", "required"] = "auto"
    # The only tools that may be called. None allows any.
    names: tuple[str, ...] | None = None
    is_parallel: bool = True


class GenerationOptions(Struct, kw_only=True):
    """The options that control generation, once there is a prompt."""

    stream: bool = False
    n: int = 1
    max_tokens: int | None = None
    # The sampling parameters under vLLM's names, such as `temperature` and `seed`.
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
    # After this many tokens of reasoning, the marker that closes the reasoning is forced.
    reasoning_budget: int | None = None
    # Whether the request is a turn of a rollout, which needs each sampled id and its logprob.
    is_recorded: bool = False


class ChatRequest(Struct, kw_only=True):
    """A parsed request to any of the APIs, before its prompt is rendered."""

    messages: list[Message]
    tools: list[Tool]
    options: GenerationOptions
    # The caller's variables for the template.
    keywords: Json | None = None
    effort: str | None = None
    # Whether the model is to reason. None leaves that to its template.
    thinks: bool | None = None
    # Whether the reply continues the last message, instead of starting a new one.
    continues: bool = False
    # Whether the oldest turns are dropped if the prompt is too long.
    truncates: bool = False
    # What the API's writer needs to know of the request.
    response_options: Any = None


class PreparedRequest(Struct, kw_only=True):
    """All that the event loop needs to know of a request, apart from its prompt."""

    options: GenerationOptions
    response_options: Any
    # The name or alias of the model that the caller asked for.
    model: str
    prompt_tokens: int
    # The names of the tools that take free text, and not JSON arguments.
    custom_tools: frozenset[str]

    # The remaining fields are needed only to generate, and not to write the response.
    # First come the prompt's last ids, which include any start of the reply, such as `<think>`.
    prompt_end: list[int] = []
    # The name and the schema of each tool, for reading calls. It is empty if there are no tools.
    tools_json: str = ""
    # The most ids that a reply may have, by `max_tokens` and by the model's length.
    limit: int = 0
    # The texts that can be forced on the model, in the order in which they are tried.
    openings: tuple[str, ...] = ()
    # Roughly the bytes that each choice keeps for this request and its prompt.
    size: int = 0
