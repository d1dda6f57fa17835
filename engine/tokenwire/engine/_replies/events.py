"""The events that the reader emits, in the order of the text.

`<think>Hm</think>Hi` gives `Reasoning("Hm")` and `Content("Hi")`. A tool call gives a `CallStart`,
any number of `Arguments`, and a `CallEnd`. `Claim` events come in between.
"""

from typing import NamedTuple


class Content(NamedTuple):
    """A piece of the text that is outside reasoning and calls."""

    text: str


class Reasoning(NamedTuple):
    """A piece of the model's reasoning."""

    text: str


class CallStart(NamedTuple):
    """The start of a tool call."""

    name: str
    # The model's own id, if it wrote one before the arguments.
    id: str | None


class Arguments(NamedTuple):
    """A piece of the JSON text of the open call's arguments."""

    text: str


class CallEnd(NamedTuple):
    """The end of the open call, which is valid unless it has an `invalid_text`."""

    # If the call is not valid, all that the model wrote for it.
    invalid_text: str | None = None
    # The model's own id, wherever in the call it wrote one.
    id: str | None = None


# The kind of a reply's section, named by the event that carries the section's text.
SectionKind = type[Content | Reasoning | Arguments]


class Claim(NamedTuple):
    """A note that the text up to position `end` belongs to a section of this kind.

    That text includes markers, which no other event reports. `parts` uses claims to assign ids to
    parts.
    """

    kind: SectionKind
    end: int


Event = Content | Reasoning | CallStart | Arguments | CallEnd | Claim
