import asyncio

import pytest

from tokenwire.server.core.queue_bytes import QueueBytes
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.listeners.grpcio import arrivals


async def test_stalled_large_requests_refuse_others_but_for_a_sample(monkeypatch):
    now = 1000.0
    monkeypatch.setattr(arrivals, "monotonic", lambda: now)
    receive, never = arrivals.Arrivals(QueueBytes(1000).arriving).receive, asyncio.Queue().get
    await receive(lambda: asyncio.sleep(0, bytes(16_000)))
    *stalled, sample = [asyncio.create_task(receive(never)) for _ in range(33)]
    await asyncio.sleep(0)
    with pytest.raises(StatusError) as refused:
        await receive(never)
    assert (sample.done(), refused.value.code) == (False, Code.RESOURCE_EXHAUSTED)
    now += 0.3
    assert await receive(lambda: asyncio.sleep(0, b"a")) == b"a"
    for task in sample, *stalled:
        task.cancel()
