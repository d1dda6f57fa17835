"""Each limit refuses before memory is spent: these servers would die of what they are asked."""

import asyncio
import contextlib
import resource
from types import SimpleNamespace

import grpc
import psutil
import pytest

from tests.server.support import (
    LONG,
    batch,
    byte_model,
    channel_to,
    chat,
    exchange,
    failure,
    long_chat,
    runaway,
    single,
    stub_for,
)
from tests.serving import ON_HTTP_PORT, free_address, is_serving, metric, serving, until
from tokenwire.server.rpc.wire import header
from tokenwire.v1 import tokenizer_pb2 as pb

One, Step = pb.DecodeStreamRequest, pb.DecodeBatchStreamRequest
MIB = 2**20
HEADROOM = 400 * MIB
BUSY = grpc.StatusCode.RESOURCE_EXHAUSTED.value[0]


@contextlib.contextmanager
def capped(folder, *flags):
    """A server whose every process may grow by HEADROOM and no more."""
    metrics = free_address()
    flags = "--tokenizer", byte_model(folder), "--metrics-listen", metrics, *flags
    with serving(*flags, workers=2) as (address, process):
        parent = psutil.Process(process.pid)
        for each in parent, *parent.children(recursive=True):
            each.rlimit(resource.RLIMIT_DATA, (each.memory_info().data + HEADROOM,) * 2)
        yield SimpleNamespace(address=address, metrics=metrics, process=parent)


@pytest.fixture(scope="module")
def standard(tmp_path_factory):
    with capped(tmp_path_factory.mktemp("standard")) as server:
        yield server
        assert metric(server.metrics, "worker_restarts_total") == 0


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    flags = ["--max-queue-bytes", MIB, "--max-reply-bytes", MIB, "--chat-timeout", 600]
    with capped(tmp_path_factory.mktemp("tight"), *flags, "--max-sequence-bytes", 2**19) as server:
        yield server


@pytest.fixture
async def stub(standard):
    async with stub_for(standard.address) as stub:
        yield stub


async def assert_refused(call, flag):
    code, message = await failure(call)
    assert code == "INVALID_ARGUMENT"
    assert flag in message


WINDOWS = {"truncation": {"max_length": 2}, "fields": ["FIELD_OVERFLOWING"]}


@pytest.mark.parametrize(
    ("texts", "options"),
    [
        (["x"], {"padding": {"length": 2_000_000_000}}),
        (["x"], {"padding": {"pad_to_multiple_of": 2**32 - 1}}),
        (["x"] * 60_000, {"padding": {"length": 10_000}}),
        (["x"] * 20_000 + ["x" * 20_000], {"padding": {}}),
        (["x"], {"padding": {"length": 10_000_000, "pad_id": LONG}, "fields": ["FIELD_TOKENS"]}),
        ([{"text": "x" * 20_000, "pair": "y" * 20_000}], WINDOWS),
        ([{"text": "x" * 50, "pair": "y" * 50}] * 3000, WINDOWS),
        (["x" * 2000], {**WINDOWS, "padding": {"length": 1_000_000}}),
    ],
    ids=["length", "multiple", "rows", "longest", "spelling", "pair", "pairs", "padded windows"],
)
async def test_a_reply_that_would_swell_is_refused_unbuilt(stub, texts, options):
    await assert_refused(stub.EncodeBatch(batch(texts, **options)), "--max-reply-bytes")
    if len(texts) == 1:
        await assert_refused(stub.Encode(single(texts[0], **options)), "--max-reply-bytes")


async def test_windows_that_are_not_asked_for_cost_nothing(stub):
    pair = {"text": "x" * 20_000, "pair": "y" * 20_000}
    assert (await stub.Encode(single(pair, truncation={"max_length": 2}))).encoding.ids == [
        120,
        121,
    ]


async def test_ids_that_would_swell_are_refused_undecoded(stub):
    ids = [LONG] * 4_000_000
    await assert_refused(stub.Decode(pb.DecodeRequest(ids=ids)), "--max-reply-bytes")
    request = pb.DecodeBatchRequest(sequences=[{"ids": ids[:1000]}] * 4000)
    await assert_refused(stub.DecodeBatch(request), "--max-reply-bytes")
    await assert_refused(stub.LookupTokens(pb.LookupTokensRequest(ids=ids)), "--max-reply-bytes")


