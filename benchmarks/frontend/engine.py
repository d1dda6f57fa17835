"""An inference server with no model, which replies with the ids that its script gives.

    with scripted([[9707, 151645]]) as engine:
        ...  # Send a request to `engine.grpc_url` or `engine.http_url`.
        assert engine.requests[0].ended.wait(1) and not engine.requests[0].cancelled

It serves vLLM's `vllm.Inference/GenerateStream` over gRPC, and the streamed form of vLLM's
`POST /inference/v1/generate` over HTTP. All streams get one id at each step, as in a real batch.
"""

import asyncio
import contextlib
import json
import threading
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import grpc
import uvloop
from aiohttp import web
from google.protobuf.json_format import MessageToDict

from benchmarks.frontend.messages import FINISH_REASONS, GenerateRequest, GenerateResponse
from tests.serving import free_address

_EVENT_STREAM = {"content-type": "text/event-stream; charset=utf-8", "cache-control": "no-cache"}


@dataclass
class Request:
    """A request that arrived, and what became of it."""

    prompt: list[int]
    # The other fields: the JSON body over HTTP, and those of `messages.py` over gRPC.
    fields: dict[str, Any]
    max_tokens: int | None
    stop_ids: list[int]
    # How many candidates to give beside each id, or None for no logprobs at all.
    logprobs: int | None
    sent: list[int] = field(default_factory=list)
    # Whether the caller hung up before the last id. This is final once `ended` is set.
    cancelled: bool = False
    ended: threading.Event = field(default_factory=threading.Event)


# A reply finishes with "stop" at its last id, which should be the model's end id. A status code in
# place of an id makes the engine fail there. Over HTTP, every such failure is an event with 500.
Reply = Sequence[int | grpc.StatusCode]
# A function that chooses each request's reply, or the replies in the order that requests arrive.
# Once those run out, each further request fails.
Script = Callable[[Request], Reply] | Iterable[Reply]


class _Step(NamedTuple):
    id: int
    finish_reason: str | None
    stop_id: int | None


class _ScriptedError(Exception):
    """The reply has reached a status code, which is this error's argument."""


def candidates(chosen: int, count: int) -> list[tuple[int, float, int]]:
    """Return the id, logprob and rank of the likeliest ids. The chosen id is always the first.

    For id 7 and a count of 2, they are `[(7, -0.5, 1), (0, -1.5, 2)]`.
    """
    ids = [chosen, *(each for each in range(count) if each != chosen)][: max(count, 1)]
    return [(each, 0.5 - rank, rank) for rank, each in enumerate(ids, 1)]


