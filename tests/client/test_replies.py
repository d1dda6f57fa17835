"""Replies through a server: every route gives what the library does."""

import asyncio
import json
from contextlib import closing
from dataclasses import asdict

import grpc
import pytest

from tests.client.relay import Relay
from tests.engine.chat.support import FOREIGN, TRL, write_model
from tests.engine.replies.support import (
    TOOLS,
    hermes,
    ids_of,
    joined,
    model,
    prompt_of,
    stepped,
    tagged,
)
from tests.serving import free_address, metric, serving, until
from tokenwire.client import (
    AsyncClient,
    ChatDelta,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
)
from tokenwire.engine.unstable import join_deltas
from tokenwire.v1 import tokenizer_pb2 as pb
from tokenwire.v1.tokenizer_pb2_grpc import TokenizerServiceStub

# The model gives this call an id after its arguments, which becomes its `written_id`.
TEA = hermes("brew", '{"leaf": "茶"}, "id": "tea"')
TEXT = f"<think>\nBoil 🍵\n</think>\n\nOne moment.\n{TEA}\n{hermes('ring', '{}')}"
TEXT += f"\n{hermes('brew', '{?')}<|im_end|>"
# A call's text is kept until it ends, since it may turn out to be invalid.
HELD = '<tool_call>{"name": "brew", "arguments": {"leaf": "' + FOREIGN * 30_000


@pytest.fixture(scope="module")
def metrics():
    return free_address()


@pytest.fixture(scope="module")
def address(tmp_path_factory, metrics):
    folder = tmp_path_factory.mktemp("qwen3")
    write_model(folder, TRL["qwen3"].read_text("utf-8"), eos_token="<|im_end|>")
    thinker = tmp_path_factory.mktemp("thinker")
    write_model(thinker, "{{ messages[0].content.split('</think>')[-1] }}<think>")
    flags = [f"--tokenizer={folder}", "--tokenizer=bare=canine:codepoint"]
    flags += [f"--tokenizer=thinker={thinker}"]
    flags += [f"--max-sequence-bytes={1 << 20}", "--max-tools-bytes=5000"]
    flags += [f"--max-request-bytes={1 << 20}", f"--metrics-listen={metrics}"]
    with serving(*flags) as server:
        yield server.address


@pytest.fixture(scope="module")
def ids():
    return ids_of(model("qwen3"), TEXT)


@pytest.fixture(scope="module")
def config():
    return {"tools": TOOLS, "prompt_ids": prompt_of(model("qwen3"))}


@pytest.fixture(scope="module")
def expected(ids, config):
    return stepped(model("qwen3").decode_chat_stream(return_parts=True, **config), ids)


@pytest.mark.parametrize("times", [1, 50])
def test_decode_chat_on_the_loop_and_in_a_worker(connect, address, ids, config, times):
    message = connect(address).decode_chat(ids * times, **config)
    assert message == model("qwen3").decode_chat(ids * times, **config)
    assert len(message["tool_calls"]) == 2 * times


def test_a_stream_loses_and_repeats_nothing_when_its_connection_is_cut(
    connect, address, ids, config, expected
):
    with (
        closing(Relay(address)) as relay,
        connect(relay.address).decode_chat_stream(return_parts=True, **config) as stream,
    ):
        deltas = []
        for count, id in enumerate(ids):
            if count % 23 == 5:
                relay.cut()
            deltas.append(stream.step(id))
        deltas.append(stream.close())
    assert list(map(asdict, deltas)) == list(map(asdict, expected))
    assert (stream.finish.reason, stream.finish.complete_calls) == ("closed", 2)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_replies_and_plain_text_share_a_batch(connect, address, ids, config, expected, size):
    with closing(Relay(address)) as relay, connect(relay.address).decode_batch_stream() as batch:
        batch.open(1)
        batch.open_chat(2, return_parts=True, **config)
        steps = []
        for at in range(0, len(ids), size):
            if at == 70:
                relay.cut()
            steps.append(batch.step(dict.fromkeys((1, 2), ids[at : at + size])))
        steps.append(batch.close(1, 2))
    deltas = [
        ChatDelta(s.texts[2], s.reasonings.get(2, ""), s.tool_calls.get(2, []), s.parts.get(2, ()))
        for s in steps
    ]
    assert join_deltas(deltas) == join_deltas(expected)
    assert not any(1 in step.parts for step in steps)
    assert "".join(step.texts[1] for step in steps) == model("qwen3").decode(ids)
    assert [finish.complete_calls for finish in steps[-1].finishes.values()] == [0, 2]


