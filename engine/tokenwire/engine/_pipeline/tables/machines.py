"""Builds, minimizes and chains pairs of automata, and writes them as the kernel's tables.

`automaton` explains what a pair does. The input for each byte is a "symbol", which combines the
class of the byte's character with its flags. The output is a "mark", which holds new flags: CUT
where a piece starts, and DROP in a piece that is removed.
"""

from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple, TypeVar

from tokenwire.engine._native import kernel
from tokenwire.engine._pipeline.tables import NotCompilable
from tokenwire.engine._text.charset import CharSet, partition

# CUT and DROP are the top bits of a symbol or a mark. CONTINUATION is the class of every byte of a
# character except the first, and also the mask for a symbol's class.
CUT, DROP, CONTINUATION = kernel.CUT, kernel.DROP, kernel.CONTINUATION_CLASS
_MOST_STATES = 256
# Chaining an automaton that has more states than this would make loading too slow.
_MOST_CHAINED_STATES = 40

_S = TypeVar("_S", bound=Hashable)
_I = TypeVar("_I")
# `rows[state][input]` is the next state. State 0 is the initial state.
_Rows = list[list[int]]


class CharClasses(NamedTuple):
    """The classes of characters that some sets distinguish, as `partition` numbers them."""

    sets: list[CharSet]
    # `ord(table[code_point])` is a character's class.
    table: str
    total: int


@dataclass(frozen=True, eq=False)
class Automata:
    """The backward and the forward automaton of one or more splits, with numbered states."""

    classes: CharClasses
    # Its inputs are indexes into `symbols_of(classes.total)`.
    backward: _Rows
    # Its inputs are the states of the backward automaton.
    forward: _Rows
    # The mark that each state of the forward automaton leaves on a byte.
    flags: list[int]


class Machine(NamedTuple):
    """A pair of automata as the kernel's tables. See `Machine` in engine/kernel/program.h."""

    classes: bytes
    backward: bytes
    forward: bytes


def symbols_of(class_count: int) -> list[int]:
    """Return every symbol: each class, and CONTINUATION, with each combination of flags."""
    kinds = [*range(class_count), CONTINUATION]
    return [flags | kind for flags in (0, CUT, DROP, CUT | DROP) for kind in kinds]


def explore(
    first: _S, inputs: Sequence[_I], move: Callable[[_S, _I], _S]
) -> tuple[list[_S], _Rows]:
    """Return the states that `move` can reach from `first`, and their rows of transitions."""
    states, indexes, rows = [first], {first: 0}, []
    for state in states:
        row = []
        for each in inputs:
            row.append(indexes.setdefault(new := move(state, each), len(states)))
            if row[-1] == len(states):
                states.append(new)
        rows.append(row)
        if len(states) > _MOST_STATES:
            raise NotCompilable("a pattern needs too many states")
    return states, rows


def minimized(classes: CharClasses, backward: _Rows, forward: _Rows, flags: list[int]) -> Automata:
    """Return the automata minimized, by merging states that behave the same."""
    forward, kept = _merged(forward, flags)
    backward, read = _merged(backward, zip(*forward, strict=True))
    flags = [flags[state] for state in kept]
    # The kernel keeps a state's mark in the top two bits of its byte, which leaves six bits to
    # number the states that have the same mark.
    if max(Counter(flags).values()) > DROP:
        raise NotCompilable("a pattern needs too many states")
    return Automata(classes, backward, [[row[each] for each in read] for row in forward], flags)


def _merged(rows: _Rows, outputs: Iterable[Hashable]) -> tuple[_Rows, list[int]]:
    """Minimize an automaton with Moore's algorithm. Also return an old state for each new one."""
    groups = _numbered(outputs)
    while True:
        finer = _numbered(
            (group, itemgetter(*row)(groups)) for group, row in zip(groups, rows, strict=True)
        )
        if finer == groups:
            kept = [groups.index(group) for group in range(max(groups) + 1)]
            return [[groups[each] for each in rows[state]] for state in kept], kept
        groups = finer


def _numbered(values: Iterable[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]


@lru_cache(maxsize=32)
def chained(first: Automata, second: Automata) -> Automata | None:
    """Return one pair of automata that does what `first` followed by `second` does.

    The result is None if that needs too many states or classes.

    The second pair reads the first pair's marks, which are not yet known during the backward pass.
    So a combined backward state holds a state of the second pair for every state in which the first
    pair's forward automaton could arrive at this byte.
    """
    if len(first.flags) > _MOST_CHAINED_STATES:
        return None
    sets = first.classes.sets + second.classes.sets
    table, _ = partition(sets)
    samples: list[int] = []
    while (code := table.find(chr(len(samples)))) >= 0:
        samples.append(code)
    if len(samples) > CONTINUATION:
        return None

    def places(automata: Automata) -> dict[int, int]:
        """Map each symbol of the combined automata to its input index in `automata`."""
        own = {symbol: at for at, symbol in enumerate(symbols_of(automata.classes.total))}
        kinds = [*(ord(automata.classes.table[code]) for code in samples), CONTINUATION]
        theirs = (own[flags | kind] for flags in (0, CUT, DROP, CUT | DROP) for kind in kinds)
        return dict(zip(symbols_of(len(samples)), theirs, strict=True))

    in_first, in_second = places(first), places(second)
    columns = list(zip(*first.forward, strict=True))

    def read_back(right: tuple[int, ...], symbol: int) -> tuple[int, ...]:
        ahead, kind = first.backward[right[-1]][in_first[symbol]], symbol & CONTINUATION
        seconds = [
            second.backward[right[state]][in_second[first.flags[state] | kind]]
            for state in columns[ahead]
        ]
        return (*seconds, ahead)

    def read_on(left: tuple[int, int], ahead: tuple[int, ...]) -> tuple[int, int]:
        return first.forward[left[0]][ahead[-1]], second.forward[left[1]][ahead[left[0]]]

    try:
        aheads, backward = explore((0,) * (len(first.flags) + 1), list(in_first), read_back)
        behinds, forward = explore((0, 0), aheads, read_on)
        flags = [second.flags[state] for _, state in behinds]
        return minimized(CharClasses(sets, table, len(samples)), backward, forward, flags)
    except NotCompilable:
        return None


@lru_cache(maxsize=32)
def machine(automata: Automata) -> Machine:
    """Convert a pair of automata to the kernel's tables."""
    aheads, used = range(len(automata.backward)), Counter[int]()
    codes = []
    for flags in automata.flags:
        codes.append(flags | used[flags])
        used[flags] += 1
    return Machine(
        automata.classes.table.encode("latin-1"),
        _table(automata.backward, aheads, symbols_of(automata.classes.total)),
        _table(automata.forward, codes, aheads),
    )


def _table(rows: _Rows, codes: Sequence[int], inputs: Sequence[int]) -> bytes:
    """Return a transition table in which `table[state ^ input]` is the next state.

    A state is its one-byte code written twice, so each state has its own 256 entries.
    """
    table, states = array("H", [0]) * 2**16, [code * 0x101 for code in codes]
    for state, row in zip(states, rows, strict=True):
        for symbol, following in zip(inputs, row, strict=True):
            table[state ^ symbol] = states[following]
    return table.tobytes()
