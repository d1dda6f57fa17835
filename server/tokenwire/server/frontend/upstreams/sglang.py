"""The protocol of SGLang's `/generate`.

Each event repeats all the earlier ids and logprobs, unless the server was started with
`--incremental-streaming-output`. Either way the new ids come last, and the running count in
`completion_tokens` shows how many of them are new.
"""

from itertools import chain, repeat
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tokenwire.server.frontend.requests import Id, Json
from tokenwire.server.frontend.upstreams.protocol import (
    ErrorDetail,
    Logprob,
    ReportedError,
    UpstreamProtocol,
    UpstreamStep,
)

# A logprob, its id, and a text that we do not ask for.
_Token = tuple[float | None, Id, Any]


class _Finish(Struct, gc=False):
    type: str
    message: str | None = None
    status_code: int | None = None


class _Meta(Struct, gc=False):
    completion_tokens: int = 0
    finish_reason: _Finish | None = None
    # These lists may repeat earlier entries, so only their new entries are parsed.
    output_token_logprobs: list[Raw] | None = None
    output_top_logprobs: list[Raw] | None = None


class _Event(Struct, gc=False):
    output_ids: list[Id] = []
    meta_info: _Meta = msgspec.field(default_factory=_Meta)
    error: ErrorDetail | str | None = None


_decode = msgspec.json.Decoder(_Event).decode
_decode_token = msgspec.json.Decoder(_Token).decode
_decode_top = msgspec.json.Decoder(list[_Token] | None).decode


class Sglang(UpstreamProtocol):
    """One streamed request to SGLang."""

    path = "/generate"

    def body(self) -> Json:
        request = self.request
        # SGLang takes a missing limit for 128, and a null for no limit.
        sampling = request.sampling | {
            "max_new_tokens": request.max_tokens,
            "stop_token_ids": request.stop_ids,
        }
        if "seed" in sampling:
            sampling["sampling_seed"] = sampling.pop("seed")
        if sampling.get("top_k") == 0:
            sampling["top_k"] = -1
        if request.schema is not None:
            sampling["json_schema"] = bytes(request.schema).decode()
        body = {"input_ids": request.prompt, "sampling_params": sampling, "stream": True}
        if request.top_logprobs is not None:
            body |= {"return_logprob": True, "top_logprobs_num": request.top_logprobs}
        return body

    def step(self, event: bytes) -> UpstreamStep:
        parsed = _decode(event)
        meta, end = parsed.meta_info, parsed.meta_info.finish_reason
        if parsed.error is not None:
            raise ReportedError(parsed.error)
        if end and end.type not in ("stop", "length"):
            raise ReportedError(ErrorDetail(end.message or "", end.status_code))
        step = UpstreamStep(())
        if end:
            step.finish = "stop" if end.type == "stop" else "length"
        if parsed.output_ids and not meta.completion_tokens:
            raise ReportedError("the ids are not counted")
        if (new := meta.completion_tokens - self.count) > 0:
            if new > len(parsed.output_ids):
                raise ReportedError("ids are missing")
            self.count, step.ids = meta.completion_tokens, parsed.output_ids[-new:]
            if tokens := meta.output_token_logprobs:
                tops = chain((meta.output_top_logprobs or [])[-new:], repeat(None))
                step.logprobs = [*map(_logprob, tokens[-new:], tops)]
        return step


def _logprob(token: Raw, top: Raw | None) -> Logprob:
    likeliest = _decode_top(top or b"null") or []
    return Logprob(_decode_token(token)[0], [(id, value) for value, id, _ in likeliest])
