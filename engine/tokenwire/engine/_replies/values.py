"""The values that a chat stream returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

PartKind = Literal["reasoning", "content", "tool_call"]


@dataclass(slots=True)
class ToolCallDelta:
    """The next piece of the tool call at `index`. Only a call's first delta has `id` and `name`.

    If the call's last delta is `complete`, the `arguments` of its deltas join to a JSON object.
    Otherwise the last delta has `invalid_text`, which is all that the model wrote for the call.
    """

    index: int
    id: str | None = None
    name: str | None = None
    arguments: str = ""
    complete: bool = False
    invalid_text: str | None = None
    # In the last delta, the id that the model itself wrote, if any. It differs from `id` in formats
    # that write the id after the arguments.
    written_id: str | None = None


@dataclass(slots=True)
class ChatPart:
    """A stretch of a reply that is all reasoning, all content or all of one call."""

    kind: PartKind
    # The reasoning, content or arguments that this part adds. Markers add no text.
    text: str
    # The number of ids that this delta adds to the part.
    token_count: int
    # For a call, its `ToolCallDelta.index`.
    index: int = 0


@dataclass(slots=True)
class ChatDelta:
    """The text and the calls that one step of a chat stream released. Any field may be empty."""

    content: str
    reasoning: str
    tool_calls: list[ToolCallDelta]
    # With `return_parts`, the same text in the order in which the model wrote it.
    parts: Sequence[ChatPart] = ()
