"""What a chat stream gives."""

from dataclasses import dataclass


@dataclass(slots=True)
class ToolCallDelta:
    """More of the call at `index`. Only its first part has an `id` and a `name`.

    The `arguments` of its parts join to a JSON object if the last is `complete`.
    """

    index: int
    id: str | None = None
    name: str | None = None
    arguments: str = ""
    complete: bool = False


@dataclass(slots=True)
class ChatDelta:
    """What some ids released. Any of it may be empty."""

    content: str
    reasoning: str
    tool_calls: list[ToolCallDelta]
