"""What the server adds to the engine's decoder: messages, sequences' lives, and fairness."""

import asyncio
import random

import grpc
import pytest

from tests.server.support import END, channel_to, exchange, failure
from tests.sweeps import sampled
from tokenwire.v1 import tokenizer_pb2 as pb

One, Step = pb.DecodeStreamRequest, pb.DecodeBatchStreamRequest
Response, StepResponse = pb.DecodeStreamResponse, pb.DecodeBatchStreamResponse


def finish(reason, token_count, **fields):
    return pb.Finish(reason=f"FINISH_REASON_{reason}", token_count=token_count, **fields)


def opens(*keys, **config):
    return [{"sequence_id": key, "config": config} for key in keys]


async def responses(method, *requests):
    """Return a call's responses without fingerprints, which tests/client/test_replicas.py tests."""
    received = [response async for response in method(iter(requests))]
    for response in received:
        response.ClearField("fingerprint" if isinstance(response, Response) else "fingerprints")
    return received


async def test_every_request_gets_a_reply_and_a_half_close_flushes(stub):
    steps = [One(config={"stop_strings": ["STOP"]}), One(ids=[0xC3]), One(ids=[0xA9, *b"ST"])]
    last = Response(text="ST", finish=finish("CLOSED", 4))
    assert await responses(stub.DecodeStream, *steps) == [
        Response(),
        Response(),
        Response(text="é"),
        last,
    ]


async def test_a_stream_with_no_messages_closes_an_empty_sequence(stub):
    assert await responses(stub.DecodeStream) == [Response(finish=finish("CLOSED", 0))]
    assert await responses(stub.DecodeBatchStream) == []


@pytest.mark.parametrize(
    ("config", "text", "end"),
    [
        ({"stop_strings": ["ox"]}, "b", finish("STOP_STRING", 3, stop_string="ox")),
        (
            {"stop_strings": ["o"], "include_stop": True},
            "bo",
            finish("STOP_STRING", 2, stop_string="o"),
        ),
        ({"stop_ids": [END, *b"o"], "min_tokens": 2}, "box", finish("STOP_ID", 4, stop_id=END)),
        (
            {"stop_ids": b"!", "skip_special_tokens": False},
            "box<end>",
            finish("STOP_ID", 5, stop_id=33),
        ),
        (
            {"stop_ids": [END], "prompt_ids": b"a\xc3"},
            "\ufffdbox",
            finish("STOP_ID", 4, stop_id=END),
        ),
        (
            {"stop_strings": ["ab"], "resume_ids": b"xa"},
            "",
            finish("STOP_STRING", 3, stop_string="ab"),
        ),
        (
            {"stop_strings": ["x"], "resume_ids": b"axa"},
            "",
            finish("STOP_STRING", 2, stop_string="x"),
        ),
    ],
)
async def test_each_config_field_on_both_streams(stub, config, text, end):
    ids = [*b"box", END, *b"!?"]
    alone = await responses(stub.DecodeStream, One(config=config, ids=ids), One(ids=b"late"))
    assert alone == [Response(text=text, finish=end), Response()]
    step = Step(opens=opens(0, **config), sequence_ids=[0], ids=ids, counts=[len(ids)])
    (together,) = await responses(stub.DecodeBatchStream, step)
    assert (together.texts, list(together.finishes)) == ([text], [end])


async def test_a_bad_config_is_answered_in_band(stub):
    first, second = await responses(
        stub.DecodeStream, One(config={"stop_strings": [""]}), One(ids=b"x")
    )
    assert first.finish.reason == pb.FINISH_REASON_ERROR
    assert first.finish.error.code == grpc.StatusCode.INVALID_ARGUMENT.value[0]
    assert "stop_strings[0]" in first.finish.error.message
    assert second == Response()


async def test_a_second_config_ends_the_call(stub):
    code, _ = await failure(responses(stub.DecodeStream, One(), One(config={})))
    assert code == "INVALID_ARGUMENT"


async def test_a_decoder_that_can_rewrite_without_bound_decodes_but_cannot_stream(stub):
    name = {"tokenizer": "rewriting"}
    assert (await stub.Decode(pb.DecodeRequest(ids=b"xa-by", **name))).text == "xy"
    for call in (
        (stub.DecodeStream, One(**name)),
        (stub.DecodeBatchStream, Step(opens=opens(1), **name)),
    ):
        assert (await failure(responses(*call)))[0] == "FAILED_PRECONDITION"


