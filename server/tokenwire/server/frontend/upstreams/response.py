"""Reads an upstream's response, which is nearly always a stream of server-sent events."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Iterable, Iterator
from time import monotonic

import aiohttp

from tokenwire.server.core.gate import CallerWait
from tokenwire.server.frontend.errors import upstream_failure
from tokenwire.server.frontend.upstreams.protocol import UpstreamProtocol, UpstreamStep

# How many seconds to wait for the end of a finished stream, so that its connection can be reused.
_LAST_BYTES = 0.05
_LONGEST_EVENT = 2**26


class UpstreamResponse:
    """The response to one upstream request. Read it by repeating `steps(await read())`."""

    def __init__(
        self, content: aiohttp.StreamReader, protocol: UpstreamProtocol, silence: CallerWait
    ) -> None:
        self._content, self._protocol, self._silence = content, protocol, silence
        self.has_ids = self._is_finished = False
        self._wants_logprobs = protocol.request.top_logprobs is not None
        self._is_streamed = protocol.is_streamed
        # When the wait for the next id began. It is None if an id has just come.
        self._waiting_since: float | None = silence.since
        # The start of a line whose end has not come yet.
        self._begun = bytearray()

    def read(self) -> Awaitable[bytes]:
        """Wait for more of the response. Time spent here counts towards `--upstream-timeout`."""
        self._silence.since = self._waiting_since = self._waiting_since or monotonic()
        return self._content.readany()

    def steps(self, data: bytes) -> Iterator[UpstreamStep]:
        """Yield a step for each event that the data completes. Empty data is the response's end.

        A failure is raised only after the steps before it have been yielded.
        """
        self._silence.since = math.inf
        if not self._is_streamed and (data or self._begun):
            yield from self._steps_of_whole(data)
            return
        if not data:
            raise upstream_failure("error", "ended its response before the reply was finished")
        lines = data.split(b"\n")
        if (rest := lines.pop()) or self._begun:
            self._carry_over(lines, rest)
        for line in lines:
            if line and line.startswith(b"data:") and not line.startswith(b"data: [DONE]"):
                step = self._protocol.step(line[5:])
                if step.ids:
                    self.has_ids, self._waiting_since = True, None
                if self._wants_logprobs and len(step.logprobs) != len(step.ids):
                    raise upstream_failure("error", "did not send a logprob for each id")
                if step.finish:
                    self._is_finished = True
                yield step

    async def release(self) -> None:
        """If the upstream has finished, read to the end so that the connection can be reused."""
        self._silence.since = math.inf
        if self._is_finished and not self._content.is_eof():
            with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                await asyncio.wait_for(self._content.wait_eof(), _LAST_BYTES)

    def _steps_of_whole(self, data: bytes) -> Iterable[UpstreamStep]:
        """Buffer more of an unstreamed response, and return its steps once it has ended."""
        self._carry_over([], data)
        return () if data else self._protocol.whole(bytes(self._begun))

    def _carry_over(self, lines: list[bytes], rest: bytes) -> None:
        """Join the unfinished line from before to the first new one, and keep the new `rest`."""
        if lines:
            lines[0], self._begun = bytes(self._begun + lines[0]), bytearray()
        self._begun += rest
        if len(self._begun) > _LONGEST_EVENT:
            raise upstream_failure("error", "sent an event that is too long")
