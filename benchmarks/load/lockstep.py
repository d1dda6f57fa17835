"""Decodes as a generation loop does: send a step, wait for its text, send the next.

ghz times only whole calls, never waits between messages and reads no reply. This driver times each
token, and checks every sequence's text against `Decode`.
"""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from benchmarks import texts
from tokenwire.client import AsyncClient

from .ghz import Report

TOKENS = 128  # a generation
CONNECTIONS = 8
_NUMBERS = itertools.count()
TEXT = "Answer:\n\nUse a </b> tag 🍵, 日本語でも. " + texts.read(None)[:3_000_000]

# Decodes some sequences, noting each step's seconds in the list, and returns their texts.
Generate = Callable[[AsyncClient, list[list[int]], list[float]], Awaitable[list[str]]]


async def alone(client: AsyncClient, sequences: list[list[int]], steps: list[float]) -> list[str]:
    """One sequence on a DecodeStream."""
    (ids,) = sequences
    text = ""
    async with client.decode_stream(stop_strings=texts.stop_strings(next(_NUMBERS))) as stream:
        await stream.step([])  # opening is not a token's cost
        for token in ids:
            start = time.perf_counter()
            text += await stream.step(token)
            steps.append(time.perf_counter() - start)
        return [text + await stream.close()]


async def together(
    client: AsyncClient, sequences: list[list[int]], steps: list[float]
) -> list[str]:
    """Many sequences on a DecodeBatchStream."""
    async with client.decode_batch_stream() as batch:
        keys = range(len(sequences))
        for key in keys:
            batch.open(key, stop_strings=texts.stop_strings(next(_NUMBERS)))
        await batch.step({})
        replies = []
        for column in zip(*sequences, strict=True):
            start = time.perf_counter()
            replies.append(await batch.step(dict(enumerate(column))))
            steps.append(time.perf_counter() - start)
        replies.append(await batch.close(*keys))
    return ["".join(reply.texts[key] for reply in replies) for key in keys]


async def lockstep(
    address: str, seconds: float, generate: Generate, streams: int, width: int
) -> Report:
    """Keep `streams` streams of `width` sequences busy. The report counts tokens."""
    async with AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(AsyncClient(address))
            for _ in range(min(streams, CONNECTIONS))
        ]
        ids = (await clients[0].encode(TEXT)).ids
        starts = itertools.cycle(range(0, len(ids) - TOKENS, TOKENS))
        generated: list[tuple[list[list[int]], list[str]]] = []
        steps: list[float] = []
        start = time.perf_counter()

        async def repeat(client: AsyncClient) -> None:
            while time.perf_counter() - start < seconds:
                sequences = [ids[at : at + TOKENS] for at in itertools.islice(starts, width)]
                generated.append((sequences, await generate(client, sequences, steps)))

        async with asyncio.TaskGroup() as group:
            for index in range(streams):
                group.create_task(repeat(clients[index % len(clients)]))
        elapsed = time.perf_counter() - start
        for sequences, streamed in generated:
            if streamed != await clients[0].decode_batch(sequences):
                raise RuntimeError("a stream's text differs from Decode's")
    return Report({"OK": len(steps)}, len(steps) * width / elapsed, steps)
