"""Work that can run in any process: bytes in, and bytes out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, TypeVar

from tokenwire.server.core.catalog import Entry

Bytes = bytes | memoryview
# A serialized reply, or a piece of one, and its operation's tally.
Result = tuple[Bytes, Any]

_Request = TypeVar("_Request")
_Reply = TypeVar("_Reply")


@dataclass(frozen=True, slots=True)
class Job(Generic[_Request, _Reply]):
    """An operation between a protocol's two codecs.

    The three run together, so the loop never touches a token of what a worker does. They are
    pickled by name, and so are plain functions.
    """

    parse: Callable[[Bytes], _Request]
    operate: Callable[Concatenate[Entry, _Request, ...], tuple[_Reply, Any]]
    serialize: Callable[[_Reply], bytes]


@dataclass(slots=True)
class Task:
    """A job to do on a request, or on a part of one."""

    job: Job[Any, Any]
    entry: Entry
    data: Bytes
    arguments: tuple[Any, ...] = ()

    def run(self) -> Result:
        job = self.job
        reply, tally = job.operate(self.entry, job.parse(self.data), *self.arguments)
        return job.serialize(reply), tally
