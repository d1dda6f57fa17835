"""Responses that their callers do not read are bounded together, on every protocol."""

import asyncio
import contextlib
import json
import socket
from types import SimpleNamespace

import grpc
import pytest

from tests.server.support import LONG, LONG_TEXT, channel_to, exchange, failure, stub_for
from tests.serving import free_address, metric, serving, until
from tests.sweeps import sampled
from tests.web import ask
from tokenwire.v1 import tokenizer_pb2 as pb
from tokenwire.v1.tokenizer_pb2_grpc import TokenizerServiceStub

# Their text has 20 MB, which is more than sockets and flow-control windows take in.
IDS = [LONG] * 100_000
TEXT = LONG_TEXT * len(IDS)
SERVICE = "/tokenwire.v1.TokenizerService/"
NO_READING_AHEAD = "grpc.http2.bdp_probe", 0


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    """It has room for one unread response of that size."""
    web, metrics, log = free_address(), free_address(), tmp_path_factory.mktemp("unread") / "log"
    flags = "--tokenizer", model, "--metrics-listen", metrics, "--max-queue-bytes", "30MB"
    with serving(*flags, "--http-listen", web, log=log, http=False) as (address, _):
        yield SimpleNamespace(
            grpc=address, http=web, unread=lambda: metric(metrics, "unread_bytes")
        )
    assert "Traceback" not in log.read_text()


@contextlib.asynccontextmanager
async def deaf_call(address, method):
    if method == "/detokenize":
        body = json.dumps({"tokens": IDS}).encode()
        head = b"POST /detokenize HTTP/1.1\r\nhost: a\r\ncontent-length: %d\r\n\r\n" % len(body)
        with socket.create_connection(address.split(":")) as link:
            link.sendall(head + body)
            yield
        return
    request = getattr(pb, f"{method}Request")(ids=IDS).SerializeToString()
    async with channel_to(address, NO_READING_AHEAD) as channel:
        call = channel.stream_stream(SERVICE + method)(iter([request]))
        yield
        call.cancel()


@pytest.mark.parametrize(
    ("port", "method"),
    sampled(
        [
            ("grpc", "Decode"),
            ("grpc", "DecodeStream"),
            ("http", "Decode"),
            ("http", "DecodeStream"),
            ("http", "/detokenize"),
        ],
        every=4,
    ),
)
async def test_an_unread_response_holds_its_room_until_its_caller_leaves(server, port, method):
    large = pb.DecodeRequest(ids=IDS)
    async with stub_for(server.grpc) as stub:
        async with deaf_call(getattr(server, port), method):
            await until(lambda: server.unread() >= len(TEXT))
            code, message = await failure(stub.Decode(large))
            assert (code, "--max-queue-bytes" in message) == ("RESOURCE_EXHAUSTED", True)
            assert ask(server.http, "/detokenize", {"tokens": IDS}).status == 429
            assert (await stub.Decode(pb.DecodeRequest(ids=IDS[:9000]))).text == LONG_TEXT * 9000
        await until(lambda: server.unread() == 0)
        assert (await stub.Decode(large)).text == TEXT
    await until(lambda: server.unread() == 0)


@pytest.mark.parametrize("port", ["grpc", "http"])
async def test_a_response_that_has_been_read_holds_nothing(server, port):
    async with stub_for(getattr(server, port)) as stub:
        call = stub.DecodeStream()
        assert (await exchange(call, pb.DecodeStreamRequest(ids=IDS))).text == TEXT
        await until(lambda: server.unread() == 0)
        assert (await stub.Decode(pb.DecodeRequest(ids=IDS))).text == TEXT
        call.cancel()
    await until(lambda: server.unread() == 0)
    assert ask(server.http, "/detokenize", {"tokens": IDS}).body == {"prompt": TEXT}
    await until(lambda: server.unread() == 0)


@pytest.mark.sweep
async def test_a_stream_runs_ahead_of_its_reader_by_only_a_share_of_the_room(server):
    request = pb.EncodeStreamRequest(inputs=[{}], options={"padding": {"length": 5_000_000}})
    async with stub_for(server.grpc, NO_READING_AHEAD) as stub, asyncio.timeout(60):
        call = stub.EncodeStream(iter([request] * 3))
        for _ in range(3):
            await until(server.unread)
            await asyncio.sleep(0.2)
            assert server.unread() < 21_000_000
            assert len((await call.read()).encodings[0].ids) == 5_000_000
    await until(lambda: server.unread() == 0)


@pytest.mark.sweep
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("method", ["Decode", "DecodeStream"])
async def test_a_caller_who_never_reads_is_cut_off_and_no_other_is(model, host, method):
    metrics, address = free_address(), free_address().replace("127.0.0.1", host)
    flags = "--tokenizer", model, "--metrics-listen", metrics, "--idle-timeout", 0.5
    with serving(*flags, address=address, http=False):
        async with channel_to(address) as channel:
            decode = TokenizerServiceStub(channel).Decode
            assert (await decode(pb.DecodeRequest(ids=IDS))).text == TEXT
            async with deaf_call(address, method):
                await until(lambda: metric(metrics, "unread_bytes") >= len(TEXT))
                await until(lambda: metric(metrics, "unread_bytes") == 0)
            assert channel.get_state() is grpc.ChannelConnectivity.READY