async def test_a_stream_message_that_would_swell_ends_its_call(tight):
    ids = [LONG] * 4_000_000
    opens = [{"sequence_id": 1}]
    async with stub_for(tight.address) as stub:
        for method, request in [
            (stub.DecodeStream, One(ids=ids)),
            (
                stub.DecodeBatchStream,
                Step(opens=opens, sequence_ids=[1], ids=ids, counts=[len(ids)]),
            ),
            (stub.DecodeBatchStream, Step(opens=opens, sequence_ids=[1] * 9000, ids=ids[:9000])),
        ]:
            await assert_refused(method(iter([request])).read(), "--max-reply-bytes")


async def test_a_request_over_32_mib_is_refused(stub):
    assert (await failure(stub.Encode(single("x" * 32 * MIB))))[0] == "RESOURCE_EXHAUSTED"


async def test_a_batch_may_have_65_536_inputs_and_no_more(stub):
    assert len((await stub.EncodeBatch(batch([""] * 65_536))).encodings) == 65_536
    await assert_refused(stub.EncodeBatch(batch([""] * 65_537)), "--max-batch-inputs")


async def test_millions_of_empty_items_are_refused_unparsed(standard):
    raw, service = b"\x12\x00" * 16_000_000, "/tokenwire.v1.TokenizerService/"
    async with channel_to(standard.address) as channel:
        for method in "EncodeBatch", "CountTokens", "DecodeBatch":
            await assert_refused(channel.unary_unary(service + method)(raw), "--max-batch-inputs")
        for method in "EncodeStream", "DecodeBatchStream":
            await assert_refused(
                channel.stream_stream(service + method)(iter([raw])).read(), "--max"
            )


