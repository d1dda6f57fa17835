"""What a reader finds, in the order of the text."""

from typing import NamedTuple


class Content(NamedTuple):
    text: str


class Thought(NamedTuple):
    text: str


class CallStart(NamedTuple):
    name: str
    # The model's own, if it wrote one before the arguments.
    id: str | None


class Arguments(NamedTuple):
    text: str


class CallEnd(NamedTuple):
    is_valid: bool
    # All that the model wrote for it, if it is not valid and the reader keeps that.
    text: str = ""


Event = Content | Thought | CallStart | Arguments | CallEnd
