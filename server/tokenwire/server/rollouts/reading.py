"""Reads the rollout database. Only workers do that.

Each query is its own short transaction, because SQLite cannot empty its log while one is open. That
is safe since a turn's rows never change, and are deleted only with their whole rollout.
"""

from array import array
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tokenwire.engine.unstable import Origin, RecordedTurn, TurnIds
from tokenwire.server.frontend.requests import Json
from tokenwire.server.rollouts.database import connect, number_of

_PATH = """
    WITH RECURSIVE path (turn) AS (
        VALUES (?) UNION ALL SELECT parent FROM path JOIN turns ON number = turn
    )
    SELECT {} FROM path
    CROSS JOIN turns ON turns.number = turn CROSS JOIN requests ON requests.number = request
"""
_SUMMARY = """
    SELECT id, model, fingerprint, created,
        (SELECT count(*) FROM turns WHERE rollout = rollouts.number) AS turn_count
    FROM rollouts
"""
_connection = cache(connect)


class TurnFacts(NamedTuple):
    """Everything that an export needs to know of a turn, except its ids."""

    number: int
    parent: int | None
    model: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    origin: Origin


class StoredRollout:
    """One rollout's rows. If the rollout does not exist, `number` is None and nothing is found."""

    def __init__(self, path: Path, id: str) -> None:
        self.connection = _connection(path)
        self.number = number_of(self.connection, id)

    def find(self, key: bytes) -> RecordedTurn[int] | None:
        """Return the latest turn that is filed under a conversation's key, with all its ids."""
        query = """
            SELECT turn, call_ids FROM keys JOIN turns ON number = turn
            WHERE keys.rollout = ? AND key = ?
        """
        for turn, call_ids in self._rows(query, self.number, key) if self.number else ():
            if path := self._path(turn, "requests.ids, turns.ids"):
                ids = array("i", b"".join([piece for row in path for piece in row]))
                return RecordedTurn(turn, ids, msgspec.json.decode(call_ids))
        return None

    def response_to(self, request_hash: bytes) -> tuple[int, bytes] | None:
        """Return the prompt's length and the replies' JSON of the last request with this hash."""
        query = """
            SELECT prompt_tokens, replies FROM keys
            JOIN turns ON turns.number = turn JOIN requests ON requests.number = request
            WHERE keys.rollout = ? AND key = ?
        """
        return next(iter(self._rows(query, self.number, request_hash)), None)

    def summary(self) -> Json | None:
        """Return the fields that describe the rollout in a list, or None if it does not exist."""
        return next(map(_summary, self._rows(f"{_SUMMARY} WHERE number = ?", self.number)), None)

    def turns(self) -> list[TurnFacts]:
        """Return the turns in the order in which they finished."""
        query = """
            SELECT turns.number, parent, model, finish_reason, prompt_tokens, length(mask), origin
            FROM turns JOIN requests ON requests.number = request
            WHERE turns.rollout = ? ORDER BY turns.number
        """
        decode = msgspec.msgpack.Decoder(Origin).decode
        return [
            TurnFacts._make([*row, decode(last)]) for *row, last in self._rows(query, self.number)
        ]

    def path_to(self, turn: int) -> list[TurnIds]:
        """Return the turns from the root to this turn, or an empty list if it has been deleted."""
        rows = self._path(turn, "requests.ids, turns.ids, mask, logprobs")
        return [
            TurnIds(array("i", prompt + reply), mask, array("d", logprobs))
            for prompt, reply, mask, logprobs in rows
        ]

    def _path(self, turn: int, columns: str) -> list[Any]:
        # CROSS JOIN keeps the order of `path`. Sorting would copy all the ids once more.
        return self._rows(_PATH.format(columns), turn)[::-1]

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self.connection.execute(query, values).fetchall()


def summaries(path: Path, after: str, count: int) -> list[Json]:
    """Return the summaries of the first `count` rollouts whose IDs sort after `after`."""
    rows = _connection(path).execute(f"{_SUMMARY} WHERE id > ? ORDER BY id LIMIT ?", (after, count))
    return [*map(_summary, rows)]


def _summary(row: tuple[Any, ...]) -> Json:
    return dict(zip(("id", "model", "fingerprint", "created", "turn_count"), row, strict=True))