@pytest.mark.parametrize(
    ("method", "path", "entry"),
    [
        ("DecodeBatchStream", [6], b"\x01"),
        ("DecodeBatchStream", [2, 2], b"\x22\x00"),
        ("DecodeStream", [2], b"\x22\x00"),
    ],
    ids=["closes", "an open's stop strings", "stop strings"],
)
async def test_millions_of_tiny_stream_entries_are_refused_unparsed(standard, method, path, entry):
    raw = entry * (31 * MIB // len(entry))
    for field in path:
        raw = header(field, len(raw)) + raw
    async with channel_to(standard.address) as channel:
        call = channel.stream_stream(f"/tokenwire.v1.TokenizerService/{method}")(iter([raw]))
        await assert_refused(call.read(), "--max-reply-bytes")


async def test_a_prompt_counts_as_one_entry_however_long(tight):
    async with stub_for(tight.address) as stub:
        request = One(config={"prompt_ids": [120] * 100_000}, ids=b"y")
        assert (await exchange(stub.DecodeStream(), request)).text == "y"


@pytest.mark.skipif(ON_HTTP_PORT, reason="it counts real bytes, as test_bodies.py shows")
async def test_requests_still_arriving_are_bounded_yet_stalled_ones_lock_nobody_out(tmp_path):
    with capped(tmp_path, "--max-queue-bytes", MIB) as server:
        async with channel_to(server.address) as channel, stub_for(server.address) as stub:

            async def is_refused():
                return (await stub.Encode(single("x")).code()).name == "RESOURCE_EXHAUSTED"

            await stub.CountTokens(pb.CountTokensRequest(inputs=[{"text": "x " * 300_000}]))
            start = channel.stream_unary("/tokenwire.v1.TokenizerService/Decode")
            stalled = [start() for _ in range(64)]
            await until(lambda: any(call.done() for call in stalled))
            assert any([await is_refused() for _ in range(3)])
            async with asyncio.timeout(60):
                while any([await is_refused() for _ in range(10)]):
                    assert is_serving(server.address)

            for call in stalled:
                call.cancel()
            await until(lambda: metric(server.metrics, "calls_total", method="Decode") == 64)
            assert metric(server.metrics, "calls_total", status="INVALID_ARGUMENT") == 0


async def test_oversized_options_are_refused(stub):
    await assert_refused(stub.Encode(single("x", fields=[1] * 100_000)), "options")


@pytest.mark.parametrize(
    ("fits", "over", "flag"),
    [
        ({"stop_strings": ["x"] * 64}, {"stop_strings": ["x"] * 65}, "--max-stop-strings"),
        ({"stop_strings": ["é" * 512]}, {"stop_strings": ["é" * 513]}, "--max-stop-string-bytes"),
        ({"stop_ids": range(4096)}, {"stop_ids": range(4097)}, "--max-stop-ids"),
    ],
)
async def test_stops_past_a_limit_end_their_sequence_alone(stub, fits, over, flag):
    opens = [{"sequence_id": 1, "config": over}, {"sequence_id": 2, "config": fits}]
    call = stub.DecodeBatchStream()
    (finish,) = (await exchange(call, Step(opens=opens))).finishes
    assert (finish.sequence_id, finish.error.code) == (1, grpc.StatusCode.INVALID_ARGUMENT.value[0])
    assert flag in finish.error.message


async def test_the_server_holds_65_536_sequences_and_no_more(standard, stub):
    await until(lambda: metric(standard.metrics, "open_sequences") == 0)
    call = stub.DecodeBatchStream()
    reply = await exchange(call, Step(opens=[{"sequence_id": key} for key in range(65_537)]))
    assert [(each.sequence_id, each.error.code) for each in reply.finishes] == [(65_536, BUSY)]
    refused = await exchange(stub.DecodeStream(), One())
    assert "--max-open-sequences" in refused.finish.error.message
    await exchange(call, Step(closes=[0]))
    assert (await exchange(stub.DecodeStream(), One(ids=b"x"))).text == "x"


async def test_sequences_share_a_byte_budget(tight):
    stops = {"stop_strings": ["x" * 1024] * 40}
    async with stub_for(tight.address) as stub:
        call = stub.DecodeBatchStream()
        opens = [{"sequence_id": key, "config": stops} for key in (1, 2)]
        (finish,) = (await exchange(call, Step(opens=opens))).finishes
        assert (finish.sequence_id, finish.error.code) == (2, BUSY)
        assert "--max-sequence-bytes" in finish.error.message


async def test_a_full_queue_refuses_work_while_all_else_answers_and_then_recovers(tight):
    # Its response is small, so that only the queue can refuse it.
    large = batch(["x" * 1000] * 100, truncation={"max_length": 1})
    async with stub_for(tight.address) as stub:
        stream = stub.DecodeStream()
        await exchange(stream, One())
        blockers = [stub.EncodeChat(runaway()) for _ in range(3)]
        await until(lambda: metric(tight.metrics, "queue_tasks") == 1)
        calls = [stub.EncodeBatch(large) for _ in range(100)]
        await until(lambda: sum(call.done() for call in calls) == 91)
        assert MIB - large.ByteSize() < metric(tight.metrics, "queue_bytes") <= MIB

        assert is_serving(tight.address)
        assert (await exchange(stream, One(ids=b"x"))).text == "x"
        assert (await stub.Encode(single("x"))).encoding.ids == [120]
        for sanitize in False, True:
            assert (await stub.EncodeChat(chat(sanitize_control_tokens=sanitize))).ids

        for call in blockers:
            call.cancel()
        codes = [(await call.code()).name for call in calls]
        assert (codes.count("OK"), codes.count("RESOURCE_EXHAUSTED")) == (9, 91)
        assert metric(tight.metrics, "queue_bytes") == 0
        assert (await stub.EncodeChat(long_chat())).ids


async def test_encode_stream_waits_for_its_own_batches_instead_of_overfilling_the_queue(tight):
    request = pb.EncodeStreamRequest(
        inputs=[{"text": "x " * 500}] * 600, options={"truncation": {"max_length": 1}}
    )
    async with stub_for(tight.address) as stub:
        replies = [reply async for reply in stub.EncodeStream(iter([request] * 3))]
    assert [len(reply.encodings) for reply in replies] == [600] * 3


async def test_a_slow_reader_holds_up_only_itself(standard, stub):
    """It asks for 4 GB of replies and reads none."""
    request = pb.EncodeStreamRequest(inputs=[{}], options={"padding": {"length": MIB}})
    async with stub_for(standard.address) as other:
        await until(lambda: metric(standard.metrics, "queue_bytes") == 0)
        slow = other.EncodeStream(iter([request] * 1000))
        for _ in range(50):
            assert (await stub.EncodeChat(long_chat())).ids
            await asyncio.sleep(0.02)
        await until(lambda: metric(standard.metrics, "queue_bytes") == 0)
        for _ in range(30):
            assert len((await slow.read()).encodings[0].ids) == MIB
