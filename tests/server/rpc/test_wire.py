"""Outlines of serialized requests, against protobuf's own parser."""

from random import Random

import pytest

from tests.server.support import batch
from tokenwire.server.core.costs import Rate
from tokenwire.server.rpc.wire import choice_in, has_more_values, outline
from tokenwire.v1 import tokenizer_pb2 as pb

# Group 9, which holds a group, and fields with the numbers of a name and of an item.
GROUP = b"\x4b\x0a\x01x\x53\x54\x12\x00\x4c"


def parsed(data):
    message = pb.EncodeBatchRequest.FromString(bytes(data))
    message.DiscardUnknownFields()
    return message


@pytest.mark.parametrize("seed", range(20))
async def test_the_head_and_the_parts_add_up_to_the_request(seed):
    random = Random(seed)
    texts = ["x" * random.choice([0, 5, 200, 20_000]) for _ in range(random.randrange(12))]
    pieces = [batch([text]) for text in texts] + [batch([], "name"), batch([], bos_id=1)]
    pieces = [*(piece.SerializeToString() for piece in pieces), GROUP, b"\x78\x01"]
    random.shuffle(pieces)
    whole = parsed(raw := b"".join(pieces))
    request = await outline(raw, 99)
    count, inputs = random.randrange(6), []
    parts = request.split(count, Rate(1, 10))
    for data, first in parts:
        assert first == len(inputs)
        assert parsed(data).inputs or not texts
        inputs += parsed(data).inputs
    assert len(parts) <= max(count, 1)
    assert inputs == list(whole.inputs)
    assert choice_in(raw) == ("name", "")
    whole.ClearField("inputs")
    assert parsed(request.head) == whole


async def test_parts_cost_about_the_same():
    request = await outline(batch(["x" * 98] * 10 + [""] * 10).SerializeToString(), 99)
    assert [first for _, first in request.split(3, Rate(0, 1))] == [0, 7, 14]
    assert [first for _, first in request.split(2, Rate(1, 0))] == [0, 6]


@pytest.mark.parametrize(
    ("item", "has_words"),
    [
        ({}, False),
        ({"text": "x" * 300}, False),
        ({"pair": "y"}, False),
        ({"text": "x", "pair": "y"}, False),
        ({"words": {}}, True),
        ({"text": "x", "pair_words": {"words": ["y"]}}, True),
    ],
)
async def test_words_are_found_without_parsing(item, has_words):
    request = await outline(batch(["a", item, "b"]).SerializeToString(), 99)
    assert request.has_words() == has_words


async def test_what_a_group_holds_is_never_taken_for_a_field_of_ours():
    as_if_an_open = b"\x4b\x12\x01\xff\x4c"
    assert pb.DecodeBatchStreamRequest.FromString(as_if_an_open) is not None
    assert not await has_more_values(as_if_an_open, pb.DecodeBatchStreamRequest.DESCRIPTOR, 9)
