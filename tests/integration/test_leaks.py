"""What a server still holds once its streams have ended."""

import asyncio
import json
import signal
from pathlib import Path

from tests.server.support import byte_model, exchange, stub_for
from tests.serving import free_address, metric, serving, until
from tokenwire.v1 import tokenizer_pb2 as pb

One, Step = pb.DecodeStreamRequest, pb.DecodeBatchStreamRequest


async def generate(stub, number):
    """A stream that is finished, cancelled, or abandoned along with its connection."""
    config = {"stop_strings": ["0" * 1000, "1" * 1000]}
    if number % 2:
        call, request = stub.DecodeStream(), One(config=config, ids=b"0")
    else:
        call, request = stub.DecodeBatchStream(), Step(opens=[{"config": config}])
    await exchange(call, request)
    if number % 3 == 0:
        await call.done_writing()
        await call.read()
    elif number % 3 == 1:
        call.cancel()
    return call


async def test_10_000_streams_leave_nothing_behind(tmp_path):
    metrics, census = free_address(), tmp_path / "census"
    env = {"PYTHONPATH": str(Path(__file__).with_name("census")), "CENSUS": str(census)}

    async def take_census():
        census.unlink(missing_ok=True)
        server.process.send_signal(signal.SIGUSR1)
        await until(census.exists)
        return json.loads(census.read_text())

    async def run(count):
        ended = metric(metrics, "calls_total") + count
        for first in range(0, count, 250):
            async with stub_for(server.address) as stub:
                await asyncio.gather(*(generate(stub, n) for n in range(first, first + 250)))
        await until(lambda: metric(metrics, "calls_total") == ended)
        assert metric(metrics, "open_sequences") == 0
        # One can catch a connection before it is freed. A leak shows in them all.
        return min([await take_census() for _ in range(3)], key=lambda each: each["malloc_bytes"])

    flags = "--tokenizer", byte_model(tmp_path / "model"), "--metrics-listen", metrics
    with serving(*flags, env=env) as server:
        before, after = await run(2000), await run(10_000)
    assert after["objects"] == before["objects"]
    assert after["python_blocks"] - before["python_blocks"] < 500
    # gRPC keeps about 30 bytes a stream. A failed send on each that is cut off would add 75.
    assert after["malloc_bytes"] - before["malloc_bytes"] < 60 * 10_000
