"""Sends requests to an upstream over HTTP, and turns its failures into errors for the caller."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from time import monotonic
from typing import Any

import aiohttp
import msgspec

from tokenwire.engine import Tokenizer
from tokenwire.server.core.gate import CallerWait
from tokenwire.server.core.json_fields import write_json
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.frontend.errors import upstream_failure
from tokenwire.server.frontend.upstreams.llama_cpp import LlamaCpp
from tokenwire.server.frontend.upstreams.protocol import (
    ErrorDetail,
    ReportedError,
    UpstreamProtocol,
    UpstreamRequest,
)
from tokenwire.server.frontend.upstreams.refusals import callers_error, message_of
from tokenwire.server.frontend.upstreams.response import UpstreamResponse
from tokenwire.server.frontend.upstreams.sglang import Sglang
from tokenwire.server.frontend.upstreams.vllm import Vllm
from tokenwire.server.settings import Settings, UpstreamApi
from tokenwire.server.sources import Upstream

_PROTOCOLS: dict[UpstreamApi, type[UpstreamProtocol]] = {
    UpstreamApi.vllm: Vllm,
    UpstreamApi.sglang: Sglang,
    UpstreamApi.llama_cpp: LlamaCpp,
}
_CONNECT_TIMEOUT = 10.0
# vLLM and SGLang close a connection that is idle for 5 s, and a request must not race with that.
_IDLE_CONNECTION = 2.0


class _AbortableBody(aiohttp.BytesPayload):
    """A request's body, which remembers the connection that it was written to."""

    _transport: asyncio.Transport | None = None

    async def write_with_length(self, writer: Any, content_length: int | None) -> None:
        """Send the body, as aiohttp asks, and remember the connection."""
        self._transport = writer.transport
        await super().write_with_length(writer, content_length)

    def abort_if_closing(self) -> None:
        """Abort the connection if aiohttp has begun to close it.

        aiohttp closes a connection only once all is sent, which a stuck upstream prevents.
        """
        if (transport := self._transport) and transport.is_closing():
            transport.abort()


class UpstreamClient:
    """The connections of one serving process to all its upstreams. Use it in an `async with`."""

    def __init__(self, settings: Settings, max_connections: int) -> None:
        self._timeout, self._max_connections = settings.upstream_timeout, max_connections
        self._session: aiohttp.ClientSession
        # All requests share one timer, since resetting a timer for each token would be expensive.
        self._waits: set[CallerWait] = set()

    async def __aenter__(self) -> None:
        # By default aiohttp holds back the 101st request, and passes cookies from one to the next.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_CONNECTION),
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"accept-encoding": "identity"},
        )

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def end_silent_requests(self) -> None:
        """Interrupt each request that has waited longer than `--upstream-timeout` for an id."""
        cutoff = monotonic() - self._timeout
        for wait in self._waits:
            if wait.since < cutoff:
                wait.interrupt("was silent for --upstream-timeout", Code.DEADLINE_EXCEEDED)

    @contextlib.asynccontextmanager
    async def ask(
        self, upstream: Upstream, tokenizer: Tokenizer, request: UpstreamRequest
    ) -> AsyncIterator[UpstreamResponse]:
        """Send a request to an upstream, and yield its response.

        Leaving the block before the response has ended hangs up, which stops the generation.
        """
        if len(self._waits) >= self._max_connections:
            message = "the server has no file descriptors left: try again when others have finished"
            raise StatusError(Code.RESOURCE_EXHAUSTED, message)
        protocol, response = _PROTOCOLS[upstream.api](tokenizer, request), None
        named = {"model": upstream.model} if upstream.model else {}
        body = _AbortableBody(write_json(protocol.body() | named), content_type="application/json")
        try:
            with CallerWait(self._waits, monotonic(), drains=False) as silence:
                async with await self._post(upstream, protocol, body) as http:
                    if http.status != 200:
                        raise ReportedError(ErrorDetail(await message_of(http), http.status))
                    yield (response := UpstreamResponse(http.content, protocol, silence))
                    await response.release()
        except ReportedError as error:
            if response and response.has_ids:
                raise upstream_failure("error", "failed while it was generating") from None
            raise callers_error(error, upstream, protocol.path) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise upstream_failure("unreachable", "could not be reached") from None
        except aiohttp.ClientError:
            raise upstream_failure("error", "broke off its response") from None
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            what = f"sent an event that is not one of {upstream.api}'s: check --upstream-api"
            raise upstream_failure("error", what) from None
        except StatusError as error:
            if error.code is Code.DEADLINE_EXCEEDED:
                raise upstream_failure("timeout", error.message) from None
            raise
        finally:
            body.abort_if_closing()

    async def _post(
        self, upstream: Upstream, protocol: UpstreamProtocol, body: _AbortableBody
    ) -> aiohttp.ClientResponse:
        token = {"authorization": f"Bearer {upstream.token}"} if upstream.token else {}
        return await self._session.post(
            upstream.url + protocol.path,
            data=body,
            headers=protocol.headers | token,
            allow_redirects=False,
        )
