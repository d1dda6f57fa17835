"""Jobs and tasks: work that takes bytes and returns bytes, and so can run in any process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, TypeVar

from tokenwire.server.core.catalog import Entry

Bytes = bytes | memoryview
# A serialized response, or a part of one, and the operation's summary. A summary is what the event
# loop needs to know without parsing the response, such as a count of tokens.
Result = tuple[Bytes, Any]

_Request = TypeVar("_Request")
_Response = TypeVar("_Response")


@dataclass(frozen=True, slots=True)
class Job(Generic[_Request, _Response]):
    """One kind of work: a protocol's parser, an operation, and the protocol's serializer.

    The three run in the same process, so the event loop never touches a token of a worker's result.
    They are pickled by name, so they must be module-level functions, or partials of those.
    """

    parse: Callable[[Bytes], _Request]
    operate: Callable[Concatenate[Entry, _Request, ...], tuple[_Response, Any]]
    serialize: Callable[[_Response], bytes]


@dataclass(slots=True)
class Task:
    """A job to run on one request, or on one part of a batch, with one tokenizer's entry."""

    job: Job[Any, Any]
    entry: Entry
    data: Bytes
    arguments: tuple[Any, ...] = ()

    def run(self) -> Result:
        """Do the job, and return the serialized response with its summary."""
        job = self.job
        response, summary = job.operate(self.entry, job.parse(self.data), *self.arguments)
        return job.serialize(response), summary
