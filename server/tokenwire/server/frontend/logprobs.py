"""OpenAI's logprobs, which list the tokens of the content and no others."""

from collections import deque
from itertools import chain, repeat

import msgspec
from msgspec import Raw

from tokenwire.engine import Tokenizer
from tokenwire.server.errors import over_limit
from tokenwire.server.frontend.requests import GenerationOptions, Json
from tokenwire.server.frontend.upstreams.protocol import Logprob, Step

# OpenAI's value for a token that cannot be sampled. JSON has no infinity.
_LEAST = -9999.0


class Logprobs:
    """Takes one reply's ids with their logprobs, and gives entries as its content is released."""

    def __init__(self, tokenizer: Tokenizer, options: GenerationOptions, max_bytes: int) -> None:
        self._tokenizer, self._top, self._max_bytes = tokenizer, options.top_logprobs, max_bytes
        # These give no content.
        self._silent = {*tokenizer.special_tokens.values(), *tokenizer.eos_ids, *options.stop_ids}
        # The ids whose part of the reply is not yet known.
        self._unplaced: deque[tuple[int, Logprob | None]] = deque()
        # The tokens of content whose text is held back.
        self._held: deque[tuple[bytes, Logprob | None]] = deque()
        # The bytes of content that have no entry yet. Below zero, a token is partly held back.
        self._owed = 0
        self._size = 0

    def add(self, step: Step) -> None:
        self._unplaced += zip(step.ids, chain(step.logprobs, repeat(None)), strict=False)

    def place(self, count: int, *, is_content: bool) -> None:
        """Note that the next `count` ids belong to the content, or that they do not."""
        placed = [self._unplaced.popleft() for _ in range(min(count, len(self._unplaced)))]
        if is_content:
            self._held += [
                (self._bytes(id), logprob) for id, logprob in placed if id not in self._silent
            ]

    def release(self, text: str, *, is_first: bool) -> list[Raw]:
        """Return the entries for some content. What a stop string or the end drops gets none."""
        held, data = self._held, text.encode()
        if is_first:  # Markers and white space may come before it.
            self._owed = max(b"".join(token for token, _ in held).rfind(data), 0)
            while held and len(held[0][0]) <= self._owed:
                self._owed -= len(held.popleft()[0])
        self._owed += len(data)
        entries, spelling = [], b""
        while held and (self._owed > 0 or spelling):
            token, logprob = held.popleft()
            self._owed -= len(token)
            spelling += token
            # An id for which the upstream gave no logprob joins the next one.
            if logprob:
                entries.append(self._entry(spelling, logprob))
                spelling = b""
        return entries

    def forget(self) -> None:
        """Drop the ids that have no entry yet, because the reply was cut before them."""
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
    return _LEAST if logprob is None else max(logprob, _LEAST)
