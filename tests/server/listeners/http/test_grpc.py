"""gRPC over ASGI. The server's other tests run on this port too, with TEST_PORT=http."""

import asyncio
import struct

import grpc
import pytest

from tests.server.support import channel_to, exchange, failure, runaway, single, stub_for
from tests.serving import metric, until
from tokenwire.server.core.gate import Gate
from tokenwire.server.errors import Code, StatusError
from tokenwire.server.listeners.http.grpc import GrpcCaller
from tokenwire.server.settings import Settings
from tokenwire.server.telemetry.metrics import Metrics
from tokenwire.v1 import tokenizer_pb2 as pb


def framed(*messages):
    return b"".join(struct.pack(">?I", False, len(each)) + each for each in messages)


async def messages_in(chunks):
    events = [{"type": "http.request", "body": each, "more_body": True} for each in chunks]
    events.append({"type": "http.request"})

    async def receive():
        return events.pop(0)

    gate = Gate(Settings(max_request_bytes=100), None, Metrics())
    caller, messages = GrpcCaller({}, {}, receive, None, gate), []
    while (message := await caller.read()) is not None:
        messages.append(message)
    return messages


@pytest.mark.parametrize("size", range(1, 25))
async def test_messages_are_the_same_however_they_are_chunked(size):
    messages = [b"tea", b"", b"and biscuits", b"!"]
    data = framed(*messages)
    assert await messages_in(data[at : at + size] for at in range(0, len(data), size)) == messages


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (framed(b"tea")[:3], Code.INTERNAL),
        (framed(b"tea")[:-1], Code.INTERNAL),
        (framed(b"x" * 101)[:5], Code.RESOURCE_EXHAUSTED),
        (framed(b"x" * 101), Code.RESOURCE_EXHAUSTED),
        (b"\1" + framed(b"tea")[1:], Code.UNIMPLEMENTED),
    ],
)
async def test_a_bad_frame_is_a_status(data, code):
    with pytest.raises(StatusError) as caught:
        await messages_in([data])
    assert caught.value.code is code


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
async def test_a_compressed_message_is_limited_by_what_it_becomes(web, compression):
    async with stub_for(web.address) as stub:
        response = await stub.Encode(single("x" * 500_000), compression=compression)
        assert response.encoding.ids == [120] * 500_000
        too_large = stub.Encode(single("x" * 10**6), compression=compression)
        assert (await failure(too_large))[0] == "RESOURCE_EXHAUSTED"


async def test_a_status_carries_any_text(web):
    async with stub_for(web.address) as stub:
        assert "'茶 100%41'" in (await failure(stub.Encode(single("x", "茶 100%41"))))[1]
    async with channel_to(web.address) as channel:
        assert (await failure(channel.unary_unary("/a.B/C")(b"")))[0] == "UNIMPLEMENTED"


async def test_a_deadline_ends_the_call_on_the_server_too(web):
    def count():
        return metric(web.metrics, "calls_total", method="EncodeChat", status="DEADLINE_EXCEEDED")

    before = count()
    async with stub_for(web.address) as stub:
        assert (await failure(stub.EncodeChat(runaway(), timeout=0.3)))[0] == "DEADLINE_EXCEEDED"
    await until(lambda: count() > before)


@pytest.mark.sweep
async def test_a_stream_of_100_000_messages_survives(web):
    """In bare bytes, and with none waiting for the response to the last."""
    request = pb.DecodeStreamRequest(ids=b"x").SerializeToString()

    def converse():
        with grpc.insecure_channel(web.address) as channel:
            method = channel.stream_stream("/tokenwire.v1.TokenizerService/DecodeStream")
            return list(method(iter([request] * 100_000)))

    first, *responses, last = await asyncio.to_thread(converse)
    assert pb.DecodeStreamResponse.FromString(first).text == "x"  # with its fingerprint
    assert responses == [pb.DecodeStreamResponse(text="x").SerializeToString()] * 99_999
    assert pb.DecodeStreamResponse.FromString(last).finish.token_count == 100_000


@pytest.mark.sweep
async def test_a_stream_survives_idling_with_keepalive_pings(web):
    pings = ("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)
    async with stub_for(web.address, *pings, ("grpc.keepalive_timeout_ms", 1000)) as stub:
        call = stub.DecodeStream()
        await exchange(call, pb.DecodeStreamRequest(ids=b"x"))
        await asyncio.sleep(3)
        assert (await exchange(call, pb.DecodeStreamRequest(ids=b"y"))).text == "y"


@pytest.mark.sweep
async def test_a_thousand_streams_share_one_connection(web):
    async with stub_for(web.address) as stub:
        calls = [stub.DecodeStream() for _ in range(1000)]
        for text in "xy":
            request = pb.DecodeStreamRequest(ids=text.encode())
            responses = await asyncio.gather(*(exchange(call, request) for call in calls))
            assert {response.text for response in responses} == {text}
        assert metric(web.metrics, "open_sequences") == 1000
        for call in calls:  # an older grpcio leaves them open when their channel closes
            call.cancel()
    await until(lambda: metric(web.metrics, "open_sequences") == 0)
