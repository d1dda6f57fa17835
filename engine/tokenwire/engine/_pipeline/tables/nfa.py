"""Compiles a pattern to a nondeterministic automaton (NFA) whose choices are ordered.

The order is the one in which a backtracking matcher would try them. So the NFA defines which match
is found, and not only whether there is one.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from tokenwire.engine._pipeline.tables import NotCompilable
from tokenwire.engine._text import tree
from tokenwire.engine._text.charset import CharSet

_MOST_STATES = 600


@dataclass(eq=False)
class Consume:
    """A state that consumes one of `chars`, and continues at `then`."""

    chars: CharSet
    then: State


@dataclass(eq=False)
class Choose:
    """A state that continues at the first of its options that leads to a match."""

    options: list[State] = field(default_factory=list)


@dataclass(eq=False)
class LookAhead:
    """A state that continues if `ahead` matches from here or, when negated, if it does not."""

    ahead: State
    negated: bool
    then: State


@dataclass(eq=False)
class LookBehind:
    """A state that continues if the previous character is in `chars`.

    When negated, it continues if that character is not in `chars`, or if there is none.
    """

    chars: CharSet
    negated: bool
    then: State


class Accept:
    """The state in which a match is complete."""


State = Consume | Choose | LookAhead | LookBehind | Accept
ACCEPT = Accept()


class Nfa:
    """The states of one pattern. The constructor raises NotCompilable if it cannot build them."""

    def __init__(self, pattern: tree.Node) -> None:
        self.consumers: list[Consume] = []
        # The sets of characters that the pattern looks behind for.
        self.look_behind_sets: list[CharSet] = []
        self._size = 0
        self.start = self._build(pattern, ACCEPT)

    def _build(self, node: tree.Node, then: State) -> State:
        """Return the first state for matching `node` and then continuing at `then`."""
        self._size += 1
        if self._size > _MOST_STATES:
            raise NotCompilable("a pattern is too large")
        match node:
            case tree.Chars(chars):
                self.consumers.append(Consume(chars, then))
                return self.consumers[-1]
            case tree.Concat(items):
                for item in reversed(items):
                    then = self._build(item, then)
                return then
            case tree.Either(options):
                return Choose([self._build(option, then) for option in options])
            case tree.Repeat():
                return self._repeat(node, then, then)
            case tree.Atomic(tree.Repeat(tree.Chars() as item, greedy=True) as repeat):
                # A possessive repeat may stop early only where its character does not follow.
                return self._repeat(repeat, then, LookAhead(self._build(item, ACCEPT), True, then))
            case tree.Look(item, ahead=True, negated=negated):
                return LookAhead(self._build(item, ACCEPT), negated, then)
            case tree.Look(tree.Chars(chars), negated=negated):
                self.look_behind_sets.append(chars)
                return LookBehind(chars, negated, then)
        kind = "an atomic group" if isinstance(node, tree.Atomic) else "a long look-behind"
        raise NotCompilable(f"a pattern has {kind}")

    def _repeat(self, node: tree.Repeat, when_full: State, when_early: State) -> State:
        """Return the first state of a repeat.

        It continues at `when_full` after the most repetitions allowed, and otherwise at
        `when_early`.
        """

        def choice(more: State) -> list[State]:
            return [more, when_early] if node.greedy else [when_early, more]

        state = when_full
        if node.most is None:
            state = Choose()
            state.options = choice(self._build(node.item, state))
        else:
            for _ in range(node.most - node.least):
                state = Choose(choice(self._build(node.item, state)))
        for _ in range(node.least):
            state = self._build(node.item, state)
        return state


class Position:
    """A position in a text, described by what is on each side of it.

    `live` holds the states that can consume the next character and then reach a match. `before`
    holds the look-behind sets that contain the previous character.
    """

    def __init__(self, live: frozenset[Consume], before: frozenset[CharSet]) -> None:
        self._live, self._before = live, before
        self._answers: dict[State, Consume | Accept | None] = {}

    def follow(self, state: State) -> Consume | Accept | None:
        """Return the next step from this state on the path that a backtracking matcher finds.

        The step is to consume a character or to accept. None means that no path leads to a match.
        """
        if state not in self._answers:
            self._answers[state] = self._follow(state)
        return self._answers[state]

    def _follow(self, state: State) -> Consume | Accept | None:
        match state:
            case Consume():
                return state if state in self._live else None
            case Choose(options):
                return next(filter(None, map(self.follow, options)), None)
            case LookAhead(ahead, negated, then):
                return self.follow(then) if (self.follow(ahead) is None) == negated else None
            case LookBehind(chars, negated, then):
                return self.follow(then) if (chars in self._before) != negated else None
        return state
