"""What callers get back from a chat."""

from array import array
from dataclasses import dataclass


@dataclass(frozen=True)
class ChatPrompt:
    """A conversation as the model gets it. `Tokenizer.render_chat` makes one.

    Attributes:
        text: The prompt that the ids encode. None if it was declined.
        omitted: What did not reach it: "tools", "messages[3]", or a key such as
            "messages[1].tool_calls".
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
    """What a chat template puts in a prompt when it is given it."""

    tools: bool
    tool_calls: bool
    system: bool
    reasoning: bool
