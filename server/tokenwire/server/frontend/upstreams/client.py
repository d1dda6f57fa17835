"""Asking an upstream over HTTP, and turning what goes wrong there into the caller's errors."""

import contextlib
import re
from collections.abc import AsyncIterator
from time import monotonic
from urllib.parse import urlsplit

import aiohttp
import msgspec

from tokenwire.engine import Tokenizer
from tokenwire.server.core.gate import Wait
from tokenwire.server.core.json_fields import write_json
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.frontend.errors import prompt_too_long, upstream_failure
from tokenwire.server.frontend.upstreams.llama_cpp import LlamaCpp
from tokenwire.server.frontend.upstreams.protocol import Leg, Problem, Protocol, ReportedError
from tokenwire.server.frontend.upstreams.response import Response
from tokenwire.server.frontend.upstreams.sglang import Sglang
from tokenwire.server.frontend.upstreams.vllm import Vllm
from tokenwire.server.settings import Settings, UpstreamApi
from tokenwire.server.sources import Upstream
from tokenwire.server.system.descriptors import connection_limit

_PROTOCOLS: dict[UpstreamApi, type[Protocol]] = {
    UpstreamApi.vllm: Vllm,
    UpstreamApi.sglang: Sglang,
    UpstreamApi.llama_cpp: LlamaCpp,
}
_CONNECT_TIMEOUT = 10.0
# All three servers close a connection that is idle for 5 s, and a request must not race with that.
_IDLE_CONNECTION = 2.0
_LONGEST_ERROR = 2**16
# They have no code for this, so their words must tell.
_TOO_LONG = re.compile(r"(?i)context (length|size)|maximum (model|allowed) length")
_ADDRESS = re.compile(r"\w+://\S+|\b\d+\.\d+\.\d+\.\d+(:\d+)?|\[[\da-fA-F]*:[\da-fA-F:.]+\](:\d+)?")


class _ErrorBody(msgspec.Struct):
    error: Problem | str = ""


class UpstreamClient:
    """The connections of one serving process to all its upstreams. Use it in an `async with`."""

    def __init__(self, settings: Settings) -> None:
        self._timeout, self._most = settings.upstream_timeout, connection_limit(settings)
        self._session: aiohttp.ClientSession
        # The legs share one timer, since resetting one for each token would be expensive.
        self._waits: set[Wait] = set()

    async def __aenter__(self) -> None:
        # By default it would hold back the 101st request, and keep cookies from one for the next.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_CONNECTION),
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"content-type": "application/json", "accept-encoding": "identity"},
        )

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def end_silent_legs(self) -> None:
        cutoff = monotonic() - self._timeout
        for wait in self._waits:
            if wait.since < cutoff:
                wait.interrupt("was silent for --upstream-timeout", Code.DEADLINE_EXCEEDED)

    @contextlib.asynccontextmanager
    async def ask(
        self, upstream: Upstream, tokenizer: Tokenizer, leg: Leg
    ) -> AsyncIterator[Response]:
        """Ask for a leg. Leaving the block before its end hangs up, which stops the upstream."""
        if len(self._waits) >= self._most:
            message = "the server has no file descriptors left: try again when others have finished"
            raise StatusError(Code.RESOURCE_EXHAUSTED, message)
        protocol, response = _PROTOCOLS[upstream.api](tokenizer, leg), None
        try:
            with Wait(self._waits, monotonic(), drains=False) as silence:
                async with await self._post(upstream, protocol) as http:
                    if http.status != 200:
                        raise ReportedError(Problem(await _message_of(http), http.status))
                    yield (response := Response(http.content, protocol, silence))
                    await response.release()
        except ReportedError as error:
            if response and response.has_ids:
                raise upstream_failure("error", "failed while it was generating") from None
            raise _refusal(error, upstream, protocol.path) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise upstream_failure("unreachable", "could not be reached") from None
        except aiohttp.ClientError:
            raise upstream_failure("error", "broke off its response") from None
        except (msgspec.DecodeError, UnicodeError):
            what = f"sent an event that is not one of {upstream.api}'s: check --upstream-api"
            raise upstream_failure("error", what) from None
        except StatusError as error:
            if error.code is Code.DEADLINE_EXCEEDED:
                raise upstream_failure("timeout", error.message) from None
            raise

    async def _post(self, upstream: Upstream, protocol: Protocol) -> aiohttp.ClientResponse:
        body = protocol.body() | ({"model": upstream.model} if upstream.model else {})
        token = {"authorization": f"Bearer {upstream.token}"} if upstream.token else {}
        return await self._session.post(
            upstream.url + protocol.path,
            data=write_json(body),
            headers=protocol.headers | token,
            allow_redirects=False,
        )


async def _message_of(response: aiohttp.ClientResponse) -> str:
    """Return the message in the body of an error, or nothing if it is not in the usual JSON."""
    body = b""
    while len(body) < _LONGEST_ERROR and (more := await response.content.readany()):
        body += more
    with contextlib.suppress(msgspec.DecodeError, UnicodeError):
        return ReportedError(msgspec.json.decode(body, type=_ErrorBody).error).message
    return ""


def _refusal(error: ReportedError, upstream: Upstream, path: str) -> StatusError:
    """Return the caller's error for a leg that the upstream refused before its first id.

    Only what it says of a bad request is passed on. Its other messages name its own backends.
    """
    match error.status:
        case 400 | 413 | 422:
            host = re.escape(urlsplit(upstream.url).hostname or "")
            words = re.sub(rf"(?i)\b{host}\b(:\d+)?", "...", _ADDRESS.sub("...", error.message))
            if error.status == 413 or _TOO_LONG.search(words):
                return prompt_too_long(f"the upstream said {words!r}")
            return StatusError(Code.INVALID_ARGUMENT, f"the upstream refused it: {words!r}")
        case 429:
            return upstream_failure("busy", "is busy: try again later", 429)
        case 503:
            return upstream_failure("busy", "is unavailable: try again later", 503)
        case 401 | 403:
            return upstream_failure("error", "wants another token: check --upstream-token-file")
        case 404 | 405:
            advice = "check --upstream and --upstream-api, and give vLLM --enable-scale-out"
            return upstream_failure("error", f"has no such model, or no route {path}: {advice}")
    return upstream_failure("error", f"failed with status {error.status}")
