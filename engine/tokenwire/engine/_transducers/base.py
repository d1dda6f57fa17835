"""The transducer that every decoder is made of, and those that deal in token boundaries.

A decoder maps a list of tokens to a list of tokens. Some join tokens, so that a token may never
end; tokens therefore travel in fragments, and each step passes on what can no longer change.
"""

import enum
from abc import ABC, abstractmethod
from dataclasses import dataclass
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


class Step(ABC, Generic[State]):
    """A pure function from a state and a fragment to the next state and some fragments.

    States are immutable and hashable, so that moves can be remembered, and bounded in size.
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
        """What is left once the last token has ended and the step has settled."""
        return []

    def adapted(self, shape: Shape) -> "Step[Any]":
        """A step that does the same to tokens of this shape without needing them whole, if any."""
        return self

    def keeping_bytes(self) -> "Step[Any]":
        """The same step, giving invalid bytes as surrogate escapes instead of U+FFFD."""
        return self


class Fuse(Step[None]):
    """Joins all tokens into one."""

    gives = Shape.FUSED

    def feed(self, state: None, fragment: Fragment) -> tuple[None, list[Fragment]]:
        return None, [(fragment[0], False, False)]

    def close(self, state: None) -> list[Fragment]:
        return [END]


_Gathered: TypeAlias = "tuple[_Gathered, str] | None"


class Gather(Step[_Gathered]):
    """Puts tokens together again, for a step that needs them whole.

    The state is a linked list of texts, which keeps the time linear. It is only as bounded as the
    tokens are.
    """

    gives = Shape.WHOLE

    def feed(self, state: _Gathered, fragment: Fragment) -> tuple[_Gathered, list[Fragment]]:
        text, ends, added = fragment
        if not ends:
            return (state, text), []
        texts = [text]
        while state:
            state, text = state
            texts.append(text)
        return None, [("".join(reversed(texts)), True, added)]


@dataclass(frozen=True)
class Spaces(Step[str | None]):
    """Puts a space before each token but the first, or takes `prefix` off it instead.

    The state is the token's head while that may yet be the prefix, and None once past it.
    """

    prefix: str | None = None

    def feed(self, state: str | None, fragment: Fragment) -> tuple[str | None, list[Fragment]]:
        text, ends, added = fragment
        if state is not None:
            text = state + text
            if self.prefix is not None and text.startswith(self.prefix):
                text = text[len(self.prefix) :]
            elif self.prefix is not None and self.prefix.startswith(text) and not ends:
                return text, []
            else:
                text = " " + text
        return "" if ends else None, [(text, ends, added)]


class DropRepeats(Step[str | None]):
    """Drops a token that equals the one before it, which is the state."""

    needs_whole_tokens = True

    def feed(self, state: str | None, fragment: Fragment) -> tuple[str | None, list[Fragment]]:
        return fragment[0], [] if fragment[0] == state else [fragment]

    def adapted(self, shape: Shape) -> Step[Any]:
        return _Pass() if shape is Shape.FUSED else self  # a lone token repeats nothing


class DropEmpty(Step[bool]):
    """Drops empty tokens. The state is whether the current one has had any text."""

    start = False

    def feed(self, state: bool, fragment: Fragment) -> tuple[bool, list[Fragment]]:
        text, ends, _ = fragment
        exists = state or bool(text)
        return exists and not ends, [fragment] if exists else []


class _Pass(Step[None]):
    def feed(self, state: None, fragment: Fragment) -> tuple[None, list[Fragment]]:
        return None, [fragment]
