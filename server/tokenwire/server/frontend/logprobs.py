"""Builds OpenAI's logprobs, which list the tokens of the content and no others.

For `<think>Hm</think>Hi there`, only the tokens of `Hi there` get entries.
"""

from collections import deque
from itertools import chain, repeat

import msgspec
from msgspec import Raw

from tokenwire.engine import Tokenizer
from tokenwire.server.errors import over_limit
from tokenwire.server.frontend.requests import GenerationOptions, Json
from tokenwire.server.frontend.upstreams.protocol import Logprob, UpstreamStep

# OpenAI's value for a token that cannot be sampled. JSON has no infinity.
_LOWEST_LOGPROB = -9999.0


class LogprobCollector:
    """Matches one reply's logprobs to its content, which may be released some steps later.

    Each id passes through `add` when it is sampled, `place` once its part is known, and `release`
    when its text goes to the caller.
    """

    def __init__(self, tokenizer: Tokenizer, options: GenerationOptions, max_bytes: int) -> None:
        self._tokenizer, self._top, self._max_bytes = tokenizer, options.top_logprobs, max_bytes
        # These ids add no text to the content, so they get no entry.
        self._silent = {*tokenizer.special_tokens.values(), *tokenizer.eos_ids, *options.stop_ids}
        # The ids whose part of the reply is not yet known.
        self._unplaced: deque[tuple[int, Logprob | None]] = deque()
        # The tokens of content whose text is held back.
        self._held: deque[tuple[bytes, Logprob | None]] = deque()
        # The bytes of released content that have no entry yet. This is negative if only part of the
        # last listed token has been released.
        self._unlisted_bytes = 0
        self._size = 0

    def add(self, step: UpstreamStep) -> None:
        """Queue a step's ids with their logprobs. Forced ids have none."""
        self._unplaced += zip(step.ids, chain(step.logprobs, repeat(None)), strict=False)

    def place(self, count: int, *, is_content: bool) -> None:
        """Note that the next `count` ids belong to the content, or that they do not."""
        placed = [self._unplaced.popleft() for _ in range(min(count, len(self._unplaced)))]
        if is_content:
            self._held += [
                (self._bytes(id), logprob) for id, logprob in placed if id not in self._silent
            ]

    def release(self, text: str, *, is_first: bool) -> list[Raw]:
        """Return the entries for content that is being released.

        Tokens whose text is dropped, by a stop string or by trimming, get no entry.
        """
        held, data = self._held, text.encode()
        # Skip the markers and white space that come before the first content.
        if is_first:
            self._unlisted_bytes = max(b"".join(token for token, _ in held).rfind(data), 0)
            while held and len(held[0][0]) <= self._unlisted_bytes:
                self._unlisted_bytes -= len(held.popleft()[0])
        self._unlisted_bytes += len(data)
        entries, spelling = [], b""
        while held and (self._unlisted_bytes > 0 or spelling):
            token, logprob = held.popleft()
            self._unlisted_bytes -= len(token)
            spelling += token
            # An id for which the upstream gave no logprob joins the next one.
            if logprob:
                entries.append(self._entry(spelling, logprob))
                spelling = b""
        return entries

    def forget(self) -> None:
        """Drop the ids that have no entry yet, because the reply restarts before them."""
        self._unplaced.clear()
        self._held.clear()

    def _entry(self, token: bytes, logprob: Logprob) -> Raw:
        # Some upstreams list the sampled id first, and then again among the likeliest.
        likeliest = sorted(dict(logprob.top).items(), key=lambda each: -_finite(each[1]))
        top = [_token(self._bytes(id), value) for id, value in likeliest[: self._top]]
        entry = msgspec.json.encode(_token(token, logprob.value) | {"top_logprobs": top})
        self._size += len(entry)
        if self._size > self._max_bytes:
            what, remedy = "a choice's logprobs are too large", "ask for fewer top_logprobs"
            raise over_limit(what, self._max_bytes, "its share of --max-reply-bytes", remedy)
        return Raw(entry)

    def _bytes(self, id: int) -> bytes:
        return self._tokenizer.token_bytes(id) or b""


def _token(token: bytes, logprob: float | None) -> Json:
    text = token.decode(errors="backslashreplace")
    return {"token": text, "logprob": _finite(logprob), "bytes": list(token)}


def _finite(logprob: float | None) -> float:
    return _LOWEST_LOGPROB if logprob is None else max(logprob, _LOWEST_LOGPROB)