def test_the_reasoning_column_is_whole_or_empty_and_a_close_releases_the_rest(address):
    thought = ids_of(model("qwen3"), "<think>" + "a" * 600 + "</th")
    opens = [{"sequence_id": 1, "config": {"chat": {}}}, {"sequence_id": 2}]
    steps = [
        {"opens": opens, "sequence_ids": [2, 1], "ids": thought[:1] * 2},
        {"sequence_ids": [2] * 300 + [1] * 604, "ids": thought[1:301] + thought[1:]},
    ]
    with grpc.insecure_channel(address) as channel:
        requests = (pb.DecodeBatchStreamRequest(**step) for step in steps)
        first, second, last = TokenizerServiceStub(channel).DecodeBatchStream(requests)
    assert (first.texts, first.reasonings) == (["", ""], [])
    assert second.texts == ["a"] * 300 + [""] * 604
    assert second.reasonings == [""] * 300 + ["a"] * 600 + [""] * 4
    assert [finish.reasoning for finish in last.finishes] == ["</th", ""]


def test_a_reply_whose_prompt_can_open_the_reasoning_needs_that_prompt(connect, address):
    client = connect(address, tokenizer="thinker")
    prompt, ids = client.encode_chat([{"role": "user", "content": "a"}]).ids, client.encode("b").ids
    with pytest.raises(InvalidArgumentError, match="prompt_ids is needed"):
        client.decode_chat(ids)
    with (
        pytest.raises(InvalidArgumentError, match="prompt_ids"),
        client.decode_chat_stream() as bad,
    ):
        bad.step(ids)
    with client.decode_chat_stream(prompt_ids=prompt) as stream:
        assert stream.step(ids).reasoning == "b"


def test_a_reply_that_cannot_be_read_fails_alone(connect, address):
    client = connect(address)
    with client.decode_batch_stream(tokenizer="bare") as batch:
        batch.open(1)
        batch.open_chat(2)
        step = batch.step({1: ord("a")})
    assert step.texts == {1: "a", 2: ""}
    assert isinstance(step.finishes[2].error, FailedPreconditionError)
    with pytest.raises(InvalidArgumentError, match=r"tools\[0\]"):
        client.decode_chat([], tools=[1])


@pytest.mark.parametrize("size", [1, 100_000])
async def test_held_text_counts_against_the_budget_and_is_refunded(address, metrics, size):
    held = ids_of(model("qwen3"), HELD)
    steps = [{"opens": [{"config": {"chat": {"tools_json": '[{"name": "brew"}]'}}}]}]
    if size == 1:
        steps.append({"sequence_ids": [0] * len(held), "ids": held})
    else:
        steps.append({"sequence_ids": [0], "counts": [len(held)], "ids": held})
    async with grpc.aio.insecure_channel(address) as channel:
        requests = (pb.DecodeBatchStreamRequest(**step) for step in steps)
        _, reply = [
            each async for each in TokenizerServiceStub(channel).DecodeBatchStream(requests)
        ]
    [finish] = reply.finishes
    assert finish.error.code == grpc.StatusCode.RESOURCE_EXHAUSTED.value[0]
    assert 10_000 < finish.token_count < len(held)

    async with AsyncClient(address) as client, client.decode_chat_stream(tools=TOOLS) as stream:
        await stream.step(held[:10_000])
        with pytest.raises(ResourceExhaustedError, match="--max-sequence-bytes"):
            await stream.step(held[10_000:])
    await until(lambda: metric(metrics, "open_sequences") == 0)


@pytest.fixture(scope="module")
def coder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coder")
    write_model(folder, TRL["qwen3_coder"].read_text("utf-8"), eos_token="<|im_end|>")
    with serving(f"--tokenizer={folder}", "--workers=1") as server:
        yield server.address


@pytest.mark.sweep
def test_long_tools_are_read_a_level_at_a_time_and_give_the_same_types(connect, coder):
    version = {"anyOf": [{"enum": ["3.9"]}, {"type": ["null"]}], "description": "x" * 70_000}
    parameters = {
        "allOf": [{"$ref": "#/$defs/In"}],
        "$defs": {"In": {"properties": {"v": version}}},
    }
    tools = [*TOOLS, {"type": "function", "function": {"name": "use", "parameters": parameters}}]
    ids = ids_of(model("qwen3_coder"), tagged("v", "3.10", "use"))
    with connect(coder).decode_chat_stream(tools=tools) as stream:
        assert stream.step(ids).tool_calls[0].arguments == '{"v": "3.10"}'
    with (
        pytest.raises(InvalidArgumentError, match=r"tools\[4\] must be an object"),
        connect(coder).decode_chat_stream(tools=[*tools, 1]) as stream,
    ):
        stream.step(ids)


