"""The transducer that every decoder is made of.

A decoder maps a list of tokens to a list of tokens. Some join tokens, so that a token may never
end; tokens therefore travel in fragments, and each transducer passes on what can no longer change.
"""

import enum
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

State = TypeVar("State")

# Some text of a token, whether the token ends with it, and whether it is an added token.
# A token exists from its first fragment on, even if that is empty.
Fragment: TypeAlias = tuple[str, bool, bool]
END: Fragment = ("", True, False)


class Shape(enum.Enum):
    """How tokens arrive at some point of a chain."""

    WHOLE = enum.auto()  # each in one fragment
    SPLIT = enum.auto()  # each in a few fragments, of bounded length in all
    RUNS = enum.auto()  # some in any number of fragments
    FUSED = enum.auto()  # there is at most one, in any number of fragments


class Transducer(ABC, Generic[State]):
    """A pure function from a state and a fragment to the next state and some fragments.

    States are immutable and hashable, so that steps can be remembered, and bounded in size.
    """

    start: ClassVar[Any] = None
    needs_whole_tokens: ClassVar[bool] = False
    gives: ClassVar[Shape | None] = None  # None keeps the shape

    @abstractmethod
    def feed(self, state: State, fragment: Fragment) -> tuple[State, list[Fragment]]: ...

    def settle(self, state: State) -> tuple[State, list[Fragment]]:
        """Give up on an unfinished character."""
        return state, []

    def close(self, state: State) -> list[Fragment]:
        """What is left once the last token has ended and the transducer has settled."""
        return []

    def adapted(self, shape: Shape) -> "Transducer[Any]":
        """One that does the same to tokens of this shape without needing them whole, if any."""
        return self

    def keeping_bytes(self) -> "Transducer[Any]":
        """The same transducer, giving invalid bytes as surrogate escapes instead of U+FFFD."""
        return self
