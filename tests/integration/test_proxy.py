"""Three replicas behind HAProxy are restarted in turn, and the client notices nothing."""

import asyncio
import os
import subprocess
from collections import Counter
from contextlib import ExitStack

import tokenizers

from tests.client.generations import decode_alone, decode_together, generation
from tests.hub import tokenizer_file
from tests.integration.checkout import ROOT
from tests.serving import free_address, serving
from tokenwire.client import AsyncClient


async def test_a_rolling_restart_fails_no_call_and_changes_no_text():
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

    async def repeat(load):
        while not finished.is_set():
            await load()
            done[load] += 1
            progress.set()

    async def until_every_load_has_run_again():
        before = done.copy()
        async with asyncio.timeout(120):
            while len(done - before) < 4:
                await progress.wait()
                progress.clear()

    def restart(index):
        replicas[index].process.terminate()
        assert replicas[index].process.wait(60) == 0
        replicas[index] = stack.enter_context(serving(address=replicas[index].address))

    with ExitStack() as stack:
        replicas = [stack.enter_context(serving()) for _ in range(3)]
        env = {f"REPLICA_{n}": replica.address for n, replica in enumerate(replicas, 1)}
        env["LISTEN"] = free_address()
        command = ["haproxy", "-db", "-f", ROOT / "deploy/haproxy.cfg"]
        proxy = stack.enter_context(
            await asyncio.to_thread(subprocess.Popen, command, env=os.environ | env)
        )
        stack.callback(proxy.terminate)

        progress, finished = asyncio.Event(), asyncio.Event()
        async with AsyncClient(env["LISTEN"], retry_for=30) as client, asyncio.TaskGroup() as group:
            for load in [unary, pipelined, *[alone] * 6, *[together] * 3]:
                group.create_task(repeat(load))
            await until_every_load_has_run_again()
            for index in range(3):
                await asyncio.to_thread(restart, index)
                await until_every_load_has_run_again()
            finished.set()
