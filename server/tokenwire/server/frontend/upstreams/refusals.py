"""Makes the caller's error for a request that the upstream refused before its first id."""

import contextlib
import re
from urllib.parse import urlsplit

import aiohttp
import msgspec

from tokenwire.server.errors import Code, StatusError
from tokenwire.server.frontend.errors import prompt_too_long, upstream_failure
from tokenwire.server.frontend.upstreams.protocol import ErrorDetail, ReportedError
from tokenwire.server.sources import Upstream

_LONGEST_BODY, _LONGEST_MESSAGE = 2**16, 1000
# vLLM and SGLang have no error code for a prompt that is too long, so the message must tell.
_TOO_LONG = re.compile(r"(?i)context (length|size)|maximum (model|allowed) length")
# A URL, a host with a port, and an IP address of either version.
_ADDRESS = re.compile(
    r"(?i)\b\w+://\S+|\b[a-z][\w.-]*:\d{2,5}\b|\b\d+(\.\d+){3}(:\d+)?"
    r"|(?<![\w:])\[?[\da-f]{0,4}(:[\da-f]{0,4}){2,7}(?![\w:])(\]:\d+|\])?"
)


class _ErrorBody(msgspec.Struct):
    error: ErrorDetail | str = ""


async def message_of(response: aiohttp.ClientResponse) -> str:
    """Return the message in the body of an error, or nothing if it is not in the usual JSON."""
    body = b""
    while len(body) < _LONGEST_BODY and (more := await response.content.readany()):
        body += more
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return ReportedError(msgspec.json.decode(body, type=_ErrorBody).error).message
    return ""


def callers_error(error: ReportedError, upstream: Upstream, path: str) -> StatusError:
    """Return the error to give the caller for an upstream's refusal.

    The upstream's message is passed on only for a bad request, since other messages may name the
    upstream's backends.
    """
    match error.status:
        case 400 | 413 | 422:
            words = _without_secrets(error.message, upstream)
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


def _without_secrets(message: str, upstream: Upstream) -> str:
    """Return the start of a message, with "..." for the upstream's token and for any address."""
    if upstream.token:
        message = message.replace(upstream.token, "...")
    host = re.escape(urlsplit(upstream.url).hostname or "")
    return re.sub(rf"(?i)\b{host}\b", "...", _ADDRESS.sub("...", message[:_LONGEST_MESSAGE]))
