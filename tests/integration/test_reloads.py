"""Twenty reloads of two serving processes, under a load whose every answer is checked."""

import asyncio
import itertools
from collections import Counter
from contextlib import aclosing
from unittest.mock import patch

import tokenizers

from tests.hub import tokenizer_file
from tests.serving import free_address, metric, serving, until
from tokenwire.client import AsyncClient

TEXT = "Tea is ready 🍵, and so are the biscuits. "
RELOADS = 20


async def test_no_call_fails_no_answer_mixes_versions_and_memory_stays_flat(tmp_path):
    references = [
        tokenizers.Tokenizer.from_file(str(tokenizer_file(n))) for n in ("gpt2", "smollm2")
    ]
    ids = references[0].encode(TEXT).ids
    encodings = [each.encode(TEXT).ids for each in references]
    texts = [each.decode(ids) for each in references]
    done, finished = Counter(), asyncio.Event()

    def publish(number):
        """Each is a tokenizer that the server has never seen."""
        version = tokenizers.Tokenizer.from_str(references[number % 2].to_str())
        version.add_tokens([f"<version {number}>"])
        version.save(str(tmp_path / f"{number}.json"))
        (tmp_path / "new").write_text(f'[tokenizers]\nm = "{number}.json"')
        (tmp_path / "new").replace(tmp_path / "config")

    async def short(client):
        while True:
            yield encodings.index((await client.encode(TEXT)).ids)

    async def in_parts(client):
        while True:
            (only,) = {tuple(each.ids) for each in await client.encode_batch([TEXT] * 2000)}
            yield encodings.index(list(only))

    async def pipelined(client):
        async for batch in client.encode_stream(itertools.repeat([TEXT] * 200)):
            (only,) = {tuple(each.ids) for each in batch}
            yield encodings.index(list(only))

    async def generating(client):
        async with client.decode_batch_stream() as stream:
            while True:
                stream.open(1)
                steps = [await stream.step({1: id}) for id in ids] + [await stream.close(1)]
                yield texts.index("".join(step.texts[1] for step in steps))

    async def run(load):
        async with (
            AsyncClient(server.address, retry_for=0) as client,
            aclosing(load(client)) as answers,
        ):
            async for version in answers:
                done[load, version] += 1
                if finished.is_set():
                    return
                await asyncio.sleep(0.02)

    publish(0)
    metrics, sizes, loads = free_address(), [], (short, in_parts, pipelined, generating)
    flags = "--config", tmp_path / "config", "--processes", 2, "--metrics-listen", metrics
    # A client would hide a failure by trying again, so here the first one fails the test.
    with (
        serving(*flags) as server,
        patch("tokenwire.client._async.error_of", AssertionError),
    ):
        async with asyncio.TaskGroup() as group:
            for load in loads * 2:
                group.create_task(run(load))
            for number in range(1, RELOADS + 1):
                await asyncio.to_thread(publish, number)
                await until(lambda n=number: metric(metrics, "reloads_total", outcome="ok") == n)
                sizes.append(metric(metrics, "process_resident_memory_bytes"))
            finished.set()
        assert metric(metrics, "worker_restarts_total") == 0
    assert len(done) == 2 * len(loads)
    # The peaks, since a reading is low only if it happens to come after the old version is freed.
    assert max(sizes[-6:]) < 1.12 * max(sizes[2:8]), sizes
