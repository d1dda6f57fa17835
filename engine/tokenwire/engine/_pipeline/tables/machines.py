"""Pairs of automata as numbers: finding their states, chaining them, and the kernel's tables."""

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

# The bits of a symbol and of a mark.
CUT, DROP, CONTINUATION = kernel.CUT, kernel.DROP, kernel.CONTINUATION_CLASS
_MOST_STATES = 256
# Chaining an automaton with more than this many to another would slow a load too much.
_MOST_CHAINED_STATES = 40

_S = TypeVar("_S", bound=Hashable)
_I = TypeVar("_I")
# For each state, the next one by input. State 0 is the first.
_Rows = list[list[int]]


class Classes(NamedTuple):
    """The kinds of character that some sets tell apart, as `partition` numbers them."""

    sets: list[CharSet]
    table: str
    total: int


@dataclass(frozen=True, eq=False)
class Automata:
    classes: Classes
    # It reads `symbols_of(classes.total)`, by their places.
    backward: _Rows
    # It reads the states of the other.
    forward: _Rows
    # The mark that each of its states leaves.
    flags: list[int]


class Machine(NamedTuple):
    classes: bytes
    backward: bytes
    forward: bytes


def symbols_of(class_count: int) -> list[int]:
    kinds = [*range(class_count), CONTINUATION]
    return [flags | kind for flags in (0, CUT, DROP, CUT | DROP) for kind in kinds]


def explore(
    first: _S, inputs: Sequence[_I], move: Callable[[_S, _I], _S]
) -> tuple[list[_S], _Rows]:
    """The states that can be reached, and their rows."""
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


def smallest(classes: Classes, backward: _Rows, forward: _Rows, flags: list[int]) -> Automata:
    """With each group of states that act alike made one."""
    forward, kept = _merged(forward, flags)
    backward, read = _merged(backward, zip(*forward, strict=True))
    flags = [flags[state] for state in kept]
    # A state's number has its mark in the top bits.
    if max(Counter(flags).values()) > DROP:
        raise NotCompilable("a pattern needs too many states")
    return Automata(classes, backward, [[row[each] for each in read] for row in forward], flags)


def _merged(rows: _Rows, outputs: Iterable[Hashable]) -> tuple[_Rows, list[int]]:
    """Moore's algorithm. Also gives an old state for each new one."""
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
    """What leaves the marks that one after the other do, unless that takes too many states.

    The second reads the first's marks, which are not yet known on the way back. So there its state
    is kept for every state in which the first's forward automaton may come to this byte.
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
        """By each of our symbols, the place of its own."""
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
        return smallest(Classes(sets, table, len(samples)), backward, forward, flags)
    except NotCompilable:
        return None


@lru_cache(maxsize=32)
def machine(automata: Automata) -> Machine:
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
    table, states = array("H", [0]) * 2**16, [code * 0x101 for code in codes]
    for state, row in zip(states, rows, strict=True):
        for symbol, following in zip(inputs, row, strict=True):
            table[state ^ symbol] = states[following]
    return table.tobytes()
