"""Measures a server with one worker on loopback, and prints Markdown tables."""

import argparse
import asyncio
import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import grpc
import uvloop
from huggingface_hub import hf_hub_download

from benchmarks import texts
from benchmarks.engine.contenders import REFERENCE
from benchmarks.service import loads
from benchmarks.service.loads import Material
from benchmarks.usage import cpu_seconds, peak_megabytes
from tests.serving import free_address, serving
from tokenwire.engine import Tokenizer
from tokenwire.v1 import tokenizer_pb2_grpc as rpc

_ROUNDS = 3
_NEWEST = "tokenizers 1.0.1"
# Each load, and the engine of the server that it is compared with.
_COSTS = {
    "EncodeBatch, ids": (loads.batches, _NEWEST),
    "EncodeBatch, offsets": (partial(loads.batches, options=loads.OFFSETS), REFERENCE),
    "Encode of 200 characters": (loads.prompts, _NEWEST),
    "DecodeStream, one id a message": (loads.generations, _NEWEST),
    "DecodeBatchStream, 1,000 steps of 256 sequences": (loads.steps, _NEWEST),
}


@contextlib.asynccontextmanager
async def _connected(address):
    async with grpc.aio.insecure_channel(
        address, [("grpc.max_receive_message_length", -1)]
    ) as link:
        await asyncio.wait_for(link.channel_ready(), 60)
        yield rpc.TokenizerServiceStub(link)


async def _cost(server, load, material) -> float:
    address, process = server
    async with _connected(address) as stub:
        before = cpu_seconds(process.pid)
        await load(stub, material)
        return cpu_seconds(process.pid) - before


@contextlib.contextmanager
def _floor(tokenizer: str, engine: str):
    address = free_address()
    command = [sys.executable, "-m", "benchmarks.service.floor", address, tokenizer, engine]
    with subprocess.Popen(command, env=os.environ | {"RAYON_NUM_THREADS": "1"}) as process:
        try:
            yield address, process
        finally:
            process.kill()


async def costs(tokenizer: str, material: Material) -> None:
    print("| Load | `--listen` | `--http-listen` | The other server |\n|---|--:|--:|--:|")
    size = len(material.ids) // _ROUNDS
    shares = [
        Material(material.documents[n::_ROUNDS], material.ids[n * size : (n + 1) * size])
        for n in range(_ROUNDS)
    ]
    for name, (load, engine) in _COSTS.items():
        http = free_address()
        with (
            serving("--tokenizer", tokenizer) as grpcio,
            serving("--tokenizer", tokenizer, "--http-listen", http) as (_, process),
            _floor(tokenizer, engine) as other,
        ):
            servers = grpcio, (http, process), other
            rounds = [[await _cost(each, load, share) for each in servers] for share in shares]
        *ours, theirs = map(min, zip(*rounds, strict=True))
        cells = " | ".join(f"{cost * 1e3:.0f} ({cost / theirs:.2f})" for cost in ours)
        print(f"| {name} | {cells} | {theirs * 1e3:.0f} |")


async def scaling(tokenizer: str, material: Material) -> None:
    some = material.documents[:500]  # repeated, so that only the size differs
    sized = {
        "One text of 2 million characters": lambda n, stub, _: stub.EncodeBatch(
            loads.batch(["".join(some * n)])
        ),
        "A batch of 500 texts": lambda n, stub, _: stub.EncodeBatch(loads.batch(some * n)),
        "256 open sequences": lambda n, stub, given: loads.steps(stub, given, 256 * n, 50),
        "2,560 open sequences": lambda n, stub, given: loads.steps(stub, given, 2560 * n, 50),
    }
    print("\n| Ten times | CPU time | Peak memory |\n|---|--:|--:|")
    for name, load in sized.items():
        figures = []
        for times in 1, 10:
            with serving("--tokenizer", tokenizer) as server:
                runs = [await _cost(server, partial(load, times), material) for _ in range(_ROUNDS)]
                figures.append((min(runs), peak_megabytes(server.process.pid)))
        cpu, memory = (large / small for small, large in zip(*figures, strict=True))
        print(f"| {name} | {cpu:.1f}x | {memory:.1f}x |")


async def stalls(tokenizer: str, material: Material) -> None:
    """The batches come from a thread and are never parsed, so that the client holds nothing up."""
    request = loads.batch(itertools.islice(itertools.cycle(material.documents), 2000))
    raw, durations, waits = request.SerializeToString(), [], []

    def send_batches(address):
        with grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)]) as link:
            for _ in range(40):
                start = time.perf_counter()
                link.unary_unary("/tokenwire.v1.TokenizerService/EncodeBatch")(raw)
                durations.append(time.perf_counter() - start)

    with serving("--tokenizer", tokenizer) as server:
        async with _connected(server.address) as stub:
            sending = asyncio.create_task(asyncio.to_thread(send_batches, server.address))
            while not sending.done():
                await loads.generate(stub, material.ids[len(waits) % 50_000 :][:200], waits)
            await sending
    p99, batch = statistics.quantiles(waits, n=100)[98], statistics.median(durations)
    print(f"\nA batch of {len(raw) / 1e6:.0f} MB takes {batch * 1e3:.0f} ms.", end=" ")
    print(f"Meanwhile the p99 of {len(waits):,} decode steps is {p99 * 1e3:.1f} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.service", description=__doc__)
    parser.add_argument("text", nargs="*", type=Path, help="default: Python's library source")
    parser.add_argument("--tokenizer", help="a tokenizer.json (default: gpt2's)")
    arguments = parser.parse_args()
    tokenizer = arguments.tokenizer or hf_hub_download("openai-community/gpt2", "tokenizer.json")
    columns = [texts.documents(texts.read(file)) for file in arguments.text or [None]]
    documents = [text for row in zip(*columns, strict=False) for text in row]
    ids = Tokenizer.from_file(tokenizer).encode_ids("".join(documents)).tolist()
    for measure in costs, scaling, stalls:
        uvloop.run(measure(tokenizer, Material(documents, ids)))


if __name__ == "__main__":
    main()
