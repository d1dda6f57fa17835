"""OpenAI's /v1/chat/completions in front of an engine that takes and gives only ids.

    tokenwire serve --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct
    python scripts/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct model.gguf
    llama-server --model model.gguf --port 8080
    python examples/gateway.py

It needs aiohttp. Nothing here knows the model: Tokenwire makes the prompt and reads the reply.
"""

import argparse
import json
import time
import uuid
from contextlib import aclosing

from aiohttp import ClientError as EngineError
from aiohttp import ClientSession, ClientTimeout, web

from tokenwire.client import AsyncClient, ClientError, FailedPreconditionError, InvalidArgumentError

SAMPLING = ("temperature", "top_p", "seed")


class Gateway:
    def __init__(self, client, streams, engine, info):
        self.client, self.streams, self.engine, self.info = client, streams, engine, info

    async def complete(self, request):
        body = await request.json()
        if not isinstance(body, dict):
            raise InvalidArgumentError("the body must be a JSON object")
        tools, stop = body.get("tools"), body.get("stop") or []
        prompt = await self.client.encode_chat(body.get("messages"), tools=tools)
        # Whatever is wrong with a request raises by here, before any of the response is sent.
        async with (
            self.streams.decode_chat_stream(
                tools=tools,
                prompt_ids=prompt.ids,
                stop_ids=self.info.eos_ids,
                stop_strings=[stop] if isinstance(stop, str) else stop,
            ) as stream,
            aclosing(self.deltas(body, prompt.ids, stream)) as deltas,
        ):
            head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time())}
            head["model"] = self.info.name
            respond = streamed if body.get("stream") else whole
            return await respond(request, head, deltas, stream, len(prompt.ids))

    async def deltas(self, body, prompt, stream):
        """Leaving the request early hangs up on the engine, which then stops generating."""
        ask = {key: body[key] for key in SAMPLING if body.get(key) is not None}
        most = body.get("max_completion_tokens") or body.get("max_tokens") or -1
        ask |= {"prompt": prompt, "n_predict": most, "stream": True, "return_tokens": True}
        async with self.engine.post("/completion", json=ask, raise_for_status=True) as response:
            async for line in response.content:
                if line.startswith(b"data:"):
                    yield await stream.step(json.loads(line[5:]).get("tokens", []))
                    if stream.finish:
                        return
        yield await stream.close()


async def streamed(request, head, deltas, stream, prompt_tokens):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})

    async def send(delta, reason=None, **more):
        if not response.prepared:
            await response.prepare(request)
            delta = {"role": "assistant", **delta}
        choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
        chunk = {**head, "object": "chat.completion.chunk", "choices": choices, **more}
        await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

    async for delta in deltas:
        if fields := fields_of(delta.content, delta.reasoning, list(map(part, delta.tool_calls))):
            await send(fields)
    await send({}, reason(stream.finish), usage=usage(prompt_tokens, stream.finish))
    await response.write(b"data: [DONE]\n\n")
    return response


async def whole(request, head, deltas, stream, prompt_tokens):
    deltas = [delta async for delta in deltas]
    parts = [each for delta in deltas for each in delta.tool_calls]
    calls = {each.index: part(each) for each in parts if each.name}
    for index, call in calls.items():
        call["function"]["arguments"] = "".join(p.arguments for p in parts if p.index == index)
    content, reasoning = "".join(d.content for d in deltas), "".join(d.reasoning for d in deltas)
    complete = [calls[each.index] for each in parts if each.complete]
    message = {"role": "assistant", "content": "", **fields_of(content, reasoning, complete)}
    choices = [{"index": 0, "message": message, "finish_reason": reason(stream.finish)}]
    more = {"choices": choices, "usage": usage(prompt_tokens, stream.finish)}
    return web.json_response({**head, "object": "chat.completion", **more})


def fields_of(content, reasoning, calls):
    fields = {"content": content, "reasoning_content": reasoning, "tool_calls": calls}
    return {key: value for key, value in fields.items() if value}


def part(call):
    function = {"arguments": call.arguments} | ({"name": call.name} if call.name else {})
    first = {"id": call.id, "type": "function"} if call.name else {}
    return {"index": call.index, **first, "function": function}


def reason(finish):
    if finish.reason == "closed":  # the engine ended it, and not at an end-of-sequence id
        return "length"
    return "tool_calls" if finish.complete_calls else "stop"


def usage(prompt, finish):
    count = finish.token_count
    return {"prompt_tokens": prompt, "completion_tokens": count, "total_tokens": prompt + count}


@web.middleware
async def errors(request, handler):
    try:
        return await handler(request)
    except (ClientError, EngineError, ValueError) as error:
        if request.writer.output_size:  # too late for a status, so the response is broken off
            raise
        is_callers = isinstance(error, InvalidArgumentError | FailedPreconditionError | ValueError)
        return web.json_response(
            {"error": {"message": str(error)}}, status=400 if is_callers else 502
        )


async def application(tokenwire, engine):
    async def connections(app):
        async with (
            AsyncClient(tokenwire) as client,
            client.multiplexer() as streams,
            ClientSession(engine, timeout=ClientTimeout(sock_read=600)) as session,
        ):
            gateway = Gateway(client, streams, session, await client.get_tokenizer())
            app.router.add_post("/v1/chat/completions", gateway.complete)
            yield

    app = web.Application(middlewares=[errors], client_max_size=16 << 20)
    app.cleanup_ctx.append(connections)
    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tokenwire", default="127.0.0.1:50051")
    parser.add_argument("--engine", default="http://127.0.0.1:8080")
    parser.add_argument("--port", type=int, default=8000)
    flags = parser.parse_args()
    web.run_app(application(flags.tokenwire, flags.engine), host="127.0.0.1", port=flags.port)
