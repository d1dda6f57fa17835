"""Writes the rollout database, on a thread of its own."""

import asyncio
import os
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event
from time import monotonic, time
from typing import NamedTuple

import msgspec

from tokenwire.engine.unstable import Origin, ReplyKeys, TurnIds
from tokenwire.server.errors import Code, StartError, StatusError
from tokenwire.server.frontend.replies import Reply
from tokenwire.server.rollouts.database import (
    LOCK_TIMEOUT,
    check_fingerprint,
    check_room,
    conflict,
    connect,
    not_found,
    number_of,
    reporting_failures,
    transaction,
)

# A write waits for the lock in short attempts, so that it notices when its caller has left.
_ATTEMPT_MILLISECONDS = 50


class NewRequest(msgspec.Struct, kw_only=True):
    """What is stored of a request, apart from its replies."""

    rollout_id: str
    model: str
    fingerprint: str
    hash: bytes
    parent: int | None
    prompt_tokens: int
    # The ids that the prompt adds to those of the parent turn.
    ids: bytes
    origin: Origin
    reply_keys: ReplyKeys


class NewTurn(NamedTuple):
    """One finished choice, as a message and as ids."""

    reply: Reply
    ids: TurnIds


class DatabaseWriter:
    """Makes all of one serving process's writes, in order. Use it in an `async with`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._thread, self._closing = ThreadPoolExecutor(1, "rollouts"), Event()

    async def __aenter__(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._open))

    async def __aexit__(self, *_: object) -> None:
        self._closing.set()
        await asyncio.wrap_future(self._thread.submit(self._connection.close))
        self._thread.shutdown()

    async def add(self, request: NewRequest, turns: list[NewTurn]) -> None:
        """Store a request and a turn for each choice, and return once they are on disk."""

        def write() -> None:
            check_room(self._connection, self.path)
            _add(self._connection, request, turns)

        await self._commit(write)

    async def delete(self, rollout_id: str) -> None:
        """Delete a rollout with all its turns, or raise NOT_FOUND."""
        await self._commit(lambda: _delete(self._connection, rollout_id))

    def forget_response(self, failed: NewRequest) -> None:
        """Keep the retry of a failed request from getting the response to an earlier, equal one.

        This only removes the request's hash, and changes no turn, so it does not wait for the
        write.
        """
        statement = """
            DELETE FROM keys WHERE rollout = (SELECT number FROM rollouts WHERE id = ?) AND key = ?
        """
        write = partial(self._connection.execute, statement, (failed.rollout_id, failed.hash))
        if not self._closing.is_set():
            self._thread.submit(self._write, write, self._closing, monotonic() + LOCK_TIMEOUT)

    async def _commit(self, write: Callable[[], object]) -> None:
        abandoned, deadline = Event(), monotonic() + LOCK_TIMEOUT
        try:
            await asyncio.wrap_future(self._thread.submit(self._write, write, abandoned, deadline))
        finally:
            abandoned.set()

    def _open(self) -> None:
        try:
            self._connection, self._opened = connect(self.path), self.path.stat()
            self._connection.execute(f"PRAGMA busy_timeout = {_ATTEMPT_MILLISECONDS}")
        except (OSError, sqlite3.Error) as error:
            raise StartError(f"--rollout-db: cannot use {self.path}: {error}") from None

    @reporting_failures()
    def _write(self, write: Callable[[], object], abandoned: Event, deadline: float) -> None:
        """Run `write` in a transaction, unless its caller leaves while it waits for the lock."""
        # SQLite would not notice, and would keep writing to a file that has been unlinked.
        if not os.path.samestat(self._opened, self.path.stat()):
            message = "the rollout database's file was replaced: the server must be restarted"
            raise StatusError(Code.UNAVAILABLE, message)
        while not abandoned.is_set():
            try:
                with transaction(self._connection):
                    if not abandoned.is_set():
                        write()
                return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or monotonic() > deadline:
                    raise


def _add(connection: sqlite3.Connection, request: NewRequest, turns: list[NewTurn]) -> None:
    """Insert a request's rows, and the rollout's own row if this is its first request."""

    def insert(table: str, *values: object) -> int | None:
        marks = ", ?" * len(values)
        return connection.execute(f"INSERT INTO {table} VALUES (NULL{marks})", values).lastrowid

    parent_query = "SELECT 1 FROM turns WHERE number = ?"
    if request.parent and not connection.execute(parent_query, (request.parent,)).fetchall():
        raise conflict("this rollout was deleted during the call")
    check_fingerprint(connection, request.rollout_id, request.fingerprint)
    rollout = number_of(connection, request.rollout_id) or insert(
        "rollouts", request.rollout_id, request.model, request.fingerprint, int(time())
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
    """Return the keys under which a later conversation can find this reply.

    The keys differ by API if the reply has a broken call. For the text "Wait" and then a broken
    call, OpenAI's APIs return the text and a call with an id. Messages returns two texts, of which
    the second is all that the model wrote for the call.
    """
    texts, calls = [block.text for block in reply.of_kind("content")], reply.of_kind("tool_call")
    with_broken_calls = [
        block.text if block.kind == "content" else block.invalid_text or ""
        for block in reply.blocks
    ]
    valid_ids = [call.id for call in calls if call.is_valid_call]
    details = ["".join(block.text for block in reply.of_kind("reasoning"))]
    in_messages = keys.for_reply(with_broken_calls, valid_ids, details)
    return in_messages | keys.for_reply(texts, [call.id for call in calls], details)


def _delete(connection: sqlite3.Connection, rollout_id: str) -> None:
    if (number := number_of(connection, rollout_id)) is None:
        raise not_found(rollout_id)
    for table in "keys", "turns", "requests":
        connection.execute(f"DELETE FROM {table} WHERE rollout = ?", (number,))
    connection.execute("DELETE FROM rollouts WHERE number = ?", (number,))
