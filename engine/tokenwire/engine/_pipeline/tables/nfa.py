"""A pattern as states joined by characters and by choices in order of preference."""

from __future__ import annotations

from dataclasses import dataclass, field

from tokenwire.engine._pipeline.tables import NotCompilable
from tokenwire.engine._text import tree
from tokenwire.engine._text.charset import CharSet

_MOST_STATES = 600


@dataclass(eq=False)
class Consume:
    chars: CharSet
    then: State


@dataclass(eq=False)
class Choose:
    options: list[State] = field(default_factory=list)


@dataclass(eq=False)
class Peek:
    """Goes on if `ahead` matches from here or, when negated, if it does not."""

    ahead: State
    negated: bool
    then: State


@dataclass(eq=False)
class Recall:
    """Goes on if the character before is one of `chars` or, when negated, if there is none such."""

    chars: CharSet
    negated: bool
    then: State


class Accept:
    pass


State = Consume | Choose | Peek | Recall | Accept
ACCEPT = Accept()


class Nfa:
    def __init__(self, pattern: tree.Node) -> None:
        self.consumers: list[Consume] = []
        self.recalled: list[CharSet] = []
        self._size = 0
        self.start = self._build(pattern, ACCEPT)

    def _build(self, node: tree.Node, then: State) -> State:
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
                # A possessive run stops early only where it cannot go on.
                return self._repeat(repeat, then, Peek(self._build(item, ACCEPT), True, then))
            case tree.Look(item, ahead=True, negated=negated):
                return Peek(self._build(item, ACCEPT), negated, then)
            case tree.Look(tree.Chars(chars), negated=negated):
                self.recalled.append(chars)
                return Recall(chars, negated, then)
        kind = "an atomic group" if isinstance(node, tree.Atomic) else "a long look-behind"
        raise NotCompilable(f"a pattern has {kind}")

    def _repeat(self, node: tree.Repeat, when_full: State, when_early: State) -> State:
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
    """A place in a text, known by what is on either side of it.

    `live` are the states whose character is there and leads on to a match, and `before` the
    recalled sets that hold the character before.
    """

    def __init__(self, live: frozenset[Consume], before: frozenset[CharSet]) -> None:
        self._live, self._before = live, before
        self._answers: dict[State, Consume | Accept | None] = {}

    def follow(self, state: State) -> Consume | Accept | None:
        """What a backtracking matcher in this state does next, on its way to the match it finds."""
        if state not in self._answers:
            self._answers[state] = self._follow(state)
        return self._answers[state]

    def _follow(self, state: State) -> Consume | Accept | None:
        match state:
            case Consume():
                return state if state in self._live else None
            case Choose(options):
                return next(filter(None, map(self.follow, options)), None)
            case Peek(ahead, negated, then):
                return self.follow(then) if (self.follow(ahead) is None) == negated else None
            case Recall(chars, negated, then):
                return self.follow(then) if (chars in self._before) != negated else None
        return state
