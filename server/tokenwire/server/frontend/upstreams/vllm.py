"""The protocol of vLLM's route for ids, which its Python server and its Rust server both have."""

import msgspec
from msgspec import Struct

from tokenwire.server.frontend.requests import Id, Json
from tokenwire.server.frontend.upstreams.protocol import (
    ErrorDetail,
    Logprob,
    ReportedError,
    UpstreamProtocol,
    UpstreamStep,
)


class _Token(Struct, gc=False):
    token_id: Id
    logprob: float | None
    top_logprobs: "list[_Token] | None" = None


class _Logprobs(Struct, gc=False):
    content: list[_Token] | None = None


class _Choice(Struct, gc=False):
    token_ids: list[Id] | None = None
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Event(Struct, gc=False):
    choices: tuple[_Choice, ...] = ()
    error: ErrorDetail | str | None = None


_decode = msgspec.json.Decoder(_Event).decode


class Vllm(UpstreamProtocol):
    """One streamed request to vLLM."""

    path = "/inference/v1/generate"

    def body(self) -> Json:
        request = self.request
        sampling: Json = request.sampling | {"stop_token_ids": request.stop_ids}
        if sampling.get("top_k", 0) < 0:  # The Rust server takes only 0 for no limit.
            sampling["top_k"] = 0
        if request.max_tokens is not None:
            sampling["max_tokens"] = request.max_tokens
        if request.top_logprobs is not None:
            sampling["logprobs"] = request.top_logprobs
        body = {"token_ids": request.prompt, "sampling_params": sampling, "stream": True}
        if request.schema is not None:
            sampling["structured_outputs"] = {"json": request.schema}
            body["reasoning_ended"] = True
        return body

    def step(self, event: bytes) -> UpstreamStep:
        parsed = _decode(event)
        if parsed.error is not None:
            raise ReportedError(parsed.error)
        if not parsed.choices:
            return UpstreamStep(())
        choice = parsed.choices[0]
        step = UpstreamStep(choice.token_ids or ())
        if (reason := choice.finish_reason) is not None:
            if reason not in ("stop", "length"):
                raise ReportedError(reason)
            step.finish = "stop" if reason == "stop" else "length"
        if choice.logprobs:
            step.logprobs = [*map(_logprob, choice.logprobs.content or ())]
        return step


def _logprob(token: _Token) -> Logprob:
    top = [(each.token_id, each.logprob) for each in token.top_logprobs or ()]
    return Logprob(token.logprob, top)
