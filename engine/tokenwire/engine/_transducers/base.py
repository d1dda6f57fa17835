"""The transducer, which is the interface of every step of a decoder.

A decoder maps a list of tokens to a list of tokens. Some decoders join tokens, so a token may not
end until the stream does. Tokens therefore travel in fragments, and each transducer passes on the
text that no later input can change.
"""

import enum
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

State = TypeVar("State")

# A fragment is some of a token's text, whether the token ends with it, and whether the token is an
# added token. A token exists from its first fragment on, even if that fragment is empty.
Fragment: TypeAlias = tuple[str, bool, bool]
END: Fragment = ("", True, False)


class Fragmentation(enum.Enum):
    """How tokens are divided into fragments at some point in a chain of transducers."""

    WHOLE = enum.auto()  # Each token is one fragment.
    SPLIT = enum.auto()  # Each token is a few fragments, whose total length is bounded.
    RUNS = enum.auto()  # Some tokens may have any number of fragments.
    FUSED = enum.auto()  # There is at most one token, with any number of fragments.


class Transducer(ABC, Generic[State]):
    """A pure function from a state and a fragment to the next state and some fragments.

    States are immutable and hashable, so that steps can be cached. They are also bounded in size.
    """

    # The state before the first fragment.
    start: ClassVar[Any] = None
    # Whether `feed` must get each token as a single fragment.
    needs_whole_tokens: ClassVar[bool] = False
    # How the output is fragmented. None means that it is fragmented as the input is.
    output_fragmentation: ClassVar[Fragmentation | None] = None

    @abstractmethod
    def feed(self, state: State, fragment: Fragment) -> tuple[State, list[Fragment]]:
        """Take one fragment, and return the next state and the fragments that are ready."""

    def settle(self, state: State) -> tuple[State, list[Fragment]]:
        """Stop waiting for the rest of an incomplete UTF-8 character, and output it as invalid."""
        return state, []

    def close(self, state: State) -> list[Fragment]:
        """Return the fragments that are still held at the end. Call `settle` first."""
        return []

    def adapted(self, fragmentation: Fragmentation) -> "Transducer[Any]":
        """Return an equivalent transducer that can stream input that is fragmented this way.

        Return this transducer if there is no better one. If it needs whole tokens, the chain then
        collects them for it.
        """
        return self

    def keeping_bytes(self) -> "Transducer[Any]":
        """Return this transducer, but writing invalid bytes as surrogate escapes and not U+FFFD."""
        return self
