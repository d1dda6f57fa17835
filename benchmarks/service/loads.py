"""What the service benchmarks send."""

import asyncio
import time
from typing import NamedTuple

from tokenwire.v1 import tokenizer_pb2 as pb

CONFIG = pb.DecodeConfig(stop_strings=["\nUser:", "</answer>", "<|end|>", " Observation:"])
OFFSETS = pb.EncodeOptions(fields=[pb.FIELD_OFFSETS], offset_unit=pb.OFFSET_UNIT_CHAR)


class Material(NamedTuple):
    documents: list[str]
    ids: list[int]


def batch(texts, options=None):
    return pb.EncodeBatchRequest(inputs=[pb.Input(text=text) for text in texts], options=options)


async def batches(stub, material, options=None):
    for at in range(0, len(material.documents), 128):
        await stub.EncodeBatch(batch(material.documents[at : at + 128], options))


async def prompts(stub, material):
    async def caller(first):
        for text in material.documents[first::32] * 8:
            await stub.Encode(pb.EncodeRequest(input=pb.Input(text=text[:200])))

    await asyncio.gather(*map(caller, range(32)))


async def generate(stub, ids, waits=None):
    """One sequence in lock step. Each wait for a reply is added to `waits`."""
    call = stub.DecodeStream()
    for index, token in enumerate(ids):
        start = time.perf_counter()
        await call.write(pb.DecodeStreamRequest(config=None if index else CONFIG, ids=[token]))
        await call.read()
        if waits is not None:
            waits.append(time.perf_counter() - start)
    call.cancel()


async def generations(stub, material):
    await asyncio.gather(
        *(generate(stub, material.ids[at : at + 200]) for at in range(0, 6400, 200))
    )


async def steps(stub, material, sequences=256, count=2000):
    call = stub.DecodeBatchStream()
    keys, spacing = range(sequences), (len(material.ids) - count) // sequences
    opens = [{"sequence_id": key, "config": CONFIG} for key in keys]
    for step in range(count):
        ids = material.ids[step::spacing][:sequences]
        await call.write(pb.DecodeBatchStreamRequest(opens=opens, sequence_ids=keys, ids=ids))
        await call.read()
        opens = []
    call.cancel()