@pytest.mark.parametrize("counts", [[], [1] * 7], ids=["implied", "given"])
async def test_a_step_applies_opens_then_ids_then_closes(stub, counts):
    step = Step(
        opens=opens(1, 2, 2**64 - 1, stop_strings=["!", "ST"]),
        sequence_ids=[1, 2, 1, 1, 9, 9, 2],
        ids=b"ab!cdeS",
        counts=counts,
        closes=[2, 1, 8],
    )
    assert await responses(stub.DecodeBatchStream, step, Step()) == [
        StepResponse(
            texts=["a", "b", "", "", "", "", ""],
            finishes=[
                finish("STOP_STRING", 2, sequence_id=1, stop_string="!"),
                finish("CLOSED", 2, sequence_id=2, text="S"),
            ],
            unknown_sequence_ids=[1, 9, 8],
        ),
        StepResponse(),
        StepResponse(finishes=[finish("CLOSED", 0, sequence_id=2**64 - 1)]),
    ]


async def test_one_sequences_error_touches_no_other_and_its_id_can_be_reused(stub):
    call = stub.DecodeBatchStream()
    await exchange(call, Step(opens=opens(1, 2), sequence_ids=[1], ids=b"a"))
    bad = opens(1) + opens(3, stop_strings=[""])
    response = await exchange(call, Step(opens=bad, sequence_ids=[1, 2, 3], ids=b"xyz"))
    assert response.texts == ["", "y", ""]
    ends = [(each.sequence_id, each.reason, each.token_count) for each in response.finishes]
    assert ends == [(1, pb.FINISH_REASON_ERROR, 1), (3, pb.FINISH_REASON_ERROR, 0)]
    assert (await exchange(call, Step(opens=opens(1), sequence_ids=[1], ids=b"z"))).texts == ["z"]


@pytest.mark.parametrize(
    "columns",
    [
        {"sequence_ids": [1], "ids": b"ab"},
        {"sequence_ids": [1, 1], "ids": b"ab", "counts": [2]},
        {"sequence_ids": [1, 1], "ids": b"a", "counts": [2**32 - 1, 2]},
    ],
)
async def test_columns_that_do_not_add_up_end_the_call(stub, columns):
    code, _ = await failure(responses(stub.DecodeBatchStream, Step(opens=opens(1), **columns)))
    assert code == "INVALID_ARGUMENT"


async def test_messages_of_many_slices_decode_as_small_ones_do(stub):
    text = "".join(random.Random(0).choices("aé茶🍵 ", k=30_000))
    ids = text.encode()
    config = {"prompt_ids": ids + b"\xc3", "resume_ids": b"\xa9" + ids}
    first, last = await responses(stub.DecodeStream, One(config=config, ids=ids))
    assert (first.text, last.finish.token_count) == (text, 2 * len(ids) + 1)
    step = Step(opens=opens(1), sequence_ids=[1] * len(ids), ids=ids)
    assert "".join((await responses(stub.DecodeBatchStream, step))[0].texts) == text


# Enough to take as long as dozens of small exchanges, even on a busy machine.
MANY_IDS = [*range(100_000)] * 5


@pytest.mark.parametrize(
    "request_",
    sampled(
        [
            One(tokenizer="gpt2", config={"prompt_ids": MANY_IDS}),
            One(tokenizer="gpt2", config={"resume_ids": MANY_IDS, "stop_strings": ["\0\0a"]}),
            One(tokenizer="gpt2", config={"stop_strings": ["\0\0b"]}, ids=MANY_IDS),
        ],
        every=3,
    ),
    ids=["prompt", "resume", "ids"],
)
async def test_half_a_million_ids_do_not_stall_another_stream(stub, request_):
    """A stalled loop would answer the neighbour once or twice at most before the large response."""
    neighbour = stub.DecodeStream()
    await exchange(neighbour, One())
    large = stub.DecodeStream()
    await large.write(request_)
    answer = asyncio.ensure_future(large.read())
    steps = 0
    while not answer.done():
        assert (await exchange(neighbour, One(ids=b"x"))).text == "x"
        steps += 1
    assert steps >= 5


async def test_steps_that_repeat_their_keys_are_read_however_they_are_written(server):
    def step(ids, keys=(1, 2)):
        return Step(sequence_ids=keys, ids=list(ids)).SerializeToString()

    def backwards(ids):
        return step(ids, ()) + step((), (1, 2))

    def with_unknown_field(ids):
        return step(ids) + b"\x7a\x08" + b"x\0\0\0" * 2

    ways = [step, backwards, with_unknown_field, lambda ids: step(ids[:1]) + step(ids[1:], ())]
    async with channel_to(server.address) as channel:
        path = "/tokenwire.v1.TokenizerService/DecodeBatchStream"
        call = channel.stream_stream(path, response_deserializer=StepResponse.FromString)()
        await exchange(call, Step(opens=opens(1, 2, stop_strings=["!"])).SerializeToString())
        for way in ways * 2:
            for text in "ab", "cd":
                assert (await exchange(call, way(text.encode()))).texts == list(text)
        first, second = [await exchange(call, step(b"!e")) for _ in range(2)]
        assert ([each.sequence_id for each in first.finishes], first.texts) == ([1], ["", "e"])
        assert (second.unknown_sequence_ids, second.texts) == ([1], ["", "e"])
        call.cancel()
