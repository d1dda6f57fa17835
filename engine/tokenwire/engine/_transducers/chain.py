"""A decoder's transducers, run in order as one from tokens to text."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

from tokenwire.engine._transducers.base import Fragment, Shape, Transducer
from tokenwire.engine._transducers.boundaries import Gather

ChainState: TypeAlias = tuple[Hashable, ...]


class _Mute(Transducer[str]):
    """Drops text for as long as it agrees with the state, which is text already accounted for."""

    start = ""

    def feed(self, state: str, fragment: Fragment) -> tuple[str, list[Fragment]]:
        text, ends, added = fragment
        if state.startswith(text):
            return state[len(text) :], []
        same = 0
        while same < len(state) and state[same] == text[same]:
            same += 1
        return "", [(text[same:], ends, added)]


class Chain:
    """Holds no state of its own: each method takes one, and may return the next."""

    def __init__(self, transducers: Iterable[Transducer[Any]]) -> None:
        self.bounded = True  # whether there is a limit to the text held back
        self._transducers: list[Transducer[Any]] = []
        shape = Shape.WHOLE
        for transducer in transducers:
            transducer = transducer.adapted(shape)
            if transducer.needs_whole_tokens and shape is not Shape.WHOLE:
                self.bounded &= shape is Shape.SPLIT
                self._transducers.append(Gather())
                shape = Shape.WHOLE
            self._transducers.append(transducer)
            shape = transducer.gives or shape
        self._transducers.append(_Mute())
        # Rough microseconds, for a budget.
        self.token_cost = 6 + len(self._transducers)
        self.start: ChainState = tuple(transducer.start for transducer in self._transducers)

    def feed(self, state: ChainState, tokens: list[Fragment]) -> tuple[ChainState, str]:
        """The next state, and the text that no later token can change."""
        return self._run(state, tokens, settle=False, close=False)

    def settle(self, state: ChainState) -> tuple[ChainState, str]:
        """Give up on an unfinished character, keeping the context for what follows."""
        return self._run(state, [], settle=True, close=False)

    def close(self, state: ChainState, tokens: list[Fragment]) -> str:
        """All the remaining text, given that `tokens` are the last."""
        return self._run(state, tokens, settle=True, close=True)[1]

    def mute(self, state: ChainState) -> ChainState:
        """A state that never gives the text held in this one, bar an unfinished character."""
        states = state[:-1]
        return (*states, self.close((*states, ""), []).rstrip("\ufffd"))

    def _run(
        self, states: ChainState, fragments: list[Fragment], *, settle: bool, close: bool
    ) -> tuple[ChainState, str]:
        after = []
        for transducer, state in zip(self._transducers, states, strict=True):
            given: list[Fragment] = []
            for fragment in fragments:
                state, more = transducer.feed(state, fragment)
                given += more
            if settle:
                state, more = transducer.settle(state)
                given += more
            if close:
                given += transducer.close(state)
            after.append(state)
            fragments = given
        return tuple(after), "".join([fragment[0] for fragment in fragments])
