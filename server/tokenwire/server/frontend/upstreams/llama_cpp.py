"""The protocol of llama-server's `/completion`.

Its stream has no event for an id whose text ends inside a character. The event that completes the
character has only its own id, but all the text since the previous event:

    {"tokens": [229], "content": " 🍵", "tokens_predicted": 3}

So the missing ids are reconstructed from that text. They may differ from the ids that were sampled,
so a rollout asks for an unstreamed response. That response has every id, but still has no logprob
for an id that ends inside a character.
"""

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import ClassVar, Literal

import msgspec
from msgspec import Raw, Struct

from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import spell_bytes
from tokenwire.server.frontend.requests import Id, Json
from tokenwire.server.frontend.upstreams.protocol import (
    ErrorDetail,
    Logprob,
    ReportedError,
    UpstreamProtocol,
    UpstreamStep,
)

# No token that ends inside a character has more bytes than this.
_LONGEST_TOKEN = 32
# The server's own test for text that ends inside a character.
_UNFINISHED = re.compile(rb"(?s)(?:[\xc0-\xdf]|[\xe0-\xef].?|[\xf0-\xf7].{0,2})\Z")
_STEP_IDS = 32
# Seeds have 32 bits, and the largest one asks for a random seed.
_SEEDS = 2**32 - 1
# These values sample from the model's whole distribution. llama-server's own defaults would leave
# out rare tokens.
_NEUTRAL = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}


class _Token(Struct, gc=False):
    id: Id
    logprob: float | None
    top_logprobs: "list[_Token] | None" = None


class _Event(Struct, gc=False):
    tokens: list[Id] = []
    content: str = ""
    tokens_predicted: int = 0
    stop: bool = False
    stop_type: str = ""
    # An unstreamed response has many of these, so each is parsed only when it is needed.
    completion_probabilities: list[Raw] | None = None
    error: ErrorDetail | str | None = None


_decode = msgspec.json.Decoder(_Event).decode
_decode_token = msgspec.json.Decoder(_Token).decode


class LlamaCpp(UpstreamProtocol):
    """One request to llama-server, which is streamed unless every sampled id is needed."""

    path = "/completion"
    # llama-server closes the connection after a stream without saying so. A request that reused the
    # connection would be lost.
    headers: ClassVar = {"connection": "close"}

    @property
    def is_streamed(self) -> bool:
        return not self.request.needs_every_id

    def body(self) -> Json:
        request = self.request
        body: Json = _NEUTRAL | request.sampling
        body |= {"prompt": request.prompt, "return_tokens": True, "stream": self.is_streamed}
        body["n_predict"] = -1 if request.max_tokens is None else request.max_tokens
        if "repetition_penalty" in body:
            body["repeat_penalty"] = body.pop("repetition_penalty")
        if "seed" in body:
            body["seed"] %= _SEEDS
        if request.top_logprobs is not None:
            body["n_probs"] = max(request.top_logprobs, 1)
        if request.schema is not None:
            body["json_schema"] = request.schema
        return body

    def step(self, event: bytes) -> UpstreamStep:
        parsed = _decode(event)
        if parsed.error is not None:
            raise ReportedError(parsed.error)
        new, self.count = parsed.tokens_predicted - self.count, parsed.tokens_predicted
        # Each missing id has at least one byte of the text, or of an unfinished last character.
        if not 0 <= new <= 4 * len(parsed.content) + _LONGEST_TOKEN:
            raise ReportedError("the count of ids is wrong")
        if parsed.stop:
            return UpstreamStep((), _finish(parsed), unreported_ids=new)
        step = UpstreamStep(parsed.tokens)
        if parsed.completion_probabilities:
            step.logprobs = [*map(_logprob, parsed.completion_probabilities)]
        if new > len(parsed.tokens):
            sent = b"".join(self.tokenizer.token_bytes(id) or b"" for id in parsed.tokens)
            missing = [*_ids_of(self.tokenizer, parsed.content.encode().removesuffix(sent))]
            step.ids = missing + parsed.tokens
            step.logprobs = [*[None] * len(missing), *step.logprobs]
            step.unreported_ids = new - len(step.ids)
        return step

    def whole(self, body: bytes) -> Iterator[UpstreamStep]:
        parsed = _decode(body)
        if parsed.error is not None or len(parsed.tokens) != parsed.tokens_predicted:
            raise ReportedError(parsed.error or "ids are missing")
        finish, logprobs = _finish(parsed), self._logprob_of_each(parsed)
        for start in range(0, len(parsed.tokens), _STEP_IDS):
            ids = parsed.tokens[start : start + _STEP_IDS]
            yield UpstreamStep(ids, logprobs=[*islice(logprobs, len(ids))])
        yield UpstreamStep((), finish)

    def _logprob_of_each(self, parsed: _Event) -> Iterator[Logprob | None]:
        """Yield each id's logprob, or None for an id that has none.

        The ids alone do not show which of them have one, since a character may contain the same id
        twice.
        """
        listed, ending = deque(parsed.completion_probabilities or ()), b""
        has_all = len(listed) == len(parsed.tokens)
        for id in parsed.tokens:
            ending = (ending + (self.tokenizer.token_bytes(id) or b""))[-3:]
            has_one = listed and (has_all or not _UNFINISHED.search(ending))
            is_next = has_one and _decode_token(listed[0]).id == id
            yield _logprob(listed.popleft()) if is_next else None


def _finish(last: _Event) -> Literal["stop", "length"]:
    if last.stop_type not in ("eos", "word", "limit"):
        raise ReportedError(last.stop_type)
    return "length" if last.stop_type == "limit" else "stop"


def _logprob(entry: Raw) -> Logprob:
    token = _decode_token(entry)
    return Logprob(token.logprob, [(each.id, each.logprob) for each in token.top_logprobs or ()])


def _ids_of(tokenizer: Tokenizer, text: bytes) -> Iterator[int]:
    """Yield ids for some bytes, taking the longest token that fits each time."""
    start = 0
    while start < len(text):
        for end in range(min(start + _LONGEST_TOKEN, len(text)), start, -1):
            if (id := _id_of(tokenizer, text[start:end])) is not None:
                break
        else:
            raise ReportedError("the text has a byte that the vocabulary lacks")
        yield id
        start = end


def _id_of(tokenizer: Tokenizer, piece: bytes) -> int | None:
    """Return the id of the token with these bytes, in a byte-level or byte-fallback vocabulary."""
    fallback = [f"<0x{piece[0]:02X}>"] if len(piece) == 1 else []
    ids = map(tokenizer.token_to_id, [spell_bytes(piece), *fallback])
    return next((id for id in ids if id is not None and tokenizer.token_bytes(id) == piece), None)
