"""Describes the JSON form in which one template wants its messages, which is its *dialect*.

`learning` finds a template's dialect, and `spelling` writes messages in it.

The default dialect changes nothing. A field differs from its default only if the template would
otherwise raise, lose text or print Python's repr. So a conversation that the template already
renders whole keeps its ids.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tokenwire.engine._conversation.values import Message
from tokenwire.engine._forking import cached_property

# A slot is a kind of message that a template may treat differently from the others. "calling" is an
# assistant's message with calls, and any role that we do not know counts as the user's.
Slot = Literal["system", "developer", "user", "assistant", "calling", "tool"]
# The forms in which a caller can send content that is only text.
Sent = Literal["absent", "empty", "string", "part", "parts"]
# The forms in which we can give such content to a template.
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
    """The way in which a model makes a call's id from its name, as in `functions.get_time:0`."""

    prefix: str
    separator: str
    first_number: int
    # Whether the numbers start again in each message.
    restarts: bool
    # Whether the template writes such an id itself. If not, it prints the id that it is given.
    is_written: bool


@dataclass(frozen=True)
class Dialect:
    """The changes that messages and tools need before one template can take them."""

    # The form to give content that was sent in some slot and form. Without an entry it is
    # unchanged.
    content: Mapping[tuple[Slot, Sent], Form] = field(default_factory=dict)
    # The slots in which the template tests for `content: null`, so that a null must stay.
    null_slots: frozenset[Slot] = frozenset()
    # The roles to give a developer's message when it is the first message, and when it is not.
    developer: tuple[str, str] = ("developer", "developer")
    # The template takes a call's arguments as JSON text, and not as an object.
    arguments_as_text: bool = False
    # Beside calls, the template takes text or reasoning but not both.
    reasoning_replaces_text: bool = False
    # The template reads reasoning only under the key `reasoning`.
    reasoning_alias: bool = False
    # The template raises on an assistant's message with no key for reasoning, even an empty one.
    needs_reasoning: bool = False
    # The template takes only ids of nine characters, as Mistral's does.
    short_ids: bool = False
    # If this is set, each call and its result get the id that the model would write.
    call_id_scheme: CallIdScheme | None = None
    # The template needs `"type": "function"` in each call.
    needs_call_type: bool = False
    # With no tools, the template raises unless it gets an empty list.
    needs_tool_list: bool = False
    # The template names a result after the call just before it, whatever the result's id says.
    needs_adjacent_results: bool = False
    # The template needs the call's name in each result.
    needs_result_name: bool = False
    # The keys of TOOL_DEFAULTS that the template cannot do without.
    tool_keys: tuple[str, ...] = ()

    @cached_property
    def takes_strings(self) -> bool:
        """Whether content that is a non-empty string needs no change in any slot."""
        return all(sent != "string" for _, sent in self.content)


def slot_of(message: Message) -> Slot:
    """Return the slot of a message, such as "calling" for an assistant's message with calls."""
    slot = SLOTS.get(message.role, "user")
    return "calling" if slot == "assistant" and message.calls else slot
