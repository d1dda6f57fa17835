"""One generated sequence: ids in, text out, until a stop or a close. No I/O.

- What has been released depends on the ids consumed, and not on how they were grouped.
- Text is never retracted, and is held only while a later id could change it or make it a stop.
- A move that meets a stop is never put in the table. So whether a stop counts, which depends on
  `min_tokens` and the count, is decided off the hot path.
"""

import hashlib
import marshal
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, SupportsIndex, cast

from tokenwire.engine._decoding.ids import id_list
from tokenwire.engine._decoding.stops import StopStrings
from tokenwire.engine._decoding.table import Row, Table
from tokenwire.engine._options import integer

_FINISHED = Row((), "")  # has no moves, so the hot path need not ask


@dataclass(frozen=True, slots=True)
class Finish:
    """Why a sequence ended. `token_count` includes the id that stopped it, but not the prompt."""

    reason: Literal["closed", "stop_string", "stop_id"]
    token_count: int
    stop_string: str | None = None
    stop_id: int | None = None


class DecodeStream:
    """Turns one sequence's ids into text as they come. Made by `Tokenizer.decode_stream`.

    Streams may run in different threads, each in one thread at a time.
    """

    __slots__ = (
        "_count",
        "_finish",
        "_include_stop",
        "_min_tokens",
        "_row",
        "_rules",
        "_skip_special",
        "_stop_ids",
        "_stops",
        "_table",
    )

    def __init__(
        self,
        table: Table,
        special: Mapping[str, int],
        *,
        skip_special_tokens: bool,
        stop_strings: Iterable[str],
        stop_ids: Iterable[SupportsIndex],
        include_stop: bool,
        min_tokens: int,
    ) -> None:
        self._table = table
        self._skip_special = bool(skip_special_tokens)
        self._stops = StopStrings(stop_strings)
        # A skipped token has no text to match, so a string that spells one stops at its id.
        spelt = [each for each in self._stops.strings if self._skip_special and each in special]
        self._stop_ids: dict[int, str | None] = {special[each]: each for each in spelt}
        self._stop_ids |= dict.fromkeys(id_list(stop_ids, "stop_ids"))
        self._include_stop = bool(include_stop)
        self._min_tokens = integer("min_tokens", min_tokens, 0)
        self._rules = self._name_rules()
        self._row = table.row(self._rules, table.chain.start)
        self._count = 0
        self._finish: Finish | None = None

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
        # A NumPy array has `__index__` whatever its shape, and `__iter__` even as a scalar.
        single = getattr(ids, "ndim", None) == 0 or not hasattr(ids, "__iter__")
        several = cast("Iterable[SupportsIndex]", [ids] if single else ids)
        return "".join(map(self._advance, id_list(several, "ids")))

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

    def _name_rules(self) -> Hashable:
        """A digest, so that the table neither keeps nor compares callers' stop lists."""
        if not self._stops.strings and not self._stop_ids:
            return self._skip_special
        rules = self._skip_special, self._include_stop, self._stops.strings, sorted(self._stop_ids)
        # Version 2 writes equal values alike, whichever objects they share.
        return hashlib.blake2b(marshal.dumps(rules, 2), digest_size=32).digest()

    def _advance(self, token_id: int) -> str:
        if move := self._row.moves.get(token_id):
            text, self._row = move
            self._count += 1
            return text
        return "" if self._finish else self._work_out(token_id)

    def _work_out(self, token_id: int) -> str:
        """Make a move that is not in the table."""
        table, row = self._table, self._row
        self._count += 1
        is_stop_id = token_id in self._stop_ids
        if is_stop_id and self._stops_count():
            return self._stop_at_id(token_id)

        plain = table.row(self._skip_special, row.state)
        text, plain = table.move(self._skip_special, plain, token_id)
        window = row.tail + text
        match = self._stops.first_match(window, len(row.tail))
        if match and self._stops_count():
            return self._stop_at_string(window, *match)

        tail = self._stops.open_tail(window)
        released = text if self._include_stop else window[: len(window) - len(tail)]
        self._row = table.row(self._rules, plain.state, tail)
        if not match and not is_stop_id and token_id not in row.moves:
            table.remember(row, token_id, released, self._row)
        return released

    def _stops_count(self) -> bool:
        return self._count > self._min_tokens or not self._min_tokens

    def _stop_at_id(self, token_id: int) -> str:
        chain = self._table.chain
        state, rest = chain.settle(self._row.state)
        if string := self._stop_ids[token_id]:
            finish = Finish("stop_string", self._count, stop_string=string)
        else:
            finish = Finish("stop_id", self._count, stop_id=token_id)
        text = self._flush(rest + chain.close(state, []), finish)
        if self._include_stop and self._finish is finish:
            token = self._table.tokens_of(token_id, self._skip_special)
            text += chain.close(chain.mute(state), token)
        return text

    def _flush(self, rest: str, finish: Finish) -> str:
        """End with `finish`, unless the decoder's last text completes a stop string."""
        window = self._row.tail + rest
        match = self._stops.first_match(window, len(self._row.tail))
        if match and self._stops_count():
            return self._stop_at_string(window, *match)
        return self._end(window, finish)

    def _stop_at_string(self, window: str, stop: str, end: int) -> str:
        cut = end if self._include_stop else end - len(stop)
        return self._end(window[:cut], Finish("stop_string", self._count, stop_string=stop))

    def _end(self, window: str, finish: Finish) -> str:
        # With `include_stop` the tail is watched but not held: it has been released already.
        text = window[len(self._row.tail) :] if self._include_stop else window
        self._row, self._finish = _FINISHED, finish
        return text


def step_each(
    streams: dict[int, DecodeStream], keys: Iterable[int], ids: Iterable[int]
) -> tuple[list[str], list[int]]:
    """Give `ids[i]` to `streams[keys[i]]`, in order. This is the server's hot loop.

    Returns a text for each entry, and the indexes of the entries that need attention: those whose
    stream is unknown, had finished, or finished there.
    """
    texts: list[str] = []
    notable = []
    for key, token_id in zip(keys, ids, strict=True):
        try:
            stream = streams[key]
            text, stream._row = stream._row.moves[token_id]
            stream._count += 1
        except KeyError:
            found = streams.get(key)
            text = found._advance(token_id) if found else ""
            if not found or found._finish:
                notable.append(len(texts))
        texts.append(text)
    return texts, notable
