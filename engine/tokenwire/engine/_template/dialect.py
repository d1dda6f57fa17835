"""How one template wants its messages spelt. `learning` finds that out, and `spelling` obeys it.

The default dialect changes nothing. A field leaves its default only if the template would otherwise
raise, lose text or print Python's repr, so a prompt that the template renders whole keeps its ids.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tokenwire.engine._conversation.values import Message
from tokenwire.engine._forking import cached_property

# The kinds of message that a template may treat differently. "calling" is an assistant's message
# with calls, and any role that we do not know counts as the user's.
Slot = Literal["system", "developer", "user", "assistant", "calling", "tool"]
# The ways in which a caller can send content that is only text,
Sent = Literal["absent", "empty", "string", "part", "parts"]
# and the ways in which we can give it to a template.
Form = Literal["string", "part", "null", "absent"]

SLOTS: dict[str, Slot] = {
    "system": "system",
    "developer": "developer",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
    "ipython": "tool",
}
TOOL_DEFAULTS: dict[str, Any] = {
    "description": "",
    "parameters": {"type": "object", "properties": {}},
}


class CallIdScheme(NamedTuple):
    """How a model makes a call's id from its name, as Kimi's `functions.get_time:0`."""

    prefix: str
    separator: str
    first_number: int
    # Whether the numbers start again in each message.
    restarts: bool
    # Whether the template writes such an id itself. If not, it prints the one that it is given.
    is_written: bool


@dataclass(frozen=True)
class Dialect:
    content: Mapping[tuple[Slot, Sent], Form] = field(default_factory=dict)
    # The slots in which the template tests for `content: null`, so that a null must stay.
    null_slots: frozenset[Slot] = frozenset()
    # The role to give a developer's message that opens the conversation, and a later one.
    developer: tuple[str, str] = ("developer", "developer")
    arguments_as_text: bool = False
    # Beside calls, the template takes text or reasoning but not both.
    reasoning_replaces_text: bool = False
    # The template reads reasoning only under the key `reasoning`.
    reasoning_alias: bool = False
    # The template raises on an assistant's message with no key for reasoning, even an empty one.
    needs_reasoning: bool = False
    # The template takes only ids of nine characters, as Mistral's does.
    short_ids: bool = False
    call_id_scheme: CallIdScheme | None = None
    needs_call_type: bool = False
    # With no tools, the template raises unless it gets an empty list.
    needs_tool_list: bool = False
    # The template names a result after the call just before it, whatever the result's id says.
    needs_adjacent_results: bool = False
    needs_result_name: bool = False
    # The keys of TOOL_DEFAULTS that the template cannot do without.
    tool_keys: tuple[str, ...] = ()

    @cached_property
    def takes_strings(self) -> bool:
        """Whether a string that is not empty can be given as it is, in every slot."""
        return all(sent != "string" for _, sent in self.content)


def slot_of(message: Message) -> Slot:
    slot = SLOTS.get(message.role, "user")
    return "calling" if slot == "assistant" and message.calls else slot
