"""Writing the rollout database, on a thread of its own."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec

from tokenwire.engine.unstable import Origin, ReplyKeys, TurnIds
from tokenwire.server.errors import StartError
from tokenwire.server.frontend.replies import Reply
from tokenwire.server.rollouts.database import (
    check_room,
    conflict,
    connect,
    not_found,
    number_of,
    reporting_failures,
    transaction,
)


class NewRequest(msgspec.Struct, kw_only=True):
    """What is stored of a request, beside its replies."""

    rollout_id: str
    model: str
    fingerprint: str
    hash: bytes
    parent: int | None
    prompt_tokens: int
    # The ids that its prompt adds to the parent's.
    ids: bytes
    origin: Origin
    reply_keys: ReplyKeys


class NewTurn(NamedTuple):
    reply: Reply
    ids: TurnIds


class DatabaseWriter:
    """One serving process's writes. Use it in an `async with`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._thread = ThreadPoolExecutor(1, "rollouts")
        self._connection: sqlite3.Connection

    async def __aenter__(self) -> None:
        try:
            self._connection = await asyncio.wrap_future(self._thread.submit(connect, self.path))
        except sqlite3.Error as error:
            raise StartError(f"--rollout-db: cannot use {self.path}: {error}") from None

    async def __aexit__(self, *_: object) -> None:
        await asyncio.wrap_future(self._thread.submit(self._connection.close))
        self._thread.shutdown()

    async def add(self, request: NewRequest, turns: list[NewTurn]) -> None:
        """Store a request and a turn for each choice. This returns once they are on disk."""

        def write() -> None:
            check_room(self._connection, self.path)
            _add(self._connection, request, turns)

        await self._commit(write)

    async def delete(self, rollout_id: str) -> None:
        await self._commit(lambda: _delete(self._connection, rollout_id))

    async def _commit(self, write: Callable[[], None]) -> None:
        def run() -> None:
            with reporting_failures(), transaction(self._connection):
                write()

        await asyncio.wrap_future(self._thread.submit(run))


def _add(connection: sqlite3.Connection, request: NewRequest, turns: list[NewTurn]) -> None:
    def insert(table: str, *values: object) -> int | None:
        marks = ", ?" * len(values)
        return connection.execute(f"INSERT INTO {table} VALUES (NULL{marks})", values).lastrowid

    parent_query = "SELECT 1 FROM turns WHERE number = ?"
    if request.parent and not connection.execute(parent_query, (request.parent,)).fetchall():
        raise conflict("this rollout was deleted during the call")
    rollout = number_of(connection, request.rollout_id, request.fingerprint) or insert(
        "rollouts", request.rollout_id, request.model, request.fingerprint, int(time.time())
    )
    origin = msgspec.msgpack.encode(request.origin)
    replies = msgspec.json.encode([turn.reply for turn in turns])
    row = insert(
        "requests", rollout, request.model, request.prompt_tokens, origin, request.ids, replies
    )
    for reply, ids in turns:
        call_ids = {call.id: call.written_id or call.id for call in reply.of_kind("tool_call")}
        facts = rollout, row, request.parent, reply.finish_reason, msgspec.json.encode(call_ids)
        turn = insert("turns", *facts, ids.ids, ids.mask, ids.logprobs)
        keys = [(rollout, key, turn) for key in {request.hash, *_keys(request.reply_keys, reply)}]
        connection.executemany("INSERT OR REPLACE INTO keys VALUES (?, ?, ?)", keys)


def _keys(keys: ReplyKeys, reply: Reply) -> set[bytes]:
    """Return a reply's keys. OpenAI's APIs send a broken call as a call, and Messages as text."""
    texts, calls = [block.text for block in reply.of_kind("content")], reply.of_kind("tool_call")
    raw_texts = [
        block.text if block.kind == "content" else block.invalid_text or ""
        for block in reply.blocks
    ]
    valid_ids = [call.id for call in calls if call.is_valid_call]
    return keys.of(texts, [call.id for call in calls]) | keys.of(raw_texts, valid_ids)


def _delete(connection: sqlite3.Connection, rollout_id: str) -> None:
    if (number := number_of(connection, rollout_id)) is None:
        raise not_found(rollout_id)
    for table in "keys", "turns", "requests":
        connection.execute(f"DELETE FROM {table} WHERE rollout = ?", (number,))
    connection.execute("DELETE FROM rollouts WHERE number = ?", (number,))
