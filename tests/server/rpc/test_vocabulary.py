"""Decode, DecodeBatch, LookupTokens, GetTokenizer and ListTokenizers."""

import pytest

from tests.server.support import END, PAD, PAIR, chat, failure, single
from tokenwire.engine import Tokenizer
from tokenwire.v1 import tokenizer_pb2 as pb


@pytest.mark.parametrize("repeats", [1, 30_000])
@pytest.mark.parametrize(("skip", "text"), [(None, "abé"), (False, "abé<end>")])
async def test_decode(stub, repeats, skip, text):
    ids = [PAIR, *"é".encode(), END, -1, 10**6] * repeats
    response = await stub.Decode(pb.DecodeRequest(ids=ids, skip_special_tokens=skip))
    assert response.text == text * repeats


@pytest.mark.parametrize("count", [0, 3, 5000])
@pytest.mark.parametrize(("skip", "tail"), [(None, ""), (False, "<end>")])
async def test_decode_batch(stub, count, skip, tail):
    sequences = [{"ids": [*str(n).encode(), END]} for n in range(count)]
    request = pb.DecodeBatchRequest(sequences=sequences, skip_special_tokens=skip)
    assert (await stub.DecodeBatch(request)).texts == [f"{n}{tail}" for n in range(count)]


@pytest.mark.parametrize("repeats", [1, 500])
async def test_lookup(stub, repeats):
    request = pb.LookupTokensRequest(
        tokenizer="gpt2", ids=[995, 50256, -5] * repeats, tokens=["Ġworld", "no such"] * repeats
    )
    world = pb.TokenInfo(id=995, token="Ġworld", raw_bytes=b" world", found=True)
    text = "<|endoftext|>"
    end = pb.TokenInfo(id=50256, token=text, raw_bytes=text.encode(), special=True, found=True)
    response = await stub.LookupTokens(request)
    assert list(response.by_id) == [world, end, pb.TokenInfo(id=-5)] * repeats
    assert list(response.by_token) == [world, pb.TokenInfo(token="no such")] * repeats


async def test_info_describes_the_model_folder(stub, model):
    local = Tokenizer.from_pretrained(model)
    assert (await stub.GetTokenizer(pb.GetTokenizerRequest())).info == pb.TokenizerInfo(
        max_request_bytes=32 * 2**20,
        name="bytes",
        fingerprint=local.fingerprint,
        model_type="BPE",
        vocab_size=260,
        special_tokens={"<end>": END, "<pad>": PAD},
        eos_ids=[END],
        max_length=2048,
        has_chat_template=True,
        compiled=local.compiled,
        chat_features={"tools": True, "system": True},
    )


async def test_info_has_the_files_settings(stub):
    info = (await stub.GetTokenizer(pb.GetTokenizerRequest(tokenizer="minilm"))).info
    assert info.truncation == pb.Truncation(
        max_length=128, strategy="TRUNCATION_STRATEGY_LONGEST_FIRST", direction="DIRECTION_RIGHT"
    )
    assert info.padding == pb.Padding(length=128, pad_id=0, direction="DIRECTION_RIGHT")
    assert not info.HasField("max_length")


async def test_tokenizers_are_listed_as_configured(stub):
    listed = (await stub.ListTokenizers(pb.ListTokenizersRequest())).tokenizers
    names = ["bytes", "gpt2", "minilm", "dropout", "rewriting", "canine:codepoint"]
    assert [info.name for info in listed] == names


async def test_canine_needs_no_file(stub):
    response = await stub.Encode(single("hé", "canine:codepoint", add_special_tokens=False))
    assert response.encoding.ids == [ord("h"), ord("é")]


async def test_an_unknown_name_gets_the_known_ones_from_every_method(stub):
    name = {"tokenizer": "nope"}
    calls = [
        stub.Encode(pb.EncodeRequest(**name)),
        stub.EncodeBatch(pb.EncodeBatchRequest(**name)),
        stub.CountTokens(pb.CountTokensRequest(**name)),
        stub.EncodeChat(chat(**name)),
        stub.Decode(pb.DecodeRequest(**name)),
        stub.DecodeBatch(pb.DecodeBatchRequest(**name)),
        stub.LookupTokens(pb.LookupTokensRequest(**name)),
        stub.GetTokenizer(pb.GetTokenizerRequest(**name)),
        stub.EncodeStream(iter([pb.EncodeStreamRequest(**name)])).read(),
        stub.DecodeStream(iter([pb.DecodeStreamRequest(**name)])).read(),
        stub.DecodeBatchStream(iter([pb.DecodeBatchStreamRequest(**name)])).read(),
    ]
    ((code, message),) = {await failure(call) for call in calls}
    assert code == "NOT_FOUND"
    assert "'nope'" in message
    assert "bytes, gpt2, minilm" in message
