"""What the service benchmarks send."""

import asyncio
import itertools
import time
from typing import NamedTuple

from benchmarks import texts
from tokenwire.v1 import tokenizer_pb2 as pb

_SEQUENCE_NUMBERS = itertools.count()
OFFSETS = pb.EncodeOptions(fields=[pb.FIELD_OFFSETS], offset_unit=pb.OFFSET_UNIT_CHAR)


class Material(NamedTuple):
    documents: list[str]
    ids: list[int]


def new_config():
    """No two have the same stop strings."""
    return pb.DecodeConfig(stop_strings=texts.stop_strings(next(_SEQUENCE_NUMBERS)))


def batch(documents, options=None):
    return pb.EncodeBatchRequest(inputs=[{"text": text} for text in documents], options=options)


async def batches(stub, material, options=None):
    for at in range(0, len(material.documents), 128):
        await stub.EncodeBatch(batch(material.documents[at : at + 128], options))


async def prompts(stub, material):
    async def caller(first):
        for text in material.documents[first::32]:
            for at in range(0, 1600, 200):
                await stub.Encode(pb.EncodeRequest(input=pb.Input(text=text[at : at + 200])))

    await asyncio.gather(*map(caller, range(32)))


async def generate(stub, ids, waits=None):
    """One sequence in lock step. Each wait for a reply is added to `waits`."""
    call = stub.DecodeStream()
    for index, token in enumerate(ids):
        start = time.perf_counter()
        await call.write(
            pb.DecodeStreamRequest(config=None if index else new_config(), ids=[token])
        )
        await call.read()
        if waits is not None:
            waits.append(time.perf_counter() - start)
    call.cancel()


async def generations(stub, material):
    await asyncio.gather(
        *(generate(stub, material.ids[at : at + 200]) for at in range(0, 6400, 200))
    )


async def steps(stub, material, sequences=256, count=1000):
    """The sequences overlap only if there are too few ids for each to have its own."""
    call = stub.DecodeBatchStream()
    keys, spacing = range(sequences), (len(material.ids) - count) // (sequences - 1)
    opens = [{"sequence_id": key, "config": new_config()} for key in keys]
    for step in range(count):
        ids = material.ids[step : step + spacing * sequences : spacing]
        await call.write(pb.DecodeBatchStreamRequest(opens=opens, sequence_ids=keys, ids=ids))
        await call.read()
        opens = []
    call.cancel()
