"""The request that the front end makes of any upstream, and the values that come back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

from msgspec import Raw, Struct

from tokenwire.engine import Tokenizer
from tokenwire.server.frontend.requests import Json


class UpstreamRequest(Struct, kw_only=True):
    """One request to generate, in a form that is the same for every kind of upstream."""

    # A JSON array of ids.
    prompt: Raw
    # The sampling parameters under vLLM's names. A `top_k` of 0 or less sets no limit.
    sampling: Json
    max_tokens: int | None
    stop_ids: list[int]
    top_logprobs: int | None
    schema: Raw | None
    # Whether the ids must be exactly those that were sampled, and not only give the same text.
    needs_every_id: bool


class Logprob(Struct, gc=False):
    """A sampled id's logprob, and the likeliest ids with theirs. None means minus infinity."""

    value: float | None
    top: list[tuple[int, float | None]]


class UpstreamStep(Struct, gc=False):
    """The new ids in one of the upstream's events."""

    ids: Sequence[int]
    # "stop" if the model ended its reply, and "length" if a limit did.
    finish: Literal["stop", "length"] | None = None
    logprobs: Sequence[Logprob | None] = ()
    # The number of sampled ids that are missing from `ids`, because the upstream sent only text.
    unreported_ids: int = 0


class ErrorDetail(Struct):
    """An error, as all three servers write it in a body and in an event."""

    message: str = ""
    code: int | str | None = None


class ReportedError(Exception):
    """The upstream reported a failure, or sent an event that contradicts itself."""

    def __init__(self, problem: ErrorDetail | str) -> None:
        problem = ErrorDetail(problem) if isinstance(problem, str) else problem
        self.message = problem.message
        self.status = problem.code if isinstance(problem.code, int) else 500


class UpstreamProtocol(ABC):
    """Translates one request into a server's own JSON, and that server's events into steps."""

    path: ClassVar[str]
    headers: ClassVar[dict[str, str]] = {}

    def __init__(self, tokenizer: Tokenizer, request: UpstreamRequest) -> None:
        self.tokenizer, self.request = tokenizer, request
        # How many ids the upstream has reported, for protocols that give a running count.
        self.count = 0

    @property
    def is_streamed(self) -> bool:
        """Whether the response is server-sent events. If it is not, `whole` reads it."""
        return True

    @abstractmethod
    def body(self) -> Json:
        """Return the JSON of the request."""

    @abstractmethod
    def step(self, event: bytes) -> UpstreamStep:
        """Read the JSON of one event. Raises ReportedError if the event reports a failure."""

    def whole(self, body: bytes) -> Iterator[UpstreamStep]:
        """Read an unstreamed response, in steps that are too short to block the event loop."""
        raise NotImplementedError
