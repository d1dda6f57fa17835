"""What it costs a server to read replies, and what a multiplexer saves it. Prints Markdown."""

import argparse
import asyncio
import json
import tempfile
import time
from pathlib import Path

import grpc
import uvloop
from huggingface_hub import hf_hub_download

from benchmarks import texts
from benchmarks.service.loads import CONFIG
from benchmarks.usage import cpu_seconds
from tests.engine.chat.support import TOOLS, TRL
from tests.serving import serving
from tokenwire.client import AsyncClient
from tokenwire.engine import Tokenizer
from tokenwire.v1 import tokenizer_pb2 as pb
from tokenwire.v1.tokenizer_pb2_grpc import TokenizerServiceStub

_ROUNDS, _SEQUENCES, _STEPS, _TASKS = 4, 256, 1000, 48
_CALL = '<tool_call>\n{"name": "brew", "arguments": {"leaf": "'


async def lock_step(address, prompt, ids, is_read):
    config = pb.DecodeConfig(prompt_ids=prompt, stop_strings=CONFIG.stop_strings)
    if is_read:
        config.chat.tools_json = json.dumps(TOOLS)
    keys, spacing = range(_SEQUENCES), (len(ids) - _STEPS) // _SEQUENCES
    opens = [{"sequence_id": key, "config": config} for key in keys]
    async with grpc.aio.insecure_channel(address) as channel:
        call = TokenizerServiceStub(channel).DecodeBatchStream()
        for step in range(_STEPS):
            column = ids[step::spacing][:_SEQUENCES]
            await call.write(
                pb.DecodeBatchStreamRequest(opens=opens, sequence_ids=keys, ids=column)
            )
            await call.read()
            opens = []
    return _STEPS * _SEQUENCES


async def tasks(address, ids, is_multiplexed):
    async def generate(streams, run):
        async with streams.decode_chat_stream(tools=TOOLS) as stream:
            for id in run:
                await stream.step(id)

    async with AsyncClient(address) as client, client.multiplexer() as multiplexer:
        streams = multiplexer if is_multiplexed else client
        await asyncio.gather(*(generate(streams, ids[n * 200 :][:200]) for n in range(_TASKS)))
    return _TASKS * 200


def in_library(tokenizer, prompt, ids, is_read):
    options = {"prompt_ids": prompt, "stop_strings": CONFIG.stop_strings[:]}
    opened = tokenizer.decode_chat_stream if is_read else tokenizer.decode_stream
    step, start = opened(**options, **{"tools": TOOLS} if is_read else {}).step, time.process_time()
    for id in ids:
        step(id)
    return (time.process_time() - start) / len(ids) * 1e6


async def measure(folder, text):
    tokenizer = Tokenizer.from_pretrained(folder)
    for stop in CONFIG.stop_strings:
        text = text.replace(stop, "")
    ids = tokenizer.encode_ids(text).tolist()
    # With no quote or backslash, a sequence can start anywhere in it.
    bare = tokenizer.encode_ids(" ".join(text.replace("\\", "").replace('"', "").split())).tolist()
    prompt = tokenizer.encode_chat([{"role": "user", "content": "Hello"}]).tolist()
    loads = {
        "Plain text": (prompt, ids, False),
        "Content": (prompt, ids, True),
        "Reasoning": ([*prompt, *tokenizer.encode_ids("<think>")], ids, True),
        "A call's argument": ([*prompt, *tokenizer.encode_ids(_CALL)], bare, True),
    }

    with serving("--tokenizer", folder) as (address, process):

        async def cost(load, *arguments):
            before = cpu_seconds(process.pid)
            count = await load(address, *arguments)
            return (cpu_seconds(process.pid) - before) / count * 1e6

        print("| A token of | Server, first round | Server | Library |\n|---|--:|--:|--:|")
        for name, load in loads.items():
            served = [await cost(lock_step, *load) for _ in range(_ROUNDS)]
            local = min(in_library(tokenizer, *load) for _ in range(_ROUNDS))
            print(f"| {name} | {served[0]:.2f} | {min(served):.2f} | {local:.2f} |")
        for name, is_multiplexed in ("a stream each", False), ("one multiplexer", True):
            least = min([await cost(tasks, ids, is_multiplexed) for _ in range(_ROUNDS)])
            print(f"\n{_TASKS} tasks with {name}: {least:.0f} µs of the server's CPU a token")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replies", description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, help="default: Python's library source")
    text = texts.read(parser.parse_args().text)[:1_000_000]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tokenizer.json").symlink_to(
            hf_hub_download("openai-community/gpt2", "tokenizer.json")
        )
        (folder / "chat_template.jinja").symlink_to(TRL["qwen3"])
        uvloop.run(measure(folder, text))


if __name__ == "__main__":
    main()
