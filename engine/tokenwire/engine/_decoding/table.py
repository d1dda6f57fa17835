"""Decoding as an automaton over ids, built as it is used.

What an id does depends only on the stop rules, the chain's state and the tail that may be the
start of a stop string. Each such triple is a row, shared by every sequence that reaches it, so
that a move made once costs one look-up ever after.
"""

from collections.abc import Callable, Hashable, Iterable

from tokenwire.engine._budget import spend
from tokenwire.engine._decoding.moves import Moves, Place
from tokenwire.engine._forking import fork_safe_lock
from tokenwire.engine._transducers.base import Fragment
from tokenwire.engine._transducers.chain import Chain, ChainState

_BUDGET = 48 << 20  # bytes, going by the estimates below
_ROW_BYTES = 640
_MOVE_BYTES = 200
_CHAR_BYTES = 4
_WIRE_IDS = range(-(2**31), 2**31)
# It is held only to add a row or a move, so one serves every table.
_LOCK = fork_safe_lock()


class Row(Moves):
    """A place in the automaton, and the moves from it that are known.

    Each releases text. In the rows of a reply's reasoning, that is wrapped in a tuple that says so.
    """

    __slots__ = ("listed", "state", "tail")

    def __init__(self, state: ChainState, tail: str) -> None:
        super().__init__()
        self.state = state
        self.tail = tail
        self.listed = True


# For a stream that is on no row. It has no moves, so the hot path need not ask.
NOWHERE = Row((), "")


class Table:
    """The rows of one tokenizer, all forgotten at once when they outgrow the budget.

    Moves are read without the lock: each is right for ever, and a missing one is worked out again.
    A forgotten row stays empty, and the sequences that are on it leave with their next id.
    """

    def __init__(self, chain: Chain, tokens_of: Callable[[int, bool], list[Fragment]]) -> None:
        self.chain = chain
        self.tokens_of = tokens_of
        self._rows: dict[tuple[Hashable, ChainState, str], Row] = {}
        self._spent = 0

    def row(self, rules: Hashable, state: ChainState, tail: str = "") -> Row:
        """`rules` is a small name for the config; with no stops, just `skip_special_tokens`."""
        key = rules, state, tail
        row = self._rows.get(key)
        if row is None:
            with _LOCK:
                self._spend(_ROW_BYTES + _CHAR_BYTES * len(tail))
                row = self._rows.setdefault(key, Row(state, tail))
        return row

    def remember(self, row: Row, token_id: int, text: str | tuple[str], target: Row) -> None:
        with _LOCK:
            self._spend(_MOVE_BYTES + _CHAR_BYTES * len("".join(text)))
            # Python's integers have no limit to their size, which the budget would not see.
            if row.listed and target.listed and token_id in _WIRE_IDS:
                row.add(token_id, text, target)

    def walk(
        self, skip_special: bool, state: ChainState, ids: Iterable[int]
    ) -> tuple[ChainState, str]:
        """`Chain.feed` for ids, by table."""
        place = Place()
        place._row, place._count = self.row(skip_special, state), 0

        def work_out(token_id: int) -> str:
            spend(self.chain.token_cost)
            row = place._row
            after, text = self.chain.feed(row.state, self.tokens_of(token_id, skip_special))
            place._row = self.row(skip_special, after)
            self.remember(row, token_id, text, place._row)
            return text

        text = place._walk(ids, work_out)
        return place._row.state, text

    def _spend(self, size: int) -> None:
        if self._spent + size > _BUDGET:
            self._forget()
        self._spent += size

    def _forget(self) -> None:
        for row in self._rows.values():
            row.listed = False
            row.clear()
        self._rows.clear()
        self._spent = 0

    def __del__(self) -> None:
        """Rows point at each other, and a server keeps its tokenizers from the cycle collector."""
        self._forget()
