"""Metrics, logs, reflection and keepalive pings."""

import asyncio
import json
import logging
import struct

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2

from tests.server.support import batch, channel_to, chat, exchange, failure, single
from tests.serving import metric, until
from tokenwire.server.errors import Code, status_of
from tokenwire.v1 import tokenizer_pb2 as pb


async def test_metrics_count_calls_tokens_and_sequences(server, stub):
    def read():
        return [
            metric(server.metrics, "calls_total", method="Encode", status="OK"),
            metric(server.metrics, "calls_total", method="Encode", status="NOT_FOUND"),
            metric(server.metrics, "call_seconds_bucket", method="Encode", le="+Inf"),
            metric(server.metrics, "call_seconds_count", method="Encode"),
            metric(server.metrics, "tokens_total", direction="encode"),
            metric(server.metrics, "tokens_total", direction="decode"),
            metric(server.metrics, "open_sequences"),
        ]

    await until(lambda: metric(server.metrics, "open_sequences") == 0)
    before = read()
    await stub.Encode(single("xyz"))
    await failure(stub.Encode(single("xyz", "nope")))
    await stub.EncodeBatch(batch(["x" * 100] * 1000))
    await stub.Decode(pb.DecodeRequest(ids=b"xy"))
    call = stub.DecodeStream()
    await exchange(call, pb.DecodeStreamRequest(ids=b"wxyz"))
    assert [new - old for new, old in zip(read(), before, strict=True)] == [
        1,
        1,
        2,
        2,
        100_003,
        6,
        1,
    ]


async def test_json_logs_name_each_tokenizer_and_hold_no_callers_text(server, stub):
    await failure(stub.Encode(single("private", "private")))
    await failure(stub.EncodeChat(chat("private", role="cat")))
    text = server.log.read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    logged = [
        (x["tokenizer"], x["fingerprint"], x["compiled"]) for x in lines if "fingerprint" in x
    ]
    listed = (await stub.ListTokenizers(pb.ListTokenizersRequest())).tokenizers
    assert logged == [(info.name, info.fingerprint, info.compiled) for info in listed]
    assert "private" not in text


def test_a_bug_shows_its_place_in_the_log_and_its_message_nowhere(caplog):
    text = "private"
    try:
        int(text)
    except ValueError as error:
        with caplog.at_level(logging.ERROR):
            status = status_of(error)
    (record,) = caplog.records
    assert status.code is Code.INTERNAL
    assert __file__ in record.traceback
    assert __file__ not in status.message
    assert text not in status.message + str(vars(record))


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
@pytest.mark.parametrize("member", ["", ".Encode"])
async def test_reflection_describes_the_service(server, member, version):
    name, own = "tokenwire.v1.TokenizerService", f"grpc.reflection.{version}.ServerReflection"
    symbols = name + member, own, "no.Such"
    requests = [reflection_pb2.ServerReflectionRequest(list_services="")]
    requests += [reflection_pb2.ServerReflectionRequest(file_containing_symbol=s) for s in symbols]
    async with channel_to(server.address) as channel:
        method = channel.stream_stream(f"/{own}/ServerReflectionInfo")
        call = method(request.SerializeToString() for request in requests)
        responses = [reflection_pb2.ServerReflectionResponse.FromString(raw) async for raw in call]
    listing, file, own_file, missing = responses
    assert own_file.file_descriptor_response.file_descriptor_proto
    assert missing.error_response.error_code == Code.NOT_FOUND
    assert {name, own, "grpc.health.v1.Health"} < {
        s.name for s in listing.list_services_response.service
    }
    proto = FileDescriptorProto.FromString(file.file_descriptor_response.file_descriptor_proto[0])
    assert len(proto.service[0].method) == 14


@pytest.mark.skipif(not hasattr(health_pb2, "HealthListRequest"), reason="grpcio is too old to ask")
async def test_health_lists_the_server_and_its_service(server):
    async with channel_to(server.address) as channel:
        health = health_pb2_grpc.HealthStub(channel)
        listed = (await health.List(health_pb2.HealthListRequest())).statuses
        assert {name: each.status for name, each in listed.items()} == dict.fromkeys(
            ["", "tokenwire.v1.TokenizerService"], health_pb2.HealthCheckResponse.SERVING
        )


async def test_health_knows_no_other_service(server):
    async with channel_to(server.address) as channel:
        health = health_pb2_grpc.HealthStub(channel)
        other = health_pb2.HealthCheckRequest(service="other")
        assert (await failure(health.Check(other)))[0] == "NOT_FOUND"
        watched = await health.Watch(other).read()
        assert watched.status == watched.SERVICE_UNKNOWN


@pytest.mark.sweep
async def test_frequent_keepalive_pings_do_not_close_the_connection(server):
    """In bare HTTP/2, to see each answer. By default gRPC hangs up at the fourth such ping."""
    settings, ping, goaway, ack = 4, 6, 7, 1

    def frame(kind, flags=0, payload=b""):
        return struct.pack(">IBI", len(payload) << 8 | kind, flags, 0) + payload

    reader, writer = await asyncio.open_connection(*server.address.split(":"))
    writer.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(settings) + frame(settings, ack))
    for _ in range(5):
        writer.write(frame(ping, 0, b"12345678"))
        kind = flags = None
        while (kind, flags) != (ping, ack):
            head, flags, _ = struct.unpack(">IBI", await reader.readexactly(9))
            await reader.readexactly(head >> 8)
            kind = head & 255
            assert kind != goaway
        await asyncio.sleep(1.05)
    writer.close()
