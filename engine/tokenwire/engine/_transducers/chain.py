"""Runs a decoder's transducers in order, as one function from tokens to text."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

from tokenwire.engine._transducers.base import Fragment, Fragmentation, Transducer
from tokenwire.engine._transducers.boundaries import Gather

ChainState: TypeAlias = tuple[Hashable, ...]


class _Mute(Transducer[str]):
    """Drops output for as long as it matches the state, which is the text to be suppressed."""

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
    """A decoder's transducers, connected so that each one gets the previous one's output.

    The chain holds no state, so streams can share it. Each method takes a state, and `start` is the
    first.
    """

    def __init__(self, transducers: Iterable[Transducer[Any]]) -> None:
        # Whether there is a limit to how much text the chain holds back.
        self.bounded = True
        self._transducers: list[Transducer[Any]] = []
        fragmentation = Fragmentation.WHOLE
        for transducer in transducers:
            transducer = transducer.adapted(fragmentation)
            if transducer.needs_whole_tokens and fragmentation is not Fragmentation.WHOLE:
                self.bounded &= fragmentation is Fragmentation.SPLIT
                self._transducers.append(Gather())
                fragmentation = Fragmentation.WHOLE
            self._transducers.append(transducer)
            fragmentation = transducer.output_fragmentation or fragmentation
        self._transducers.append(_Mute())
        # The rough time to decode one token, in microseconds. It is charged to the caller's budget.
        self.token_cost = 6 + len(self._transducers)
        self.start: ChainState = tuple(transducer.start for transducer in self._transducers)

    def feed(self, state: ChainState, tokens: list[Fragment]) -> tuple[ChainState, str]:
        """Take tokens, and return the next state and the text that no later token can change."""
        return self._run(state, tokens, settle=False, close=False)

    def settle(self, state: ChainState) -> tuple[ChainState, str]:
        """Output an incomplete UTF-8 character as invalid, and keep the rest of the state."""
        return self._run(state, [], settle=True, close=False)

    def close(self, state: ChainState, tokens: list[Fragment]) -> str:
        """Take the last tokens, and return all the remaining text."""
        return self._run(state, tokens, settle=True, close=True)[1]

    def mute(self, state: ChainState) -> ChainState:
        """Return a state that never outputs the text that this state holds back.

        The held text still serves as context, as a prompt does for the tokens after it. An
        incomplete character is not suppressed, and is output once it is complete.
        """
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
