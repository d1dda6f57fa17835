r"""Compiles a `Split` to two deterministic automata, which split text in linear time.

Where a match ends can depend on text that is any distance ahead. For example, `\s*[\r\n]+` must see
a whole run of whitespace to find its last newline. So the text is read twice:

- The backward automaton reads the text from the right. Its state at each character says which of
  the pattern's states lead to a match from there. Those states are called live.
- The forward automaton reads the backward one's states from the left. It never has to guess, so it
  takes the same path that a backtracking matcher would end up on. Its state says whether a piece
  starts at this byte.

Such a pair of automata is known as a bimachine.
"""

from functools import cache, lru_cache
from typing import NamedTuple

from tokenwire.engine._pipeline.tables import NotCompilable
from tokenwire.engine._pipeline.tables.machines import (
    CONTINUATION,
    CUT,
    DROP,
    Automata,
    CharClasses,
    explore,
    minimized,
    symbols_of,
)
from tokenwire.engine._pipeline.tables.nfa import ACCEPT, Consume, Nfa, Position, State
from tokenwire.engine._text.charset import CharSet, partition
from tokenwire.engine._text.ops import Split, joins

_NONE: frozenset[Consume] = frozenset()


class _Ahead(NamedTuple):
    """A state of the backward automaton: what is known at a byte from the text on its right."""

    live: frozenset[Consume] = frozenset()
    # The CUT and DROP flags that earlier operations left on the byte.
    flags: int = 0
    # Whether this is a continuation byte. If so, `live` is that of the next character.
    is_inside: bool = False
    # Of the sets that the pattern looks behind for, those that contain this character.
    sets: frozenset[CharSet] = frozenset()


class _Behind(NamedTuple):
    """A state of the forward automaton: what is known at a byte from the text on its left."""

    # The pattern's state after this character, if the character is in a match.
    state: State | None = None
    flags: int = 0
    sets: frozenset[CharSet] = frozenset()


@lru_cache(maxsize=32)
def automata(split: Split) -> Automata:
    """Return the two automata for a split. Raise NotCompilable if the pattern cannot have any."""
    nfa = Nfa(split.pattern.tree)
    sets = [*nfa.look_behind_sets, *(each.chars for each in nfa.consumers)]
    table, members = partition(sets)
    # `members` lists every class except the one for characters that are in no set.
    class_count = 2 + max((max(kinds, default=0) for kinds in members), default=0)
    if class_count > CONTINUATION:
        raise NotCompilable("a pattern has too many kinds of character")
    holders = [
        frozenset(
            chars
            for chars, kinds in zip(nfa.look_behind_sets, members, strict=False)
            if kind in kinds
        )
        for kind in range(class_count)
    ]
    taken_by = list(zip(nfa.consumers, members[len(nfa.look_behind_sets) :], strict=True))
    takers = [[each for each, kinds in taken_by if kind in kinds] for kind in range(class_count)]
    position = cache(Position)

    def read_back(right: _Ahead, symbol: int) -> _Ahead:
        return before(_NONE if right.flags & CUT or symbol & DROP else right.live, symbol)

    @cache
    def before(live: frozenset[Consume], symbol: int) -> _Ahead:
        kind, flags = symbol & CONTINUATION, symbol & ~CONTINUATION
        if flags & DROP:
            return _Ahead(flags=flags)
        if kind == CONTINUATION:
            return _Ahead(live, is_inside=True)
        if flags:
            return before(live, kind)._replace(flags=flags)
        after = position(live, holders[kind])
        live = frozenset([each for each in takers[kind] if after.follow(each.then)])
        return _Ahead(live, sets=holders[kind])

    def read_on(left: _Behind, ahead: _Ahead) -> _Behind:
        if ahead.flags & DROP:
            return _Behind(flags=ahead.flags)
        if ahead.is_inside:
            return left._replace(flags=left.flags & DROP)
        is_start = bool(ahead.flags & CUT)
        here = position(ahead.live, frozenset() if is_start else left.sets)
        was_matching = left.state is not None
        if left.state and not is_start and isinstance(taken := here.follow(left.state), Consume):
            return _Behind(taken.then, left.flags & DROP, ahead.sets)
        taken = here.follow(nfa.start)
        state = taken.then if isinstance(taken, Consume) else None
        was_delimiter, is_delimiter = was_matching != split.invert, bool(state) != split.invert
        if was_matching or state:
            goes_on = joins(split.behavior, was_delimiter, is_delimiter)
        else:
            # An empty match separates the unmatched text on its two sides, under every behavior.
            # The branch above ignores an empty match directly after another match.
            goes_on = taken is not ACCEPT
        cut = 0 if goes_on and not is_start else CUT
        drop = DROP if is_delimiter and split.behavior == "Removed" else 0
        return _Behind(state, cut | drop, ahead.sets)

    try:
        aheads, backward = explore(_Ahead(), symbols_of(class_count), read_back)
        behinds, forward = explore(_Behind(), aheads, read_on)
    except RecursionError:  # The pattern has hundreds of steps in a row that consume nothing.
        raise NotCompilable("a pattern is too large") from None
    flags = [state.flags for state in behinds]
    return minimized(CharClasses(sets, table, class_count), backward, forward, flags)
