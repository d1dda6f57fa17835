"""One generated sequence: ids in, text out, until a stop or a close. No I/O.

- What has been released depends on the ids consumed, and not on how they were grouped.
- Text is never retracted, and is held only while a later id could change it or make it a stop.
- A move that meets a stop is never put in the table. So whether a stop counts, which depends on
  `min_tokens` and the count, is decided off the hot path.
"""

from collections.abc import Iterable
from typing import Self, SupportsIndex

from tokenwire.engine._decoding.ids import id_list, one_or_more
from tokenwire.engine._decoding.moves import Place
from tokenwire.engine._decoding.stops import Finish, StopRules
from tokenwire.engine._decoding.table import NOWHERE, Table


class DecodeStream(Place):
    """Turns one sequence's ids into text as they come. Made by `Tokenizer.decode_stream`.

    Streams may run in different threads, each in one thread at a time.
    """

    __slots__ = ("_finish", "_rules", "_skip_special", "_stops", "_table")

    def __init__(self, table: Table, stops: StopRules, *, skip_special_tokens: bool) -> None:
        self._table, self._stops = table, stops
        self._skip_special = bool(skip_special_tokens)
        digest = stops.digest()
        self._rules = (self._skip_special, digest) if digest else self._skip_special
        self._row = table.row(self._rules, table.chain.start)
        self._count = 0
        self._finish: Finish | None = None

    def __copy__(self) -> Self:
        """The default cannot see the kernel's fields."""
        twin = type(self).__new__(type(self))
        for name in "_row", "_count", *self.__slots__:
            setattr(twin, name, getattr(self, name))
        return twin

    @property
    def finish(self) -> Finish | None:
        """Why the sequence ended, or None while it is open."""
        return self._finish

    def step(self, ids: SupportsIndex | Iterable[SupportsIndex]) -> str:
        """Consume one id or several, and return the text that they release, which may be "".

        Ids that come after the finish are ignored.
        """
        if type(ids) is int:
            return self._advance(ids)
        return "".join(map(self._advance, one_or_more(ids)))

    def close(self) -> str:
        """End the sequence, and return all the text that was held back."""
        if self._finish:
            return ""
        rest = self._table.chain.close(self._row.state, [])
        return self._flush(rest, Finish("closed", self._count))

    def _prime(self, ids: Iterable[SupportsIndex]) -> None:
        """Take more of the prompt. Only before the first step."""
        if prompt := id_list(ids, "prompt_ids"):
            table = self._table
            state, _ = table.walk(self._skip_special, self._row.state, prompt)
            self._row = table.row(self._rules, table.chain.mute(state))

    def _advance(self, token_id: int) -> str:
        text: str | None = self._move(token_id)
        if text is not None:
            return text
        return "" if self._finish else self._work_out(token_id)

    def _work_out(self, token_id: int) -> str:
        """Make a move that is not in the table."""
        table, row = self._table, self._row
        self._count += 1
        is_stop_id = token_id in self._stops.ids
        if is_stop_id and self._stops.apply(self._count):
            return self._stop_at_id(token_id)

        state, text = table.walk(self._skip_special, row.state, [token_id])
        window = row.tail + text
        match = self._stops.first_match(window, len(row.tail))
        if match and self._stops.apply(self._count):
            return self._stop_at_string(window, *match)

        tail = self._stops.open_tail(window)
        released = text if self._stops.include else window[: len(window) - len(tail)]
        self._row = table.row(self._rules, state, tail)
        # With no stops, the walk has remembered it.
        if not match and not is_stop_id and self._rules is not self._skip_special:
            table.remember(row, token_id, released, self._row)
        return released

    def _stop_at_id(self, token_id: int) -> str:
        chain = self._table.chain
        state, rest = chain.settle(self._row.state)
        finish = self._stops.finish_at(token_id, self._count)
        text = self._flush(rest + chain.close(state, []), finish)
        if self._stops.include and self._finish is finish:
            token = self._table.tokens_of(token_id, self._skip_special)
            text += chain.close(chain.mute(state), token)
        return text

    def _flush(self, rest: str, finish: Finish) -> str:
        """End with `finish`, unless the decoder's last text completes a stop string."""
        window = self._row.tail + rest
        match = self._stops.first_match(window, len(self._row.tail))
        if match and self._stops.apply(self._count):
            return self._stop_at_string(window, *match)
        return self._end(window, finish)

    def _stop_at_string(self, window: str, stop: str, end: int) -> str:
        cut = end if self._stops.include else end - len(stop)
        return self._end(window[:cut], Finish("stop_string", self._count, stop_string=stop))

    def _end(self, window: str, finish: Finish) -> str:
        # With `include_stop` the tail is watched but not held: it has been released already.
        text = window[len(self._row.tail) :] if self._stops.include else window
        self._row, self._finish = NOWHERE, finish
        return text
