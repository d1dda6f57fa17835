"""What the front end asks of any upstream, and what it hears back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

from msgspec import Raw, Struct

from tokenwire.engine import Tokenizer
from tokenwire.server.frontend.requests import Json


class Leg(Struct, kw_only=True):
    """One request to an upstream."""

    # A JSON array of ids.
    prompt: Raw
    # Under vLLM's names. A `top_k` of 0 or less sets no limit.
    sampling: Json
    max_tokens: int | None
    stop_ids: list[int]
    top_logprobs: int | None
    schema: Raw | None
    # Whether the ids must be the very ones that were sampled, and not just spell the same text.
    needs_every_id: bool


class Logprob(Struct, gc=False):
    """A sampled id's logprob, and the likeliest ids with theirs. None stands for minus infinity."""

    value: float | None
    top: list[tuple[int, float | None]]


class Step(Struct, gc=False):
    """The new ids of one event."""

    ids: Sequence[int]
    # "stop" if the model ended its reply, and "length" if a limit did.
    finish: Literal["stop", "length"] | None = None
    logprobs: Sequence[Logprob | None] = ()
    # How many more ids were sampled than `ids` has, where the upstream sent text in their place.
    unreported_ids: int = 0


class Problem(Struct):
    """An error, as all three servers write it in a body and in an event."""

    message: str = ""
    code: int | str | None = None


class ReportedError(Exception):
    """The upstream said that it failed."""

    def __init__(self, problem: Problem | str) -> None:
        problem = Problem(problem) if isinstance(problem, str) else problem
        self.message = problem.message
        self.status = problem.code if isinstance(problem.code, int) else 500


class UpstreamProtocol(ABC):
    """One server's way to be asked for a leg, and to stream it."""

    path: ClassVar[str]
    headers: ClassVar[dict[str, str]] = {}

    def __init__(self, tokenizer: Tokenizer, leg: Leg) -> None:
        self.tokenizer, self.leg = tokenizer, leg
        # How many ids the upstream has reported, for protocols that give a running count.
        self.count = 0

    @property
    def is_streamed(self) -> bool:
        """Whether the response is server-sent events. If not, `whole` reads it."""
        return True

    @abstractmethod
    def body(self) -> Json:
        """Return the JSON of the request."""

    @abstractmethod
    def step(self, event: bytes) -> Step:
        """Read the JSON of one event. Raises ReportedError if it tells of a failure."""

    def whole(self, body: bytes) -> Iterator[Step]:
        """Read a response that is not streamed, in steps short enough not to hold the loop."""
        raise NotImplementedError
