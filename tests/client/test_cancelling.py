"""The HTTP port closes a connection at its 201st cancellation, and our clients never get there."""

import asyncio
import contextlib
from unittest import mock

import grpc
import psutil
import pytest

from tests.server.support import byte_model
from tests.serving import free_address, metric, serving, until
from tokenwire.client import AsyncClient, Client, DeadlineExceededError, FailedPreconditionError

CHAT = [{"role": "user", "content": "hi"}]
RUNAWAY = {"spin": 99999}
MODULE = "tokenwire.client._connections"


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    metrics, model = free_address(), byte_model(tmp_path_factory.mktemp("cancelling") / "model")
    with serving("--tokenizer", model, "--metrics-listen", metrics, http=True) as (address, _):
        yield address, lambda *name, **labels: metric(metrics, *name, **labels)


@contextlib.asynccontextmanager
async def bystander(web):
    """A client with a stream that must not notice what the block does.

    A stream whose connection was closed would resume unseen, so the server's count has to tell.
    """
    address, read = web
    await until(lambda: read("open_sequences") == 0)
    async with AsyncClient(address) as client, client.decode_stream() as stream:
        assert await stream.step(120) == "x"
        yield client
        await until(lambda: read("open_sequences") <= 1 and read("queue_bytes") == 0)
        assert read("open_sequences") == 1
        assert await stream.step(121) == "y"


@pytest.mark.sweep
async def test_streams_that_are_abandoned_one_by_one(web):
    async with bystander(web) as client:
        for _ in range(450):
            async with client.decode_stream() as abandoned:
                assert await abandoned.step(120) == "x"


async def test_streams_that_are_abandoned_together(web):
    async with bystander(web) as client, contextlib.AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(client.decode_stream()) for _ in range(450)]
        assert await asyncio.gather(*(each.step(120) for each in streams)) == ["x"] * 450


@pytest.mark.sweep
async def test_calls_that_are_cancelled_together(web):
    async with bystander(web) as client:
        calls = [client.encode_chat(CHAT, template_kwargs=RUNAWAY) for _ in range(250)]
        together = asyncio.gather(*calls)
        await until(lambda: web[1]("queue_tasks") == 249)
        together.cancel()
        await asyncio.wait([together])


@pytest.mark.sweep
async def test_calls_that_time_out_together(web):
    async with bystander(web) as client:
        calls = [client.encode_chat(CHAT, template_kwargs=RUNAWAY, timeout=1) for _ in range(250)]
        errors = await asyncio.gather(*calls, return_exceptions=True)
        assert set(map(type, errors)) == {DeadlineExceededError}


@pytest.mark.sweep
async def test_the_blocking_client_replaces_its_connections_and_closes_the_old_ones(web):
    def connections():
        port = int(web[0].split(":")[1])
        sockets = psutil.Process().net_connections()
        return {each.laddr for each in sockets if each.raddr[1:] == (port,)}

    # gRPC keeps the socket of a closed channel until the collector has freed its calls.
    earlier = connections()
    with Client(web[0]) as client, client.decode_stream() as kept:
        assert kept.step(120) == "x"
        for _ in range(450):
            with client.decode_stream() as abandoned:
                assert abandoned.step(120) == "x"
        await until(lambda: web[1]("open_sequences") <= 1 and len(connections() - earlier) <= 2)
        assert web[1]("open_sequences") == 1


def test_old_cancellations_are_forgotten(web, monkeypatch):
    opened = mock.Mock(wraps=grpc.insecure_channel)
    monkeypatch.setattr(grpc, "insecure_channel", opened)
    monkeypatch.setattr(f"{MODULE}._MAX_CANCELLATIONS", 10)
    with Client(web[0]) as client, client.decode_stream() as kept:
        assert kept.step(120) == "x"
        for minute in range(3):
            monkeypatch.setattr(f"{MODULE}.monotonic", lambda minute=minute: 60 * minute)
            for _ in range(8):
                with client.decode_stream() as abandoned:
                    assert abandoned.step(120) == "x"
    assert opened.call_count == 1


def test_a_call_that_races_the_close_says_that_the_client_is_closed(web, monkeypatch):
    client = Client(web[0])
    # That is the last moment before the call starts.
    monkeypatch.setattr(
        f"{MODULE}.ConnectionLease.__enter__", lambda lease: client.close() or lease
    )
    with pytest.raises(FailedPreconditionError, match="the client is closed"):
        client.decode([120])
