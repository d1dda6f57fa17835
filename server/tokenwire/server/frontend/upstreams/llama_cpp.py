"""llama-server's `/completion`.

Its stream has no event for an id whose text ends inside a character. The event that completes the
character has only its own id, but all the text since the last event:

    {"tokens": [229], "content": " 🍵", "tokens_predicted": 3}

So the ids that are missing are spelt again from that text. Those may not be the ids that were
sampled, so a rollout asks for a whole reply. That has every id, but still no logprob for these.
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
    Logprob,
    Problem,
    ReportedError,
    Step,
    UpstreamProtocol,
)

# No token that ends inside a character has more bytes than this.
_LONGEST_TOKEN = 32
# The server's own test for text that ends inside a character.
_UNFINISHED = re.compile(rb"(?s)(?:[\xc0-\xdf]|[\xe0-\xef].?|[\xf0-\xf7].{0,2})\Z")
_STEP_IDS = 32
# Seeds have 32 bits, and the largest one asks for a random seed.
_SEEDS = 2**32 - 1
# Sampling from the model's whole distribution. llama-server's defaults would leave out rare tokens.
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
    # A whole reply has many, so each is parsed only when its turn comes.
    completion_probabilities: list[Raw] | None = None
    error: Problem | str | None = None


_decode = msgspec.json.Decoder(_Event).decode
_decode_token = msgspec.json.Decoder(_Token).decode


class LlamaCpp(UpstreamProtocol):
    path = "/completion"
    # It closes the connection after a stream without saying so, and the next request would be lost.
    headers: ClassVar = {"connection": "close"}

    @property
    def is_streamed(self) -> bool:
        return not self.leg.needs_every_id

    def body(self) -> Json:
        leg = self.leg
        body: Json = _NEUTRAL | leg.sampling
        body |= {"prompt": leg.prompt, "return_tokens": True, "stream": self.is_streamed}
        body["n_predict"] = -1 if leg.max_tokens is None else leg.max_tokens
        if "repetition_penalty" in body:
            body["repeat_penalty"] = body.pop("repetition_penalty")
        if "seed" in body:
            body["seed"] %= _SEEDS
        if leg.top_logprobs is not None:
            body["n_probs"] = max(leg.top_logprobs, 1)
        if leg.schema is not None:
            body["json_schema"] = leg.schema
        return body

    def step(self, event: bytes) -> Step:
        parsed = _decode(event)
        if parsed.error is not None:
            raise ReportedError(parsed.error)
        new, self.count = parsed.tokens_predicted - self.count, parsed.tokens_predicted
        # Each id that was left out has a byte of the text, or of a character that was cut short.
        if not 0 <= new <= 4 * len(parsed.content) + _LONGEST_TOKEN:
            raise ReportedError("the count of ids is wrong")
        if parsed.stop:
            return Step((), _finish(parsed), unreported_ids=new)
        step = Step(parsed.tokens)
        if parsed.completion_probabilities:
            step.logprobs = [*map(_logprob, parsed.completion_probabilities)]
        if new > len(parsed.tokens):
            sent = b"".join(self.tokenizer.token_bytes(id) or b"" for id in parsed.tokens)
            missing = [*_ids_of(self.tokenizer, parsed.content.encode().removesuffix(sent))]
            step.ids = missing + parsed.tokens
            step.logprobs = [*[None] * len(missing), *step.logprobs]
            step.unreported_ids = new - len(step.ids)
        return step

    def whole(self, body: bytes) -> Iterator[Step]:
        reply = _decode(body)
        if reply.error is not None or len(reply.tokens) != reply.tokens_predicted:
            raise ReportedError(reply.error or "ids are missing")
        finish, logprobs = _finish(reply), self._logprob_of_each(reply)
        for start in range(0, len(reply.tokens), _STEP_IDS):
            ids = reply.tokens[start : start + _STEP_IDS]
            yield Step(ids, logprobs=[*islice(logprobs, len(ids))])
        yield Step((), finish)

    def _logprob_of_each(self, reply: _Event) -> Iterator[Logprob | None]:
        """Yield each id's logprob, or None where it has none.

        The ids alone cannot tell which have one, since a character may hold the same id twice.
        """
        listed, ending = deque(reply.completion_probabilities or ()), b""
        has_all = len(listed) == len(reply.tokens)
        for id in reply.tokens:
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
    """Yield ids that spell some bytes, each of them the longest token that fits."""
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
    """Find a token by its bytes, in a vocabulary of bytes or in one that falls back on them."""
    fallback = [f"<0x{piece[0]:02X}>"] if len(piece) == 1 else []
    ids = map(tokenizer.token_to_id, [spell_bytes(piece), *fallback])
    return next((id for id in ids if id is not None and tokenizer.token_bytes(id) == piece), None)
