"""OpenAI's SDK, the example gateway, a Tokenwire server, and an engine that knows only ids."""

import json
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from pathlib import Path
from urllib.request import urlopen

import openai
import pytest
from aiohttp import web

from tests.engine.chat.support import TRL, write_model
from tests.engine.replies.support import TOOLS
from tests.hub import REPOSITORIES
from tests.serving import free_address, serving
from tokenwire.engine import Tokenizer

ROOT = Path(__file__).parents[2]
MODEL = REPOSITORIES["smollm2"]
FRANCE = [{"role": "user", "content": [{"type": "text", "text": "What is the capital of France?"}]}]


def is_ready(url):
    try:
        urlopen(url).close()
    except OSError as error:
        return getattr(error, "code", None) == HTTPStatus.METHOD_NOT_ALLOWED
    return True


@contextmanager
def running(command, address, path):
    with subprocess.Popen([*command, "--port", address.partition(":")[2]]) as process:
        try:
            deadline = time.monotonic() + 120
            while not is_ready(f"http://{address}{path}"):
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
            yield
        finally:
            process.kill()


@contextmanager
def gateway(tokenizer, engine):
    address = free_address()
    with serving("--tokenizer", tokenizer) as server:
        flags = ["--tokenwire", server.address, "--engine", f"http://{engine}"]
        command = [sys.executable, ROOT / "examples/gateway.py", *flags]
        with running(command, address, "/v1/chat/completions"):
            yield f"http://{address}/v1"


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    file, engine = tmp_path_factory.mktemp("gguf") / "model.gguf", free_address()
    subprocess.run([sys.executable, ROOT / "scripts/to_gguf.py", MODEL, file], check=True)
    command = ["llama-server", "--model", file, "--ctx-size", "2048", "--threads", "2"]
    with (
        running(command, engine, "/health"),
        gateway(MODEL, engine) as url,
        openai.OpenAI(base_url=url, api_key="none", max_retries=0) as sdk,
    ):
        yield sdk


def ask(sdk, messages=FRANCE, **options):
    options = {"temperature": 0, "max_tokens": 60} | options
    return sdk.chat.completions.create(model="any", messages=messages, **options)


def test_a_real_model_answers_alike_streamed_and_whole(sdk):
    reply = ask(sdk)
    chunks = list(ask(sdk, stream=True))
    assert reply.choices[0].message.content.startswith("The capital of France is Paris")
    assert (
        "".join(c.choices[0].delta.content or "" for c in chunks)
        == reply.choices[0].message.content
    )
    assert len(chunks) > 5
    assert chunks[-1].choices[0].finish_reason == reply.choices[0].finish_reason == "stop"
    assert reply.usage.prompt_tokens == len(Tokenizer.from_pretrained(MODEL).encode_chat(FRANCE))


def test_a_stop_string_and_a_limit_end_its_reply(sdk):
    stopped, cut = ask(sdk, stop=" is Par").choices[0], ask(sdk, max_tokens=2)
    assert (stopped.message.content, stopped.finish_reason) == ("The capital of France", "stop")
    assert (cut.choices[0].message.content, cut.choices[0].finish_reason) == (
        "The capital",
        "length",
    )
    assert cut.usage.completion_tokens == 2


@pytest.mark.parametrize("bad", [{"stop": [""]}, {"messages": "hello"}, {"tools": [1]}])
def test_a_bad_request_is_refused_before_its_stream_starts(sdk, bad):
    with pytest.raises(openai.BadRequestError):
        ask(sdk, stream=True, **bad)


@asynccontextmanager
async def scripted(replies, prompts):
    """An engine that plays each of `replies` in turn, and notes the prompts that it is given."""

    async def complete(request):
        prompts.append((await request.json())["prompt"])
        response = web.StreamResponse()
        await response.prepare(request)
        for id in replies[len(prompts) - 1]:
            await response.write(f"data: {json.dumps({'tokens': [id]})}\n\n".encode())
        return response

    address, app = free_address(), web.Application()
    app.router.add_post("/completion", complete)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(address.partition(":")[2])).start()
    try:
        yield address
    finally:
        await runner.cleanup()


async def test_a_reasoning_turn_with_two_calls_goes_round(tmp_path):
    folder = write_model(tmp_path, TRL["qwen3"].read_text("utf-8"), eos_token="<|im_end|>")
    tokenizer, prompts = Tokenizer.from_pretrained(folder), []
    arguments = '{"leaf": "茶", "cups": 2}', '{"leaf": "Assam"}'
    turn = "<think>\nTwo pots.\n\nSo two calls.\n</think>\n\n" + "\n".join(
        f'<tool_call>\n{{"name": "brew", "arguments": {each}}}\n</tool_call>' for each in arguments
    )
    replies = [list(tokenizer.encode_ids(f"{text}<|im_end|>")) for text in (turn, turn, "Ready.")]
    request = {"model": "any", "messages": FRANCE, "tools": TOOLS, "stop": "\n\n"}

    async with scripted(replies, prompts) as engine:
        with gateway(folder, engine) as url:
            async with openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0) as sdk:
                whole = (await sdk.chat.completions.create(**request)).choices[0]
                async with sdk.chat.completions.stream(
                    **request | {"tools": strict(TOOLS)}
                ) as events:
                    streamed = (await events.get_final_completion()).choices[0]
                results = [
                    {"role": "tool", "tool_call_id": call.id, "content": "Brewed"}
                    for call in whole.message.tool_calls
                ]
                request["messages"] = [*FRANCE, whole.message, *results]
                last = (await sdk.chat.completions.create(**request)).choices[0]

    for choice in whole, streamed:
        assert choice.finish_reason == "tool_calls"
        assert choice.message.reasoning_content == "Two pots.\n\nSo two calls."
        calls = [
            (call.function.name, call.function.arguments) for call in choice.message.tool_calls
        ]
        assert calls == [("brew", each) for each in arguments]
    assert (last.message.content, last.finish_reason) == ("Ready.", "stop")
    assert prompts[2][: len(prompts[0]) + len(replies[0])] == prompts[0] + replies[0]


def strict(tools):
    """The SDK's stream helper takes no others."""
    return [tool | {"function": tool["function"] | {"strict": True}} for tool in tools]
