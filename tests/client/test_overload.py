"""A client tells a busy server from an oversized request, though both have one status."""

import asyncio

import pytest

from tests.server.support import byte_model
from tests.serving import free_address, metric, serving, until
from tokenwire.client import AsyncClient, ResourceExhaustedError

CHAT = [{"role": "user", "content": "hi " * 1000}]


@pytest.mark.parametrize("http", [False, pytest.param(True, marks=pytest.mark.sweep)])
async def test_only_an_oversized_request_is_too_large(tmp_path, http):
    metrics = free_address()
    flags = "--tokenizer", byte_model(tmp_path), "--workers", 1, "--metrics-listen", metrics
    limits = "--max-queue-bytes", 1, "--max-request-bytes", "1MiB"
    with serving(*flags, *limits, "--chat-timeout", 600, http=http) as server:
        async with AsyncClient(server.address) as client:
            with pytest.raises(ResourceExhaustedError) as oversized:
                await client.encode("a" * (2 << 20))
            endless = asyncio.create_task(client.encode_chat(CHAT, template_kwargs={"spin": 99999}))
            await until(lambda: metric(metrics, "queue_bytes"))
            with pytest.raises(ResourceExhaustedError, match="busy") as busy:
                await client.encode("a" * (1 << 19))
            limit = (await client.get_tokenizer()).max_request_bytes
            endless.cancel()
            await asyncio.wait([endless])
        server.process.kill()
        server.process.wait()
    assert 0 < busy.value.request_bytes < limit == 2**20 < oversized.value.request_bytes
