"""Replicas that differ: in their files, or in whether they want calls."""

import asyncio
import contextlib
import json
import signal
from unittest import mock

import psutil
import pytest
import tokenizers

from tests.server.support import PAIR, TEMPLATE, byte_model, exchange, failure, stub_for
from tests.serving import ON_HTTP_PORT, free_address, is_serving, metric, serving, until
from tokenwire.client import AsyncClient, Client, FailedPreconditionError
from tokenwire.v1 import tokenizer_pb2 as pb

METHODS = pb.DESCRIPTOR.services_by_name["TokenizerService"].methods


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Three versions of one model."""
    first, edited = (byte_model(tmp_path_factory.mktemp("model")) for _ in range(2))
    config = json.loads((edited / "tokenizer_config.json").read_text())
    (edited / "tokenizer_config.json").write_text(
        json.dumps(config | {"chat_template": TEMPLATE + " "})
    )
    other = byte_model(tmp_path_factory.mktemp("model"), decoder=tokenizers.decoders.Fuse())
    return {"first": first, "edited": edited, "other": other}


@pytest.fixture
def start(folders):
    with contextlib.ExitStack() as stack:
        yield lambda version, *flags, address=None: stack.enter_context(
            serving("--tokenizer", f"m={folders[version]}", *flags, address=address)
        )


def kill(server):
    server.process.kill()
    server.process.wait()


async def test_every_request_that_names_a_tokenizer_can_pin_it(start):
    async with stub_for(start("first").address) as stub:
        own = (await stub.GetTokenizer(pb.GetTokenizerRequest())).info.fingerprint
        for method in METHODS:
            if "fingerprint" in method.input_type.fields_by_name and not method.client_streaming:
                kind, call = getattr(pb, method.input_type.name), getattr(stub, method.name)
                fields = {
                    "EncodeChat": {"messages_json": '[{"role": "user"}]'},
                    "Chunk": {"options": {"max_tokens": 9}},
                }.get(method.name, {})
                assert (await failure(call(kind(fingerprint="0", **fields))))[
                    0
                ] == "FAILED_PRECONDITION"
                assert await call(kind(fingerprint=own, **fields)) is not None
            else:
                assert method.client_streaming or method.name == "ListTokenizers"
        batches = stub.EncodeStream(iter([pb.EncodeStreamRequest(fingerprint="0")]))
        assert (await failure(batches.read()))[0] == "FAILED_PRECONDITION"

        configs = {}, {"chat": {}}, {"fingerprint": own}, {"fingerprint": "0"}
        opens = [{"sequence_id": key, "config": each} for key, each in enumerate(configs)]
        reply = await exchange(stub.DecodeBatchStream(), pb.DecodeBatchStreamRequest(opens=opens))
        plain, chat, pinned, refused = reply.fingerprints
        assert (chat, pinned, refused) == (own, plain, "")
        assert plain not in ("", own)
        assert [(each.sequence_id, each.error.code) for each in reply.finishes] == [(3, 9)]


@pytest.mark.sweep
@pytest.mark.parametrize(("version", "plain_goes_on"), [("edited", True), ("other", False)])
async def test_a_sequence_resumes_only_on_files_that_read_it_alike(start, version, plain_goes_on):
    async def outcome(stream):
        try:
            return await stream.step(PAIR)
        except FailedPreconditionError:
            return None

    server = start("first")
    async with (
        AsyncClient(server.address, retry_for=60) as client,
        contextlib.AsyncExitStack() as stack,
    ):
        shared = await stack.enter_async_context(client.multiplexer())
        kinds = [
            getattr(each, name)
            for each in (client, shared)
            for name in ("decode_stream", "decode_chat_stream")
        ]
        streams = [await stack.enter_async_context(kind()) for kind in kinds]
        assert None not in [await outcome(stream) for stream in streams]
        kill(server)
        start(version, address=server.address)
        assert [await outcome(stream) for stream in streams] == [
            "ab" if plain_goes_on else None,
            None,
        ] * 2


@pytest.mark.sweep
async def test_a_pinned_call_finds_the_replica_that_has_its_version(start):
    addresses = [free_address() for _ in range(3)]
    lost = start("first", address=addresses[0])
    with (
        Client(addresses) as client,
        client.decode_stream() as stream,
        client.decode_batch_stream() as batch,
    ):
        batch.open(1)
        assert (stream.step(32), batch.step({1: 32}).texts) == (" ", {1: " "})
        fingerprint = client.get_tokenizer().fingerprint
        start("other", address=addresses[1])
        start("first", address=addresses[2])
        await until(lambda: len({client.get_tokenizer().fingerprint for _ in range(9)}) == 2)
        await asyncio.sleep(1.5)  # the client's longest wait before it dials a replica again
        kill(lost)
        assert (stream.step(32), batch.step({1: 32}).texts) == (" ", {1: " "})
        assert {client.decode([32], fingerprint=fingerprint) for _ in range(4)} == {" "}


@pytest.mark.sweep
async def test_a_refused_pin_never_costs_a_batch_stream_its_other_sequences(tmp_path):
    with (
        serving("--tokenizer", byte_model(tmp_path)) as server,
        Client(server.address) as client,
        client.decode_batch_stream() as batch,
    ):
        old = client.get_tokenizer().fingerprint
        batch.open(1)
        assert batch.step({1: 32}).texts == {1: " "}
        byte_model(tmp_path, decoder=tokenizers.decoders.Fuse())
        server.process.send_signal(signal.SIGHUP)
        await until(lambda: client.get_tokenizer().fingerprint != old)
        batch.open(2, fingerprint=old)
        step = batch.step({1: 32})
        assert (step.texts[1], list(step.finishes)) == (" ", [2])
        assert isinstance(step.finishes[2].error, FailedPreconditionError)


@pytest.mark.parametrize(("retry_for", "pauses"), [(5, 24), (0.1, 2), (0, 0)])
def test_a_search_slows_after_its_quick_tries_if_it_has_the_time(client_server, retry_for, pauses):
    with (
        Client(client_server.address, retry_for=retry_for) as client,
        client.decode_stream(fingerprint="0") as stream,
    ):
        for search in lambda: client.decode([1], fingerprint="0"), lambda: stream.step(1):
            with mock.patch("time.sleep") as sleep, pytest.raises(FailedPreconditionError):
                search()
            assert sleep.call_args_list.count(mock.call(0.04)) == pauses


@pytest.mark.sweep
async def test_a_replica_that_is_not_serving_gets_calls_only_if_no_other_is(start):
    metrics = free_address()
    leaving, staying = (
        start("first", "--drain-delay", 600, "--metrics-listen", metrics),
        start("first"),
    )

    def share():
        before = metric(metrics, "calls_total")
        assert {client.decode([PAIR]) for _ in range(10)} == {"ab"}
        return metric(metrics, "calls_total") - before

    with Client([leaving.address, staying.address]) as client:
        await until(share)
        leaving.process.terminate()
        await until(lambda: not is_serving(leaving.address) and not share())
        kill(staying)
        assert share() == 10
    with Client(leaving.address, retry_for=0) as hasty, hasty.decode_stream() as stream:
        assert hasty.decode([PAIR]) == stream.step(PAIR) == "ab"
    kill(leaving)


@pytest.mark.sweep
@pytest.mark.skipif(ON_HTTP_PORT, reason="the flag is for --listen")
async def test_an_old_connection_is_replaced_and_its_streams_go_on(start):
    def callers():
        return {each.raddr for each in psutil.Process(server.process.pid).net_connections()} - {()}

    server = start("first", "--max-connection-age", 0.5)
    async with stub_for(server.address) as stub:
        call = stub.DecodeStream()
        await exchange(call, pb.DecodeStreamRequest())
        first = callers()
        async with asyncio.timeout(60):
            while not callers() - first:
                await stub.Decode(pb.DecodeRequest())
        assert (await exchange(call, pb.DecodeStreamRequest(ids=[PAIR]))).text == "ab"
