"""A scripted inference server on loopback, which speaks as vLLM, SGLang and llama-server do."""

import asyncio
import codecs
import contextlib
import json
import threading
from dataclasses import dataclass, field

from aiohttp import web

from tests.serving import free_address

APIS = {"/inference/v1/generate": "vllm", "/generate": "sglang", "/completion": "llama.cpp"}
_PROMPT_KEYS = {"vllm": "token_ids", "sglang": "input_ids", "llama.cpp": "prompt"}
_LIMIT_KEYS = {"vllm": "max_tokens", "sglang": "max_new_tokens", "llama.cpp": "n_predict"}
# In a script, these wait for `Upstream.go` and for a moment.
WAIT, PAUSE = object(), object()
# DROP aborts the connection, and END ends the stream with no finish reason.
DROP, END = object(), object()


@dataclass
class Refusal:
    """An error: a status, or an event in the stream if it `is_event`."""

    status: int
    message: str = "No"
    is_event: bool = False


@dataclass
class Run:
    """One request, as the upstream saw it."""

    api: str
    headers: dict
    body: dict
    prompt: str
    sent: list = field(default_factory=list)
    hung_up: bool = False

    @property
    def sampling(self):
        return self.body.get("sampling_params", self.body)

    @property
    def prompt_ids(self):
        return self.body[_PROMPT_KEYS[self.api]]


class Upstream:
    """Each request takes the next script, and the last one repeats.

    A script is a text to generate, or a list of texts, raw bytes to write, and the things above.
    The id at position n has the logprob -n, and the next likeliest id is always 0.
    """

    def __init__(self, tokenizer):
        self.tokenizer, self.url = tokenizer, f"http://{free_address()}"
        self.play("")

    def play(self, *scripts):
        """Return the list to which the requests will be added."""
        self._scripts, self.runs, self.go = [*scripts], [], threading.Event()
        return self.runs

    @contextlib.contextmanager
    def running(self):
        app, loop = web.Application(client_max_size=2**26), asyncio.new_event_loop()
        app.router.add_post("/{path:.*}", self._serve)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        loop.run_until_complete(runner.setup())
        port = int(self.url.rpartition(":")[2])
        loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port, backlog=2048).start())
        (thread := threading.Thread(target=loop.run_forever)).start()
        try:
            yield self
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    async def _serve(self, request):
        api, body = APIS[request.path], await request.json()
        prompt = self.tokenizer.decode(body[_PROMPT_KEYS[api]], skip_special_tokens=False)
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.runs.append(run := Run(api, headers, body, prompt))
        script = self._scripts.pop(0) if len(self._scripts) > 1 else self._scripts[0]
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        events = self._events(run, script if isinstance(script, list) else [script])
        try:
            if not body["stream"]:
                return _whole(run, [event async for event in events])
            async for event in events:
                if isinstance(event, Refusal):
                    error = {"error": {"message": event.message, "code": event.status}}
                    if not event.is_event:
                        moved = {"location": f"{self.url}/completion"}
                        return web.json_response(error, status=event.status, headers=moved)
                    event = error
                await response.prepare(request)
                if event is DROP:
                    request.transport.abort()
                elif isinstance(event, bytes):
                    await response.write(event)
                else:
                    await response.write(f"data: {json.dumps(event)}\n\n".encode())
        except (asyncio.CancelledError, ConnectionError):
            run.hung_up = True
        return response

    async def _events(self, run, script):
        go, limit = self.go, run.sampling.get(_LIMIT_KEYS[run.api])
        utf8, text = codecs.getincrementaldecoder("utf-8")(), ""
        for item in script:
            while item is WAIT and not go.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            if item is PAUSE:
                await asyncio.sleep(0.02)
            if item is END:
                return
            if isinstance(item, Refusal | bytes) or item is DROP:
                yield item
            for id in self.tokenizer.encode_ids(item) if isinstance(item, str) else ():
                if len(run.sent) == limit:
                    yield _event(run, "", "length")
                    return
                run.sent.append(id)
                text += utf8.decode(self.tokenizer.token_bytes(id))
                if run.api != "llama.cpp" or not utf8.getstate()[0]:
                    yield _event(run, text, None)
                    text = ""
        yield _event(run, "", "stop")


def _whole(run, events):
    """Return llama-server's reply if it is not streamed. It has every id, but not every logprob."""
    if isinstance(last := events[-1], Refusal):
        return web.json_response({"error": {"message": last.message}}, status=last.status)
    if isinstance(last, bytes):
        return web.Response(body=last)
    listed = [each for event in events for each in event.get("completion_probabilities", ())]
    whole = last | {"tokens": run.sent, "completion_probabilities": listed}
    return web.Response(text=json.dumps(whole, indent=1))


def _event(run, text, finish):
    """Return the event for the last id that was sent, or the one that tells of the finish."""
    count, ids = len(run.sent), [] if finish else run.sent[-1:]
    top = [(id, -count) for id in ids] + [(0, -99)]
    if run.api == "vllm":
        listed = [{"token_id": id, "logprob": value} for id, value in top]
        # It lists the sampled id first, and then again among the likeliest.
        logprobs = {"content": [listed[0] | {"top_logprobs": listed[:1] + listed} for _ in ids]}
        more = {"logprobs": logprobs} if "logprobs" in run.sampling else {}
        return {"choices": [{"token_ids": ids, "finish_reason": finish} | more]}
    if run.api == "sglang":
        meta = {"completion_tokens": count, "finish_reason": finish and {"type": finish}}
        if run.body.get("return_logprob"):
            tokens = [[-n, id, None] for n, id in enumerate(run.sent, 1)]
            tops = [[each, [-99, 0, None]] for each in tokens]
            meta |= {"output_token_logprobs": tokens, "output_top_logprobs": tops}
        return {"output_ids": run.sent, "meta_info": meta}
    event = {"tokens": ids, "content": text, "tokens_predicted": count, "stop": bool(finish)}
    if finish:
        return event | {"stop_type": "eos" if finish == "stop" else "limit"}
    listed = [{"id": id, "logprob": value} for id, value in top]
    probabilities = [listed[0] | {"top_logprobs": listed}]
    return event | ({"completion_probabilities": probabilities} if "n_probs" in run.body else {})