class Engine:
    """Start one with `scripted`. Its `pace` and its script may be changed while it runs."""

    def __init__(self, script: Script, pace: float) -> None:
        self.grpc_url, self.http_url = (f"http://{free_address()}" for _ in range(2))
        self.requests: list[Request] = []
        self.pace = pace
        self._next_step: asyncio.Event | None = None
        self.follow(script)

    def follow(self, script: Script) -> None:
        """Use this script for the requests that arrive from now on."""
        if callable(script):
            self._choose = script
        else:
            replies = iter(script)
            self._choose = lambda _: next(replies, [grpc.StatusCode.INTERNAL])

    async def _wait_for_step(self) -> None:
        if self._next_step is None:
            self._next_step, loop = asyncio.Event(), asyncio.get_running_loop()
            # Steps fall on multiples of the pace, so the time spent writing does not slow them.
            # A timer may fire up to a millisecond early, which must not give a second step.
            delay = self.pace and self.pace - (loop.time() + 0.001) % self.pace + 0.001
            loop.call_later(delay, self._take_step)
        await self._next_step.wait()

    def _take_step(self) -> None:
        step, self._next_step = self._next_step, None
        step.set()

    async def _generate(self, request: Request, send: Callable[[_Step], Any]) -> None:
        """Record a request, and await `send` for each step of its reply."""
        self.requests.append(request)
        finish_reason = None
        try:
            reply = self._choose(request)
            for count, each in enumerate(reply, 1):
                await self._wait_for_step()
                if isinstance(each, grpc.StatusCode):
                    raise _ScriptedError(each)
                stop_id = each if each in request.stop_ids else None
                if stop_id is not None or count == len(reply):
                    finish_reason = "stop"
                elif count == request.max_tokens:
                    finish_reason = "length"
                request.sent.append(each)
                await send(_Step(each, finish_reason, stop_id))
                if finish_reason:
                    break
        except (asyncio.CancelledError, ConnectionError, grpc.aio.InternalError):
            request.cancelled = finish_reason is None
            raise
        finally:
            request.ended.set()

    async def _over_grpc(self, message: Any, context: grpc.aio.ServicerContext) -> None:
        prompt, wanted = list(message.prompt.ids), message.response
        message.ClearField("prompt")
        request = Request(
            prompt,
            MessageToDict(message, preserving_proto_field_name=True),
            message.stopping.max_new_tokens or None,
            list(message.stopping.stop_token_ids),
            wanted.output_candidates.top_n if wanted.output_logprobs else None,
        )
        # vLLM's client requires a first message that repeats the prompt.
        echo = {"num_prompt_tokens": len(prompt), "token_ids": prompt}
        await context.write(GenerateResponse(prompt_info=echo))
        try:
            await self._generate(request, lambda step: context.write(_message(request, step)))
        except _ScriptedError as error:
            await context.abort(error.args[0], "the scripted engine failed")

    async def _over_http(self, incoming: web.Request) -> web.StreamResponse:
        fields = await incoming.json()
        if not fields.get("stream"):
            raise web.HTTPBadRequest(text="the scripted engine only streams")
        params = fields["sampling_params"]
        request = Request(
            fields.pop("token_ids"),
            fields,
            params.get("max_tokens"),
            params.get("stop_token_ids") or [],
            params.get("logprobs"),
        )
        head = {"request_id": f"generate-tokens-{uuid.uuid4().hex[:8]}", "output_mode": "tokens"}
        response = web.StreamResponse(headers=_EVENT_STREAM)

        async def send(event: dict[str, Any]) -> None:
            await response.write(f"data: {json.dumps(event, separators=(',', ':'))}\n\n".encode())

        with contextlib.suppress(ConnectionError):
            await response.prepare(incoming)
            try:
                await self._generate(
                    request, lambda step: send(head | {"choices": [_choice(request, step)]})
                )
            except _ScriptedError:
                error = {"message": "the scripted engine failed", "type": "InternalServerError"}
                await send({"error": error | {"param": None, "code": 500}})
            else:
                if (fields.get("stream_options") or {}).get("include_usage"):
                    await send(head | {"choices": [], "usage": _usage(request)})
            await response.write_eof(b"data: [DONE]\n\n")
        return response

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Serve both protocols on the running loop."""
        method = grpc.unary_stream_rpc_method_handler(
            self._over_grpc, GenerateRequest.FromString, GenerateResponse.SerializeToString
        )
        service = grpc.method_handlers_generic_handler("vllm.Inference", {"GenerateStream": method})
        server = grpc.aio.server(handlers=[service])
        server.add_insecure_port(self.grpc_url.removeprefix("http://"))
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/inference/v1/generate", self._over_http)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", int(self.http_url.rpartition(":")[2])).start()
        await server.start()
        try:
            yield
        finally:
            await server.stop(None)
            await runner.cleanup()


def _message(request: Request, step: _Step) -> Any:
    """Return the gRPC message for a step."""
    output: dict[str, Any] = {"num_tokens": 1, "token_ids": [step.id]}
    if request.logprobs is not None:
        rows = candidates(step.id, request.logprobs)
        top = [dict(zip(("id", "logprob", "rank"), row, strict=True)) for row in rows]
        output |= {"logprobs": [top[0]["logprob"]], "ranks": [top[0]["rank"]]}
        output["candidate_tokens"] = [{"tokens": top[: request.logprobs]}]
    if step.finish_reason:
        output["finish_info"] = {
            "num_output_tokens": len(request.sent),
            "finish_reason": FINISH_REASONS[step.finish_reason],
            "stop_token_id": step.stop_id,
        }
    return GenerateResponse(outputs=output)


def _choice(request: Request, step: _Step) -> dict[str, Any]:
    """Return the choice in a step's HTTP event. Like vLLM, leave out the keys that are null."""
    logprobs = None
    if request.logprobs is not None:
        rows = candidates(step.id, request.logprobs)
        top = [dict(zip(("token_id", "logprob", "rank"), row, strict=True)) for row in rows]
        logprobs = {"content": [top[0] | {"top_logprobs": top}]}
    choice = {
        "index": 0,
        "logprobs": logprobs,
        "finish_reason": step.finish_reason,
        "stop_reason": step.stop_id,
        "token_ids": [step.id],
    }
    return {key: value for key, value in choice.items() if value is not None}


def _usage(request: Request) -> dict[str, int | None]:
    prompt, sent = len(request.prompt), len(request.sent)
    counts = {"prompt_tokens": prompt, "total_tokens": prompt + sent, "completion_tokens": sent}
    return counts | {"completion_tokens_details": None}


@contextlib.contextmanager
def scripted(script: Script = (), pace: float = 0.0) -> Iterator[Engine]:
    """Run an engine in a thread of its own, with `pace` seconds between its steps."""
    engine, loop = Engine(script, pace), uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    stack = contextlib.AsyncExitStack()
    try:
        starting = stack.enter_async_context(engine.listening())
        asyncio.run_coroutine_threadsafe(starting, loop).result()
        yield engine
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
