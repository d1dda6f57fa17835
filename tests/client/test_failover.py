"""Losing a connection or a replica loses and repeats nothing."""

import asyncio
import re
import signal
from contextlib import closing, contextmanager
from urllib.request import urlopen

import pytest

from tests.client.generations import decode_alone, decode_together, generation
from tests.client.relay import Relay
from tests.serving import free_address, serving
from tokenwire.client import AsyncClient, DeadlineExceededError, Finish, UnavailableError

HELLO, WORLD = 15496, 995


@pytest.fixture
def relay(client_server):
    with closing(Relay(client_server.address)) as relay:
        yield relay


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


async def test_a_replica_is_killed_amid_a_hundred_generations(client_server, gpt2):
    generations = [generation(gpt2, seed) for seed in range(100)]
    # 50 streams of one sequence, 2 of 25, and the killer. They meet before the kill and after it.
    halfway = asyncio.Barrier(53)

    async def wait_for_the_kill(turn):
        if turn == 10:
            await halfway.wait()
            await halfway.wait()

    async def slowly(ids):
        for turn, token in enumerate(ids):
            await wait_for_the_kill(turn)
            yield token

    async def kill():
        await halfway.wait()
        page = await asyncio.to_thread(lambda: urlopen(f"http://{metrics}/metrics").read())
        victim.process.kill()
        await halfway.wait()
        return float(re.search(rb"^tokenwire_open_sequences (.*)", page, re.M)[1])

    metrics = free_address()
    with serving("--metrics-listen", metrics) as victim:
        async with AsyncClient([victim.address, client_server.address], retry_for=60) as client:
            answered = set()
            while len(answered) < 2:  # the two hold different numbers of tokenizers
                answered.add(len(await client.list_tokenizers()))
            *alone, first, second, lost = await asyncio.gather(
                *(decode_alone(client, slowly(ids), config) for ids, config, _ in generations[:50]),
                decode_together(client, generations[50:75], wait_for_the_kill),
                decode_together(client, generations[75:], wait_for_the_kill),
                kill(),
            )
    assert victim.process.returncode == -signal.SIGKILL
    assert 0 < lost < 100
    assert [*alone, *first, *second] == [text for _, _, text in generations]


def test_calls_are_spread_over_replicas(connect, relay, client_server):
    with closing(Relay(client_server.address)) as other:
        client = connect([relay.address, other.address.replace("127.0.0.1", "localhost")])
        while not (b"warm" in relay.forwarded and b"warm" in other.forwarded):
            client.encode("warm")
        for _ in range(10):
            client.encode("counted")
        assert [each.forwarded.count(b"counted") for each in (relay, other)] == [5, 5]


def test_a_unary_call_whose_reply_is_lost_is_made_again(connect, relay):
    relay.lose_reply(b"Hello")
    assert connect(relay.address).decode([HELLO]) == "Hello"
    assert relay.connections == 2


def test_a_sequence_survives_a_cut_before_every_step(connect, relay, gpt2):
    text = "a🍵 STO"
    ids = gpt2.encode(text).ids
    with connect(relay.address).decode_stream(stop_strings=["STOP"]) as stream:
        pieces = []
        for token in ids:
            pieces.append(stream.step(token))
            relay.cut()
        assert "".join(pieces) + stream.close() == text
        assert stream.finish == Finish("closed", len(ids))
    assert relay.connections > len(ids)


def test_a_step_whose_reply_is_lost_counts_once(connect, relay):
    with connect(relay.address).decode_batch_stream() as batch:
        batch.open(1, stop_strings=["!?"])
        batch.step({1: [HELLO, 0]})
        batch.open(2, stop_strings=["ld"])
        relay.lose_reply(b"! world")
        step = batch.step({1: WORLD, 2: WORLD}, close=[1])
    assert step.texts == {1: "! world", 2: " wor"}
    assert [step.finishes[key].token_count for key in (1, 2)] == [3, 1]
    assert relay.connections == 2


def test_a_batch_larger_than_any_request_resumes(connect, relay):
    keys = range(12)
    with connect(relay.address).decode_batch_stream() as batch:
        for key in keys:
            batch.open(key, prompt_ids=[HELLO] * 25_000, stop_strings=["lo!"])
        assert batch.step(dict.fromkeys(keys, HELLO)).texts == dict.fromkeys(keys, "Hel")
        relay.cut()
        assert batch.close(*keys).texts == dict.fromkeys(keys, "lo")


def test_batches_in_flight_are_sent_again(connect, relay):
    words = [f"{letter}x" for letter in "abcdefghijkl"] + ["Hello"] + ["end"] * 5
    relay.lose_reply(b"Hello")
    stream = connect(relay.address).encode_stream([[word] for word in words], fields=["tokens"])
    assert ["".join(encoding.tokens) for (encoding,) in stream] == words
    assert relay.connections == 2


def test_with_no_replica_a_call_gives_up_and_names_the_address(connect):
    address = free_address()
    with pytest.raises(UnavailableError, match=address):
        connect(address, retry_for=0.05).encode("a")
    with pytest.raises(UnavailableError, match=address):
        list(connect(address, retry_for=0.05).stream_text([HELLO]))
    with pytest.raises(DeadlineExceededError):
        connect(address, retry_for=600).encode("a", timeout=0.1)


def test_deadlines_hold_when_the_server_is_silent(connect, client_server):
    client = connect(client_server.address, timeout=0.1)
    client.encode("a", timeout=None)
    with frozen(client_server):
        with pytest.raises(DeadlineExceededError):
            client.encode("a")
        with pytest.raises(DeadlineExceededError):
            list(client.stream_text([HELLO], timeout=0.1))


async def test_a_cancelled_step_has_not_happened(client_server):
    async with AsyncClient(client_server.address) as client, client.decode_stream() as stream:
        await stream.step(HELLO)
        with frozen(client_server), pytest.raises(TimeoutError):
            await asyncio.wait_for(stream.step(HELLO), 0.05)
        assert await stream.step(WORLD) == " world"
        await stream.close()
        assert stream.finish.token_count == 2