@pytest.mark.sweep
def test_a_batch_whose_replies_all_look_far_ahead_is_fed_with_pauses_and_loses_nothing(
    connect, coder
):
    body = "a\n<parameter=force>\n" + "b" * 300 + "\n</parameter>\nc"
    keys, arguments = range(8), dict.fromkeys(range(8), "")
    with connect(coder).decode_batch_stream() as batch:
        for key in keys:
            batch.open_chat(key, tools=TOOLS)
        ids = ids_of(model("qwen3_coder"), tagged("body", body))
        steps = [*(batch.step(dict.fromkeys(keys, id)) for id in ids), batch.close(*keys)]
    for key, calls in (each for step in steps for each in step.tool_calls.items()):
        arguments[key] += calls[0].arguments
    assert arguments == dict.fromkeys(keys, json.dumps({"body": body}))


async def generate(streams, ids, config):
    async with streams.decode_chat_stream(return_parts=True, **config) as stream:
        return [*[await stream.step(id) for id in ids], await stream.close()]


async def test_tasks_share_messages_and_each_sees_its_own_stream(
    address, ids, config, expected, monkeypatch
):
    sizes, request = [], pb.DecodeBatchStreamRequest

    def noting(**fields):
        sizes.append(len(fields.get("ids", ())))
        return request(**fields)

    async def plain(streams, count):
        async with streams.decode_stream(stop_strings=["moment"]) as stream:
            return await stream.step(ids[:count]) + await stream.close(), stream.finish.reason

    async with AsyncClient(address) as client, client.multiplexer() as streams:
        await client.get_tokenizer()  # its stub is now made, of the real class
        monkeypatch.setattr(pb, "DecodeBatchStreamRequest", noting)
        replies = await asyncio.gather(*(generate(streams, ids, config) for _ in range(20)))
        assert max(sizes) == 20
        assert len(sizes) < 2 * len(ids)
        texts = await asyncio.gather(plain(streams, 6), plain(streams, 999))
    assert [joined(reply) for reply in replies] == [joined(expected)] * 20
    assert texts == [("\nBoil", "closed"), ("\nBoil 🍵\n\n\nOne ", "stop_string")]


async def test_one_tasks_fault_or_cancellation_touches_no_other(
    address, metrics, ids, config, expected
):
    async def refused(streams, error, run=(), **bad):
        with pytest.raises(error):
            async with streams.decode_chat_stream(**bad) as stream:
                assert run, "a bad config must raise on opening"
                await stream.step(run)

    async def cancelled(streams, turns):
        task = asyncio.create_task(generate(streams, ids, config))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    async with AsyncClient(address) as client, client.multiplexer() as streams:
        good, *_ = await asyncio.gather(
            generate(streams, ids, config),
            refused(streams, InvalidArgumentError, stop_strings=[""]),
            refused(streams, InvalidArgumentError, tools=TOOLS * 20),
            refused(streams, InvalidArgumentError, [2**40]),
            refused(streams, ResourceExhaustedError, [1] * 300_000),
            refused(streams, ResourceExhaustedError, prompt_ids=[1] * 300_000),
            *(cancelled(streams, turns) for turns in range(0, 60, 3)),
        )
        assert list(map(asdict, good)) == list(map(asdict, expected))
        await until(lambda: metric(metrics, "open_sequences") == 0)


async def test_an_interrupted_step_has_not_happened_and_a_cut_loses_nothing(
    address, ids, config, expected
):
    with closing(Relay(address)) as relay:
        async with (
            AsyncClient(relay.address) as client,
            client.multiplexer() as streams,
            streams.decode_chat_stream(**config) as stream,
        ):
            deltas = []
            for count, id in enumerate(ids):
                task = asyncio.create_task(stream.step(id))
                for _ in range(count % 5):
                    await asyncio.sleep(0)
                if count % 31 == 9:
                    relay.cut()
                task.cancel()
                await asyncio.wait([task])
                deltas.append(await stream.step(id) if task.cancelled() else task.result())
    assert joined(deltas) == joined(expected)


@pytest.mark.sweep
async def test_an_opening_too_large_for_the_server_spoils_no_later_one():
    async def opened(streams, length):
        async with streams.decode_stream(prompt_ids=[97] * length) as stream:
            return await stream.step(98)

    with serving("--tokenizer=canine:codepoint", "--max-request-bytes=65536") as server:
        async with AsyncClient(server.address) as client, client.multiplexer() as streams:
            both = opened(streams, 40_000), opened(streams, 1)
            large, small = await asyncio.gather(*both, return_exceptions=True)
            assert isinstance(large, ResourceExhaustedError)
            assert small == await opened(streams, 1) == "b"


async def test_a_multiplexer_that_cannot_work_says_so(address):
    async with AsyncClient(address) as client:
        async with client.multiplexer(tokenizer="missing") as streams:
            with pytest.raises(NotFoundError):
                await streams.decode_stream().__aenter__()
        with pytest.raises(FailedPreconditionError):
            await streams.decode_stream().__aenter__()
