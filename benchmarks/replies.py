"""What it costs a server to read replies, and what a multiplexer saves it. Prints Markdown."""

import argparse
import asyncio
import json
import tempfile
import time
from functools import partial
from pathlib import Path

import grpc
import uvloop
from huggingface_hub import hf_hub_download

from benchmarks import texts
from benchmarks.service.loads import new_config
from benchmarks.usage import cpu_seconds
from tests.engine.chat.support import TOOLS, TRL
from tests.serving import serving
from tokenwire.client import AsyncClient
from tokenwire.engine import Tokenizer
from tokenwire.v1 import tokenizer_pb2 as pb
from tokenwire.v1.tokenizer_pb2_grpc import TokenizerServiceStub

_ROUNDS, _SEQUENCES, _STEPS, _TASKS = 3, 256, 1000, 48
_CALL = '<tool_call>\n{"name": "brew", "arguments": {"leaf": "'


async def lock_step(address, prompt, runs, is_read):
    keys, opens = range(len(runs)), []
    for key in keys:
        opens.append({"sequence_id": key, "config": (config := new_config())})
        config.prompt_ids[:] = prompt
        if is_read:
            config.chat.tools_json = json.dumps(TOOLS)
    async with grpc.aio.insecure_channel(address) as channel:
        call = TokenizerServiceStub(channel).DecodeBatchStream()
        for column in zip(*runs, strict=True):
            await call.write(
                pb.DecodeBatchStreamRequest(opens=opens, sequence_ids=keys, ids=column)
            )
            assert not (await call.read()).finishes
            opens = []
    return _STEPS * _SEQUENCES


async def tasks(address, prompt, runs, is_multiplexed):
    async def generate(streams, run):
        async with streams.decode_chat_stream(prompt_ids=prompt, tools=TOOLS) as stream:
            for id in run:
                await stream.step(id)

    async with AsyncClient(address) as client, client.multiplexer() as multiplexer:
        streams = multiplexer if is_multiplexed else client
        await asyncio.gather(*(generate(streams, run[:200]) for run in runs[:_TASKS]))
    return _TASKS * 200


def in_library(tokenizer, prompt, runs, is_read):
    opened = (
        partial(tokenizer.decode_chat_stream, tools=TOOLS) if is_read else tokenizer.decode_stream
    )
    steps = [opened(prompt_ids=prompt, stop_strings=new_config().stop_strings).step for _ in runs]
    start = time.process_time()
    for step, run in zip(steps, runs, strict=True):
        for id in run:
            step(id)
    return (time.process_time() - start) / (_STEPS * _SEQUENCES) * 1e6


def rounds_of(tokenizer, text, spell):
    """Return the ids of each sequence of each round. No two have the same text."""
    size = len(text) // (_ROUNDS * _SEQUENCES)
    parts = (text[n * size : (n + 1) * size] for n in range(_ROUNDS * _SEQUENCES))
    runs = [tokenizer.encode_ids(spell(part))[:_STEPS].tolist() for part in parts]
    if min(map(len, runs)) < _STEPS:
        raise SystemExit(f"the text is too short for {len(runs)} sequences of {_STEPS} tokens")
    return [runs[n::_ROUNDS] for n in range(_ROUNDS)]


async def served(folder, load, prompt, rounds, option):
    """Return the least of a new server's CPU microseconds a token."""
    costs = []
    with serving("--tokenizer", folder) as (address, process):
        for runs in rounds:
            before = cpu_seconds(process.pid)
            count = await load(address, prompt, runs, option)
            costs.append((cpu_seconds(process.pid) - before) / count * 1e6)
    return min(costs)


async def measure(folder, text):
    tokenizer = Tokenizer.from_pretrained(folder)
    as_is = rounds_of(tokenizer, text, str)
    in_string = rounds_of(tokenizer, text, lambda part: json.dumps(part, ensure_ascii=False)[1:-1])
    prompt = tokenizer.encode_chat([{"role": "user", "content": "Hello"}]).tolist()
    loads = {
        "Plain text": (prompt, as_is, False),
        "Content": (prompt, as_is, True),
        "Reasoning": ([*prompt, *tokenizer.encode_ids("<think>")], as_is, True),
        "A call's argument": ([*prompt, *tokenizer.encode_ids(_CALL)], in_string, True),
    }
    print("| A token of | Server | Library |\n|---|--:|--:|")
    for name, (start, rounds, is_read) in loads.items():
        tokenizer = Tokenizer.from_pretrained(folder)
        local = min(in_library(tokenizer, start, runs, is_read) for runs in rounds)
        remote = await served(folder, lock_step, start, rounds, is_read)
        print(f"| {name} | {remote:.2f} | {local:.2f} |")
    for name, is_multiplexed in ("a stream each", False), ("one multiplexer", True):
        least = await served(folder, tasks, prompt, as_is, is_multiplexed)
        print(f"\n{_TASKS} tasks with {name}: {least:.0f} µs of the server's CPU a token")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replies", description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, help="default: Python's library source")
    text = texts.read(parser.parse_args().text)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tokenizer.json").symlink_to(
            hf_hub_download("openai-community/gpt2", "tokenizer.json")
        )
        (folder / "chat_template.jinja").symlink_to(TRL["qwen3"])
        uvloop.run(measure(folder, text))


if __name__ == "__main__":
    main()
