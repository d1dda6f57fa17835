"""What a reader finds, in the order of the text."""

from typing import NamedTuple


class Content(NamedTuple):
    text: str


class Thought(NamedTuple):
    text: str


class CallStart(NamedTuple):
    name: str
    # The model's own id, if it wrote one before the arguments.
    id: str | None


class Arguments(NamedTuple):
    text: str


class CallEnd(NamedTuple):
    # If the call is not valid, all that the model wrote for it.
    invalid_text: str | None = None
    # The model's own id, wherever in the call it wrote one.
    id: str | None = None


Claimant = type[Content | Thought | Arguments]


class Claim(NamedTuple):
    """The text up to `end`, markers included, belongs to a section of this kind."""

    kind: Claimant
    end: int


Event = Content | Thought | CallStart | Arguments | CallEnd | Claim
