"""Three replicas behind HAProxy are restarted in turn, and the client notices nothing."""

import asyncio
import os
import subprocess
from collections import Counter
from contextlib import ExitStack

import pytest
import tokenizers

from tests.client.generations import decode_alone, decode_together, generation
from tests.hub import tokenizer_file
from tests.integration.checkout import ROOT
from tests.serving import free_address, is_serving, serving, until
from tests.web import ask
from tokenwire.client import AsyncClient


@pytest.mark.parametrize("front", ["LISTEN", "HTTP_LISTEN"])
async def test_a_rolling_restart_fails_no_call_and_changes_no_text(front):
    reference = tokenizers.Tokenizer.from_file(str(tokenizer_file("gpt2")))
    generations = [generation(reference, seed) for seed in range(16)]
    texts = [text * 50 for _, _, text in generations]
    encoded = [encoding.ids for encoding in reference.encode_batch(texts)]
    done = Counter()

    async def unary():
        assert [encoding.ids for encoding in await client.encode_batch(texts)] == encoded

    async def pipelined():
        replies = client.encode_stream([text] for text in texts)
        assert [encoding.ids async for (encoding,) in replies] == encoded

    async def alone():
        ids, config, text = generations[done[alone] % len(generations)]
        assert await decode_alone(client, ids, config) == text

    async def together():
        assert await decode_together(client, generations) == [text for _, _, text in generations]

    async def over_http():
        reply = await asyncio.to_thread(ask, env["HTTP_LISTEN"], "/tokenize", {"prompt": texts[0]})
        assert reply.body["tokens"] == encoded[0]

    async def repeat(load):
        while not finished.is_set():
            await load()
            done[load] += 1
            progress.set()

    async def until_every_load_has_run_again():
        before = done.copy()
        async with asyncio.timeout(120):
            while len(done - before) < 5:
                await progress.wait()
                progress.clear()

    def start(number):
        flags = "--http-listen", env[f"HTTP_{number}"], "--drain-delay", 1
        return stack.enter_context(serving(*flags, address=env[f"REPLICA_{number}"]))

    def restart(index):
        replicas[index].process.terminate()
        assert replicas[index].process.wait(60) == 0
        replicas[index] = start(index + 1)

    with ExitStack() as stack:
        names = [f"{kind}_{number}" for kind in ("REPLICA", "HTTP") for number in (1, 2, 3)]
        env = {name: free_address() for name in ["LISTEN", "HTTP_LISTEN", *names]}
        replicas = [start(number) for number in (1, 2, 3)]
        command = ["haproxy", "-db", "-f", ROOT / "deploy/haproxy.cfg"]
        proxy = stack.enter_context(
            await asyncio.to_thread(subprocess.Popen, command, env=os.environ | env)
        )
        stack.callback(proxy.terminate)
        await until(lambda: is_serving(env["HTTP_LISTEN"]))

        progress, finished = asyncio.Event(), asyncio.Event()
        async with AsyncClient(env[front], retry_for=30) as client, asyncio.TaskGroup() as group:
            for load in [unary, pipelined, over_http, *[alone] * 6, *[together] * 3]:
                group.create_task(repeat(load))
            await until_every_load_has_run_again()
            for index in range(3):
                await asyncio.to_thread(restart, index)
                await until_every_load_has_run_again()
            finished.set()
