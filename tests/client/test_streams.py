"""The three streams, on a link that holds."""

import asyncio
import itertools
import threading

import numpy
import pytest

from tokenwire.client import (
    AsyncClient,
    Client,
    FailedPreconditionError,
    Finish,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    Step,
)

HELLO, WORLD, END = 15496, 995, 50256


def test_ids_become_whole_characters(client, gpt2):
    assert list(client.stream_text(gpt2.encode("Tea🍵 time").ids)) == ["Tea", "🍵", " time"]


def test_text_held_for_a_stop_is_released_at_the_end(client):
    pieces = client.stream_text(numpy.array([HELLO, WORLD]), stop_strings=["world peace"])
    assert list(pieces) == ["Hello", " ", "world"]


def test_no_id_is_drawn_after_a_stop(client):
    ids = iter([HELLO, WORLD, 1, 2])
    assert "".join(client.stream_text(ids, stop_strings=["or"])) == "Hello w"
    assert list(ids) == [1, 2]


def test_a_stream_says_why_it_ended(client):
    with client.decode_stream(prompt_ids=[HELLO], stop_ids=[END]) as stream:
        assert (stream.step(WORLD), stream.finish) == (" world", None)
        assert stream.step([WORLD, END, WORLD]) == " world"
        assert stream.finish == Finish("stop_id", 3, stop_id=END)
        assert stream.step(WORLD) == stream.close() == ""
    with client.decode_stream() as stream:
        assert (stream.close(), stream.finish) == ("", Finish("closed", 0))


def test_a_streams_errors_are_typed(client):
    with pytest.raises(InvalidArgumentError):
        list(client.stream_text([HELLO], stop_strings=[""]))
    with pytest.raises(NotFoundError):
        list(client.stream_text([HELLO], tokenizer="missing"))


def test_a_stream_works_only_inside_its_block(client):
    stream = client.decode_stream()
    with pytest.raises(FailedPreconditionError, match="with"):
        stream.step(HELLO)
    with stream:
        assert stream.step(HELLO) == "Hello"
    with pytest.raises(FailedPreconditionError, match="with"):
        stream.step(HELLO)


def test_sequences_join_and_leave_a_batch(client):
    with client.decode_batch_stream() as batch:
        batch.open(1, stop_strings=["rl"])
        batch.open(2, stop_strings=["lo!"])
        assert batch.step({1: HELLO, 2: [WORLD, HELLO]}) == Step(
            {1: "Hello", 2: " worldHel"}, {}, []
        )
        batch.open(3)
        stopped = Finish("stop_string", 2, stop_string="rl")
        assert batch.step({1: WORLD, 3: numpy.int64(WORLD)}, close=[3]) == Step(
            {1: " wo", 3: " world"}, {1: stopped, 3: Finish("closed", 1)}, []
        )
        assert batch.step({1: WORLD, 2: []}) == Step({1: "", 2: ""}, {}, [1])
        batch.open(1)
        assert batch.close(1, 2).texts == {1: "", 2: "lo"}


def test_one_sequences_error_touches_no_other(client):
    with client.decode_batch_stream() as batch:
        batch.open(1)
        batch.step({1: HELLO})
        with pytest.raises(InvalidArgumentError, match="already open"):
            batch.open(1)
        batch.open(2, stop_strings=[""])
        batch.open(3, prompt_ids=[HELLO] * 300_000)  # past this server's request limit
        batch.open(4)
        step = batch.step(dict.fromkeys([1, 2, 3, 4], WORLD))
    assert step.texts == {1: " world", 2: "", 3: "", 4: " world"}
    assert {key: type(finish.error) for key, finish in step.finishes.items()} == {
        2: InvalidArgumentError,
        3: ResourceExhaustedError,
    }


def test_batches_stream_in_order_from_an_endless_source(client, gpt2):
    batches = ([f"batch {n}", "x" * n] for n in itertools.count())
    stream = client.encode_stream(batches, fields=["tokens"])
    for n, encodings in zip(range(20), stream, strict=False):
        assert [e.tokens for e in encodings] == [
            gpt2.encode(t).tokens for t in (f"batch {n}", "x" * n)
        ]
    assert list(client.encode_stream([])) == []


def test_a_bad_batch_fails_after_the_earlier_replies(client):
    stream = client.encode_stream([["a"], ["b"], [("a", "pair")], *[["c"]] * 9], bos_id=0)
    assert [next(stream)[0].ids, next(stream)[0].ids] == [[0, 64], [0, 65]]
    with pytest.raises(InvalidArgumentError):
        next(stream)


def test_abandoned_streams_leave_no_thread(client_server):
    before = set(threading.enumerate())
    with Client(client_server.address) as client:
        for _ in range(20):
            assert next(client.stream_text([HELLO, WORLD])) == "Hello"
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()


async def test_ids_may_come_from_an_async_source_and_leave_no_task(client_server):
    async def model():
        yield HELLO
        yield [WORLD, WORLD]

    async with AsyncClient(client_server.address) as client:
        assert [text async for text in client.stream_text(model())] == ["Hello", " world world"]
        async with client.decode_stream() as abandoned:
            await abandoned.step(HELLO)
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            assert not (await asyncio.wait(others, timeout=30))[1]


async def test_tasks_take_turns_on_a_batch(client_server):
    async with AsyncClient(client_server.address) as client, client.decode_batch_stream() as batch:

        async def generate(key):
            batch.open(key)
            steps = [await batch.step({key: token}) for token in (HELLO, key)]
            return "".join(step.texts[key] for step in steps)

        assert await asyncio.gather(*map(generate, [64, 65, 66])) == ["Helloa", "Hellob", "Helloc"]
