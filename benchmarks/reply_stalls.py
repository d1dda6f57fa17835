"""How long a reply's largest inputs keep a server from answering other calls. Prints Markdown."""

import asyncio
import json
import tempfile
import time
from pathlib import Path

import grpc
import uvloop

from tests.engine.chat.support import TRL, write_model
from tests.engine.replies.support import TOOLS, tagged
from tests.serving import serving
from tokenwire.engine import Tokenizer
from tokenwire.v1 import tokenizer_pb2 as pb
from tokenwire.v1.tokenizer_pb2_grpc import TokenizerServiceStub

_MOST_TOOLS_BYTES, _SEQUENCES = 1 << 20, 64


def filled(make):
    """Return the JSON of `make(count)`, with about the largest count that the server allows."""
    size = len(json.dumps(make(20_000), separators=(",", ":")))
    return json.dumps(make(19_000 * _MOST_TOOLS_BYTES // size), separators=(",", ":"))


def one_tool(parameters):
    return [{"name": "write", "parameters": parameters}]


def loads():
    """Return each load's tools and reply, by its name."""
    usual, short = json.dumps(TOOLS), "</think>" + tagged("body", "1")
    array = str(list(range(60_000)))
    return {
        "Nothing large": (usual, short),
        "1 MiB of empty tools": (filled(lambda count: [{}] * count), short),
        "1 MiB of small tools": (filled(lambda n: [{"name": f"{k:06}"} for k in range(n)]), short),
        "1 MiB of one tool's keys": (
            filled(lambda n: one_tool({"properties": {f"{k:06}": {} for k in range(n)}})),
            short,
        ),
        "1 MiB of nested schemas": (
            filled(
                lambda n: one_tool({"properties": {f"{k:06}": {"items": {}} for k in range(n)}})
            ),
            short,
        ),
        "1 MiB of one key's alternatives": (
            filled(lambda n: one_tool({"properties": {"body": {"anyOf": [[[[]]]] * n}}})),
            short,
        ),
        "An array of 60,000 numbers": (usual, "</think>" + tagged("lines", array)),
        "That call, in unclosed reasoning": (usual, tagged("lines", array)),
        "14,000 arrays, in one more key": (
            usual,
            "</think>" + tagged("arguments", f'{{"lines": {[[]] * 14_000}}}'),
        ),
    }


def alone(config, ids):
    return [
        pb.DecodeBatchStreamRequest(
            opens=[{"config": config}], sequence_ids=[0], counts=[len(ids)], ids=ids
        )
    ]


def in_lock_step(config, ids):
    """Give the last id of many sequences in one step, so that all their work comes at once."""
    keys = range(_SEQUENCES)
    opens = [{"sequence_id": key, "config": config} for key in keys]
    counts = [len(ids) - 1] * _SEQUENCES
    return [
        pb.DecodeBatchStreamRequest(
            opens=opens, sequence_ids=keys, counts=counts, ids=ids[:-1] * _SEQUENCES
        ),
        pb.DecodeBatchStreamRequest(sequence_ids=keys, ids=ids[-1:] * _SEQUENCES),
    ]


async def longest_wait(address, steps):
    """Send the steps, and return the longest that a small call took meanwhile, in milliseconds."""
    async with grpc.aio.insecure_channel(address) as one, grpc.aio.insecure_channel(address) as two:
        other, waits = TokenizerServiceStub(two), [0.0]
        await other.Decode(pb.DecodeRequest())

        async def read():
            return [each async for each in TokenizerServiceStub(one).DecodeBatchStream(steps)]

        reading = asyncio.create_task(read())
        while not reading.done():
            start = time.perf_counter()
            await other.Decode(pb.DecodeRequest())
            waits.append(time.perf_counter() - start)
        assert reading.result()[-1].finishes[0].reason == pb.FINISH_REASON_CLOSED
        return max(waits) * 1000


async def measure(folder):
    tokenizer = Tokenizer.from_pretrained(folder)
    prompt = tokenizer.encode_chat([{"role": "user", "content": "Hello"}]).tolist()
    print("| While a reply is read with | Another call waits at most, ms |\n|---|--:|")
    with serving("--tokenizer", folder) as (address, _):
        for name, (tools, text) in loads().items():
            config = pb.DecodeConfig(prompt_ids=prompt, chat={"tools_json": tools})
            ids = tokenizer.encode_ids(text).tolist()
            print(f"| {name} | {await longest_wait(address, alone(config, ids)):.0f} |")
        config = pb.DecodeConfig(prompt_ids=prompt, chat={"tools_json": json.dumps(TOOLS)})
        text = "</think>" + tagged("body", "a" + "\n<parameter=force>" * 100 + "\n</parameter>@")
        steps = in_lock_step(config, tokenizer.encode_ids(text.partition("@")[0] + "b").tolist())
        name = f"{_SEQUENCES} files that each quote 100 keys"
        print(f"| {name} | {await longest_wait(address, steps):.0f} |")


def main():
    with tempfile.TemporaryDirectory() as name:
        uvloop.run(measure(write_model(Path(name), TRL["qwen3_5_think"].read_text("utf-8"))))


if __name__ == "__main__":
    main()
