"""What a chat stream gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

PartKind = Literal["reasoning", "content", "tool_call"]


@dataclass(slots=True)
class ToolCallDelta:
    """More of the call at `index`. Only its first delta has an `id` and a `name`.

    If its last delta is `complete`, the `arguments` of its deltas join to a JSON object. If not,
    the last one has in `invalid_text` all that the model wrote for the call.
    """

    index: int
    id: str | None = None
    name: str | None = None
    arguments: str = ""
    complete: bool = False
    invalid_text: str | None = None
    # In the last delta, the id that the model itself wrote, if any. It differs from `id` where a
    # format has it after the arguments.
    written_id: str | None = None


@dataclass(slots=True)
class ChatPart:
    """A stretch of a reply that is all reasoning, all content or all of one call."""

    kind: PartKind
    # The reasoning, the content or the arguments that it adds. A marker adds none.
    text: str
    # How many more of the reply's ids belong to it.
    token_count: int
    # For a call, its `ToolCallDelta.index`.
    index: int = 0


@dataclass(slots=True)
class ChatDelta:
    """What some ids released. Any of it may be empty."""

    content: str
    reasoning: str
    tool_calls: list[ToolCallDelta]
    # With `return_parts`, the same in the order in which the model wrote it.
    parts: Sequence[ChatPart] = ()
