"""Reading an upstream's server-sent events."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Iterator
from time import monotonic

import aiohttp

from tokenwire.server.core.gate import Wait
from tokenwire.server.frontend.errors import upstream_failure
from tokenwire.server.frontend.upstreams.protocol import Protocol, Step

# The seconds for which the end of a finished stream is awaited, so that its connection is reused.
_LAST_BYTES = 0.05
_LONGEST_EVENT = 2**26


class Response:
    """The events of one leg. Use it as `steps(await read())`."""

    def __init__(self, content: aiohttp.StreamReader, protocol: Protocol, silence: Wait) -> None:
        self._content, self._protocol, self._silence = content, protocol, silence
        self.has_ids = self._is_finished = False
        # The start of a line whose end has not come yet.
        self._begun = bytearray()

    def read(self) -> Awaitable[bytes]:
        """Wait for more of the response. Only this time counts as the upstream's silence."""
        self._silence.since = monotonic()
        return self._content.readany()

    def steps(self, data: bytes) -> Iterator[Step]:
        """Yield the events that the data completes. A failure is raised after the ids before it."""
        self._silence.since = math.inf
        if not data:
            raise upstream_failure("error", "ended its response before the reply was finished")
        lines = data.split(b"\n")
        if (rest := lines.pop()) or self._begun:
            self._carry_over(lines, rest)
        for line in lines:
            if line and line.startswith(b"data:") and not line.startswith(b"data: [DONE]"):
                step = self._protocol.step(line[5:])
                if step.ids:
                    self.has_ids = True
                if step.finish:
                    self._is_finished = True
                yield step

    async def release(self) -> None:
        """If the upstream has finished, read to the end so that the connection can be reused."""
        self._silence.since = math.inf
        if self._is_finished and not self._content.is_eof():
            with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                await asyncio.wait_for(self._content.wait_eof(), _LAST_BYTES)

    def _carry_over(self, lines: list[bytes], rest: bytes) -> None:
        """Put what was begun before the first of the lines, and keep the rest for the next."""
        if lines:
            lines[0], self._begun = bytes(self._begun + lines[0]), bytearray()
        self._begun += rest
        if len(self._begun) > _LONGEST_EVENT:
            raise upstream_failure("error", "sent an event that is too long")
