"""A Split as two deterministic automata, which cut text in linear time with no backtracking.

Where a match ends can depend on text any distance ahead: `\\s*[\\r\\n]+` must see a whole run of
whitespace to find its last newline. So one automaton reads the text from the right, and its state
at each character says which of the pattern's states lead to a match from there. The other reads
those states from the left. It never has to guess, so it takes the very path that a backtracking
matcher ends up on, and its state says whether a piece starts at this byte. (This is a bimachine.)
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

from tokenwire.engine._native import kernel
from tokenwire.engine._pipeline.tables import NotCompilable
from tokenwire.engine._pipeline.tables.nfa import Consume, Nfa, Position, State
from tokenwire.engine._text.charset import CharSet, partition
from tokenwire.engine._text.ops import Split, joins

# The bits of a symbol and of a mark.
_CUT, _DROP, _CONTINUATION = kernel.CUT, kernel.DROP, kernel.CONTINUATION_CLASS

_S = TypeVar("_S", bound=Hashable)
_I = TypeVar("_I")


class Machine(NamedTuple):
    classes: bytes
    backward: bytes
    forward: bytes


class _Ahead(NamedTuple):
    """What is known at a byte from the text on its right."""

    live: frozenset[Consume] = frozenset()
    # The marks that earlier operations left on the byte.
    flags: int = 0
    # Inside a character, `live` is that of the next one.
    is_inside: bool = False
    # Of the sets that the pattern looks behind for, those that hold this character.
    sets: frozenset[CharSet] = frozenset()


class _Behind(NamedTuple):
    """What is known at a byte from the text on its left."""

    # The state after this character, if it is in a match.
    state: State | None = None
    flags: int = 0
    sets: frozenset[CharSet] = frozenset()


@lru_cache(maxsize=32)
def machine(split: Split) -> Machine:
    nfa = Nfa(split.pattern.tree)
    table, members = partition([*nfa.recalled, *(each.chars for each in nfa.consumers)])
    # Every class but the one that no set holds is in `members`.
    class_count = 2 + max((max(kinds, default=0) for kinds in members), default=0)
    if class_count > _CONTINUATION:
        raise NotCompilable("a pattern has too many kinds of character")
    holders = [
        frozenset(
            chars for chars, kinds in zip(nfa.recalled, members, strict=False) if kind in kinds
        )
        for kind in range(class_count)
    ]
    taken_by = list(zip(nfa.consumers, members[len(nfa.recalled) :], strict=True))
    takers = [[each for each, kinds in taken_by if kind in kinds] for kind in range(class_count)]
    position = cache(Position)

    def read_back(right: _Ahead, symbol: int) -> _Ahead:
        kind, flags = symbol & _CONTINUATION, symbol & ~_CONTINUATION
        live = frozenset() if right.flags & _CUT else right.live
        if flags & _DROP:
            return _Ahead(flags=flags)
        if kind == _CONTINUATION:
            return _Ahead(live, is_inside=True)
        after = position(live, holders[kind])
        live = frozenset(each for each in takers[kind] if after.follow(each.then))
        return _Ahead(live, flags, sets=holders[kind])

    def read_on(left: _Behind, ahead: _Ahead) -> _Behind:
        if ahead.flags & _DROP:
            return _Behind(flags=ahead.flags)
        if ahead.is_inside:
            return left._replace(flags=left.flags & _DROP)
        is_start = bool(ahead.flags & _CUT)
        here = position(ahead.live, frozenset() if is_start else left.sets)
        was_matching = left.state is not None
        if left.state and not is_start and isinstance(taken := here.follow(left.state), Consume):
            return _Behind(taken.then, left.flags & _DROP, ahead.sets)
        taken = here.follow(nfa.start)
        state = taken.then if isinstance(taken, Consume) else None
        was_delimiter, is_delimiter = was_matching != split.invert, bool(state) != split.invert
        goes_on = not (was_matching or state) or joins(split.behavior, was_delimiter, is_delimiter)
        cut = 0 if goes_on and not is_start else _CUT
        drop = _DROP if is_delimiter and split.behavior == "Removed" else 0
        return _Behind(state, cut | drop, ahead.sets)

    kinds = [*range(class_count), _CONTINUATION]
    symbols = [flags | kind for flags in (0, _CUT, _DROP, _CUT | _DROP) for kind in kinds]
    aheads, backward = _explore(_Ahead(), symbols, read_back)
    behinds, forward = _explore(_Behind(), aheads, read_on)
    ahead_codes = range(len(aheads))
    return Machine(
        table.encode("latin-1"),
        _table(backward, ahead_codes, symbols),
        _table(forward, _mark_codes(behinds), ahead_codes),
    )


def _explore(
    first: _S, inputs: Sequence[_I], move: Callable[[_S, _I], _S]
) -> tuple[list[_S], list[list[int]]]:
    """The states that can be reached, and for each the index of the next one by input."""
    states, indexes, rows = [first], {first: 0}, []
    for state in states:
        following = [move(state, each) for each in inputs]
        for new in following:
            if indexes.setdefault(new, len(states)) == len(states):
                states.append(new)
        rows.append([indexes[new] for new in following])
        if len(states) > 256:
            raise NotCompilable("a pattern needs too many states")
    return states, rows


def _mark_codes(states: Sequence[_Behind]) -> list[int]:
    """Number the states so that a state's top bits are the mark that it leaves."""
    codes, used = [], dict.fromkeys((state.flags for state in states), 0)
    for state in states:
        codes.append(state.flags | used[state.flags])
        used[state.flags] += 1
    if max(used.values()) > _DROP:
        raise NotCompilable("a pattern needs too many states")
    return codes


def _table(rows: Sequence[Sequence[int]], codes: Sequence[int], inputs: Sequence[int]) -> bytes:
    table = bytearray(256 * 256)
    for code, row in zip(codes, rows, strict=True):
        for symbol, following in zip(inputs, row, strict=True):
            table[symbol << 8 | code] = codes[following]
    return bytes(table)
