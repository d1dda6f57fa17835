"""Defines the options that callers give to a chat, and the results that they get back."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict


class ChatOptions(TypedDict, total=False):
    """The keywords of `encode_chat` and `render_chat`. docs/chat.md explains each."""

    tools: Sequence[Mapping[str, Any]] | None
    template_kwargs: Mapping[str, Any] | None
    add_generation_prompt: bool | None
    continue_final_message: bool | str
    sanitize_control_tokens: bool | None
    split_special_tokens: bool | None
    strict: bool | None
    max_tokens: int | None
    after_ids: Iterable[int] | None
    history: Sequence[Mapping[str, Any]] | None
    return_spans: bool


@dataclass(frozen=True)
class ChatPrompt:
    """A conversation as the model gets it. `Tokenizer.render_chat` makes one.

    Attributes:
        text: The prompt that the ids encode, or None with `return_text=False`.
        omitted: What did not reach the prompt, such as "tools", "tools[2]", "messages[3]" or
            "messages[1].content".
        dropped: How many messages `max_tokens` took out.
        spans: For each message sent, its range of ids. None unless they were asked for.
    """

    ids: "array[int]"
    text: str | None
    omitted: list[str]
    dropped: int
    spans: list[tuple[int, int]] | None


@dataclass(frozen=True)
class ChatFeatures:
    """Which parts of a conversation a chat template has a place for."""

    tools: bool = False
    tool_calls: bool = False
    system: bool = False
    reasoning: bool = False
