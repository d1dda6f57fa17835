import pytest

from tests.engine.families import loaded
from tests.engine.texts import PROSE
from tests.server.support import failure
from tokenwire.client import Client
from tokenwire.v1 import tokenizer_pb2 as pb


@pytest.mark.parametrize("copies", [1, 100], ids=["on the loop", "across the workers"])
def test_a_client_gets_the_librarys_chunks(server, copies):
    texts = [*PROSE[:4], "", *PROSE[4:] * (copies - 1)]
    with Client(server.address, tokenizer="gpt2") as client:
        found = client.chunk_batch(texts, 30, overlap=5)
        assert found == [loaded("gpt2").chunk(text, 30, overlap=5) for text in texts]
        assert client.chunk(texts[1], 30, overlap=5) == found[1]


@pytest.mark.parametrize(("unit", "start"), [("UNSPECIFIED", 7), ("CHAR", 3), ("UTF16", 4)])
async def test_places_count_in_the_unit_that_is_asked_for(stub, unit, start):
    options = {"max_tokens": 7, "offset_unit": f"OFFSET_UNIT_{unit}"}
    [chunks] = (await stub.Chunk(pb.ChunkRequest(texts=["é🍵 tea"], options=options))).chunks
    assert chunks == pb.Chunks(starts=[0, start], ends=[start - 1, start + 3], token_counts=[6, 3])


@pytest.mark.parametrize(
    ("options", "cause"),
    [({}, "max_tokens is 0"), ({"max_tokens": 2}, "texts[1]: the character at index 0")],
)
async def test_a_failure_names_its_cause(stub, options, cause):
    status, message = await failure(stub.Chunk(pb.ChunkRequest(texts=["a", "🍵"], options=options)))
    assert (status, message[: len(cause)]) == ("INVALID_ARGUMENT", cause)
