"""Defines the rollout database's format, and opens and checks the file.

Users keep these files, so a change to the tables, to the keys or to a stored struct needs a new
`_VERSION` and a migration.
"""

import contextlib
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from tokenwire.server.errors import Code, HttpError, StartError, StatusError
from tokenwire.server.settings import Settings

_APPLICATION_ID = int.from_bytes(b"TkwR")
_VERSION = 1
# Arrays are little-endian: 32-bit ids and 64-bit floats. Large columns come last, since SQLite
# reads a row only as far as the columns that are asked for. AUTOINCREMENT never reuses a number, so
# a call in flight cannot mistake a new row for one that was deleted.
_TABLES = """
CREATE TABLE rollouts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    model TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    created INTEGER NOT NULL -- in seconds since 1970
);
CREATE TABLE requests (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    rollout INTEGER NOT NULL,
    model TEXT NOT NULL,
    prompt_tokens INTEGER NOT NULL,
    origin BLOB NOT NULL, -- an Origin in MessagePack
    ids BLOB NOT NULL, -- those that the prompt adds to the parent's
    replies BLOB NOT NULL -- a list of Reply in JSON, for a retry
);
CREATE INDEX requests_by_rollout ON requests (rollout);
CREATE TABLE turns ( -- one for each choice of a request
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    rollout INTEGER NOT NULL,
    request INTEGER NOT NULL,
    parent INTEGER,
    finish_reason TEXT NOT NULL,
    call_ids BLOB NOT NULL, -- a JSON object from each fresh id to the model's own
    ids BLOB NOT NULL, -- this and the next two are a TurnIds of the reply alone
    mask BLOB NOT NULL,
    logprobs BLOB NOT NULL
);
CREATE INDEX turns_by_rollout ON turns (rollout);
CREATE TABLE keys ( -- the latest turn for each key of a conversation, and for each request's hash
    rollout INTEGER NOT NULL,
    key BLOB NOT NULL,
    turn INTEGER NOT NULL,
    PRIMARY KEY (rollout, key)
) WITHOUT ROWID
"""
# How many seconds to wait for a lock that another process holds.
LOCK_TIMEOUT = 30
# After a burst, the write-ahead log is truncated to this size.
_LOG_BYTES = 2**26
# New turns are refused once the disk has fewer free bytes than this.
_RESERVE = 2**25


def check_database(settings: Settings) -> None:
    """Create the file of `--rollout-db` if it is new, or refuse one that cannot be used."""
    if not (path := settings.rollout_db):
        return
    if not settings.http_listen:
        raise StartError("--rollout-db needs --http-listen, since agents call the HTTP port")
    try:
        if not path.exists():
            path.touch(0o600)  # It will hold whatever the agents have read.
        with contextlib.closing(connect(path)) as connection:
            with transaction(connection):
                _create_or_check(connection, path)
            connection.execute("PRAGMA journal_mode = WAL")
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise StartError(f"--rollout-db: cannot use {path}: {cause}") from None


def connect(path: Path) -> sqlite3.Connection:
    """Open an existing database. A statement outside a `transaction` is committed at once."""
    uri = f"{path.absolute().as_uri()}?mode=rw"
    connection = sqlite3.connect(uri, LOCK_TIMEOUT, isolation_level=None, uri=True)
    # With less than FULL, a power failure could lose a turn that its agent has already seen.
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
    return connection


@contextlib.contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Commit the block's writes together, or none of them if the block raises."""
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


@contextlib.contextmanager
def reporting_failures() -> Iterator[None]:
    """Turn SQLite's and the file system's errors into errors for the caller."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
            raise _full() from None
        raise StatusError(Code.UNAVAILABLE, f"the rollout database failed: {error}") from None
    except OSError as error:  # For example, the file has been removed.
        message = f"the rollout database failed: {error.strerror}"
        raise StatusError(Code.UNAVAILABLE, message) from None


def check_room(connection: sqlite3.Connection, path: Path) -> None:
    """Raise if the disk is nearly full, since deleting a rollout needs some free space too."""
    query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
    (reusable,), disk = connection.execute(query).fetchone(), shutil.disk_usage(path)
    if disk.free + reusable < min(_RESERVE, disk.total // 2):
        raise _full()


def number_of(connection: sqlite3.Connection, id: str) -> int | None:
    """Return a rollout's number, or None if it does not exist."""
    row = connection.execute("SELECT number FROM rollouts WHERE id = ?", (id,)).fetchone()
    return row[0] if row else None


def check_fingerprint(connection: sqlite3.Connection, id: str, fingerprint: str) -> None:
    """Refuse to continue a rollout that was begun with another tokenizer."""
    query = "SELECT fingerprint FROM rollouts WHERE id = ? AND fingerprint != ?"
    if row := connection.execute(query, (id, fingerprint)).fetchone():
        raise conflict(
            f"this rollout was recorded with the tokenizer whose fingerprint is {row[0]}, and "
            f"this model's is {fingerprint}: start a new rollout"
        )


def conflict(message: str) -> StatusError:
    """Return a 409 error, for a call that does not fit the rollout as it is stored."""
    return HttpError(Code.FAILED_PRECONDITION, message, 409)


def not_found(id: str) -> StatusError:
    """Return the 404 error for a rollout that does not exist."""
    return StatusError(Code.NOT_FOUND, f"there is no rollout {id}")


def _full() -> StatusError:
    message = "the disk of the rollout database is full: delete some rollouts, or make room"
    return HttpError(Code.RESOURCE_EXHAUSTED, message, 507)


def _create_or_check(connection: sqlite3.Connection, path: Path) -> None:
    """Create the tables in an empty database, or refuse a foreign or a newer one."""
    query = """
        SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
        FROM pragma_application_id, pragma_user_version
    """
    application, version, tables = connection.execute(query).fetchone()
    if not (application or version or tables):
        for statement in _TABLES.split(";\n"):
            connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {_VERSION}")
    elif application != _APPLICATION_ID:
        raise StartError(f"--rollout-db: {path} is some other program's database")
    elif version > _VERSION:
        raise StartError(
            f"--rollout-db: {path} has format version {version}, but this release reads only "
            f"up to version {_VERSION}: upgrade Tokenwire"
        )
