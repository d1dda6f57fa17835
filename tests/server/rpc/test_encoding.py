"""Encode, EncodeBatch, EncodeStream and CountTokens, on the loop and in the pool."""

import pydoc_data.topics

import grpc
import pytest
import tokenizers

from tests.hub import tokenizer_file
from tests.server.support import END, PAD, PAIR, batch, channel_to, exchange, failure, single
from tokenwire.v1 import tokenizer_pb2 as pb

EVERY_FIELD = [name for name, number in pb.Field.items() if number]
PROSE = "".join(pydoc_data.topics.topics.values())
FEW = ["Hello, wörld 🍵", "", "a longer text, which is cut in some of the cases here"]
# Enough to be cut across both workers, with the longest text in the last part.
MANY = [PROSE[at : at + 40 + at % 300] for at in range(0, 400 * 701, 701)] + [PROSE[:700]]


def reference(name):
    tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_file(name)))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def message_of(encoding):
    return pb.Encoding(
        ids=encoding.ids,
        truncated=bool(encoding.overflowing),
        tokens=encoding.tokens,
        offset_starts=[start for start, _ in encoding.offsets],
        offset_ends=[end for _, end in encoding.offsets],
        type_ids=encoding.type_ids,
        word_ids=[-1 if word is None else word for word in encoding.word_ids],
        sequence_ids=[-1 if side is None else side for side in encoding.sequence_ids],
        special_tokens_mask=encoding.special_tokens_mask,
        attention_mask=encoding.attention_mask,
    )


@pytest.mark.parametrize("texts", [FEW, MANY], ids=["few", "many"])
@pytest.mark.parametrize("name", ["gpt2", "minilm"])
async def test_every_field_equals_the_reference(stub, name, texts):
    request = batch(texts, name, fields=EVERY_FIELD, offset_unit="OFFSET_UNIT_CHAR")
    response = await stub.EncodeBatch(request)
    assert list(response.encodings) == list(map(message_of, reference(name).encode_batch(texts)))


@pytest.mark.parametrize("text", ["", "Hello", PROSE[:60_000]], ids=["empty", "short", "long"])
async def test_by_default_only_ids_come_back_and_nothing_is_cut(stub, text):
    response = await stub.Encode(single(text, "minilm"))
    assert response.encoding == pb.Encoding(ids=reference("minilm").encode(text).ids)


async def test_an_empty_request_is_the_empty_text_on_the_first_tokenizer(stub):
    assert (await stub.Encode(pb.EncodeRequest())).HasField("encoding")
    assert not (await stub.EncodeBatch(pb.EncodeBatchRequest())).encodings
    assert (await stub.Encode(single("abc"))).encoding.ids == [PAIR, 99]


async def test_pairs_and_words(stub):
    inputs = [
        {"text": "Who?", "pair": "Me."},
        {"text": "Who?", "pair": ""},
        {"words": {"words": ["tokenizers", "win"]}},
        {"words": {"words": ["a"]}, "pair_words": {"words": ["b", "c"]}},
    ]
    options = {"fields": EVERY_FIELD, "offset_unit": "OFFSET_UNIT_CHAR"}
    encode = reference("minilm").encode
    assert list((await stub.EncodeBatch(batch(inputs, "minilm", **options))).encodings) == [
        message_of(encode("Who?", "Me.")),
        message_of(encode("Who?", "")),
        message_of(encode(["tokenizers", "win"], is_pretokenized=True)),
        message_of(encode(["a"], ["b", "c"], is_pretokenized=True)),
    ]


@pytest.mark.parametrize(
    ("unit", "end"), [("UNSPECIFIED", 5), ("BYTE", 5), ("CHAR", 2), ("UTF16", 3)]
)
async def test_offset_units(stub, unit, end):
    request = single("🍵x", fields=["FIELD_OFFSETS"], offset_unit=f"OFFSET_UNIT_{unit}")
    encoding = (await stub.Encode(request)).encoding
    assert encoding.offset_starts == [0, 0, 0, 0, end - 1]
    assert encoding.offset_ends == [end - 1] * 4 + [end]


@pytest.mark.parametrize(
    ("text", "options", "ids"),
    [
        ("<end>", {}, [END]),
        ("<end>", {"split_special_tokens": True}, list(b"<end>")),
        ("x", {"bos_id": 0, "eos_id": -2}, [0, 120, -2]),
        ("x", {"bos_id": 0, "add_special_tokens": False}, [120]),
        ("xyz", {"truncation": {"max_length": 2}}, [120, 121]),
        ("xyz", {"truncation": {"max_length": 2, "direction": "DIRECTION_LEFT"}}, [121, 122]),
        ("x", {"padding": {"length": 3}}, [120, PAD, PAD]),
        ("x", {"padding": {"length": 2, "pad_id": 0, "direction": "DIRECTION_LEFT"}}, [0, 120]),
        ("xyz", {"padding": {"pad_to_multiple_of": 4}}, [120, 121, 122, PAD]),
        ("xyz", {"padding": {"length": 1}}, [120, 121, 122]),
        ("xyz", {"padding": {}}, [120, 121, 122]),
    ],
)
async def test_options(stub, text, options, ids):
    assert (await stub.Encode(single(text, **options))).encoding.ids == ids


@pytest.mark.parametrize(
    ("strategy", "text"),
    [("UNSPECIFIED", b"1256"), ("ONLY_FIRST", b"1567"), ("ONLY_SECOND", b"1235")],
)
async def test_truncation_strategies(stub, strategy, text):
    truncation = {"max_length": 4, "strategy": f"TRUNCATION_STRATEGY_{strategy}"}
    response = await stub.Encode(single({"text": "123", "pair": "567"}, truncation=truncation))
    assert response.encoding == pb.Encoding(ids=text, truncated=True)


async def test_overflow_windows_have_the_same_fields_and_padding(stub):
    request = single(
        "123456",
        truncation={"max_length": 3, "stride": 1},
        padding={"pad_type_id": 7},
        fields=["FIELD_OVERFLOWING", "FIELD_TYPE_IDS"],
    )
    assert list((await stub.Encode(request)).encoding.overflowing) == [
        pb.Encoding(ids=b"345", type_ids=[0, 0, 0]),
        pb.Encoding(ids=[*b"56", PAD], type_ids=[0, 0, 7]),
    ]


async def test_the_files_settings_apply_only_on_request(stub):
    stored = tokenizers.Tokenizer.from_file(str(tokenizer_file("minilm")))
    texts = ["short", PROSE[:3000]]
    response = await stub.EncodeBatch(batch(texts, "minilm", use_file_settings=True))
    assert [each.ids for each in response.encodings] == [e.ids for e in stored.encode_batch(texts)]


async def test_padding_reaches_the_longest_across_workers(stub):
    oracle = reference("minilm")
    oracle.enable_padding()
    response = await stub.EncodeBatch(batch(MANY * 4, "minilm", padding={}))
    assert [each.ids for each in response.encodings] == [
        e.ids for e in oracle.encode_batch(MANY * 4)
    ]


async def test_dropout_repeats_under_a_seed_and_still_pads_level_without_one(stub):
    async def ids(**options):
        response = await stub.EncodeBatch(batch(["ab " * 100] * 60, "dropout", **options))
        return [list(each.ids) for each in response.encodings]

    assert await ids(dropout_seed=0) == await ids(dropout_seed=0) != await ids(dropout_seed=1)
    assert await ids() != await ids()
    assert len(set(map(len, await ids(padding={})))) == 1


@pytest.mark.parametrize("texts", [FEW, MANY], ids=["few", "many"])
@pytest.mark.parametrize("special", [None, False])
async def test_count_tokens(stub, texts, special):
    inputs = [{"text": text} for text in texts]
    request = pb.CountTokensRequest(tokenizer="minilm", inputs=inputs, add_special_tokens=special)
    expected = reference("minilm").encode_batch(texts, add_special_tokens=special is None)
    assert (await stub.CountTokens(request)).counts == list(map(len, expected))


@pytest.mark.parametrize("texts", [FEW, MANY * 4], ids=["few", "many"])
async def test_a_batch_fails_whole_and_names_its_first_bad_input(stub, texts):
    mixed = {"text": "a", "pair_words": {}}
    code, message = await failure(stub.EncodeBatch(batch([*texts, mixed, *texts, mixed])))
    assert code == "INVALID_ARGUMENT"
    assert message.startswith(f"inputs[{len(texts)}]: ")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"fields": [0]}, "fields"),
        ({"offset_unit": 9}, "offset_unit"),
        ({"truncation": {"max_length": 2, "strategy": 9}}, "truncation.strategy"),
        ({"truncation": {"max_length": 2, "stride": 2}}, "truncation.stride"),
        ({"padding": {"direction": 9}}, "padding.direction"),
        ({"padding": {}, "tokenizer": "gpt2"}, "pad_id"),
    ],
)
async def test_a_bad_option_is_named(stub, options, named):
    code, message = await failure(stub.Encode(single("wxyz", **options)))
    assert code == "INVALID_ARGUMENT"
    assert named in message


@pytest.mark.parametrize("raw", [b"\x12\x05ab", b"\xff", b"\x13", b"\x12\x03\x0a\x01\xff"])
async def test_a_malformed_request_is_the_callers_fault(server, raw):
    async with channel_to(server.address) as channel:
        call = channel.unary_unary("/tokenwire.v1.TokenizerService/EncodeBatch")
        assert (await failure(call(raw)))[0] == "INVALID_ARGUMENT"


async def test_fields_may_come_in_any_order_and_unknown_ones_are_ignored(server):
    unknown = b"\x70\x01" + b"\x751234" + b"\x7112345678" + b"\x72\x02hi"
    pieces = [pb.EncodeBatchRequest(options={"bos_id": 7}), batch(MANY), batch(MANY, "gpt2")]
    raw = unknown.join(piece.SerializeToString() for piece in pieces)
    async with channel_to(server.address) as channel:
        response = await channel.unary_unary("/tokenwire.v1.TokenizerService/EncodeBatch")(raw)
    encodings = pb.EncodeBatchResponse.FromString(response).encodings
    expected = reference("gpt2").encode_batch(MANY * 2)
    assert [each.ids for each in encodings] == [[7, *each.ids] for each in expected]


@pytest.mark.parametrize("text", ["a", "a" * 50_000], ids=["short", "long"])
async def test_an_unknown_group_is_ignored_with_all_that_is_in_it(server, text):
    raw = (
        single(text).SerializeToString()
        + b"\x4b"
        + single("b", "nope").SerializeToString()
        + b"\x4c"
    )
    async with channel_to(server.address) as channel:
        response = await channel.unary_unary("/tokenwire.v1.TokenizerService/Encode")(raw)
    assert pb.EncodeResponse.FromString(response).encoding.ids == [97] * len(text)


def on_stream(texts, tokenizer="", **options):
    return pb.EncodeStreamRequest.FromString(batch(texts, tokenizer, **options).SerializeToString())


async def test_encode_stream_answers_in_order_with_the_first_messages_tokenizer(stub):
    batches = [MANY, FEW, [], MANY[:99], FEW, MANY, FEW]
    requests = [on_stream(texts, "minilm" if n else "gpt2") for n, texts in enumerate(batches)]
    responses = [
        [each.ids for each in r.encodings] async for r in stub.EncodeStream(iter(requests))
    ]
    encode = reference("gpt2").encode_batch
    assert responses == [[each.ids for each in encode(texts)] for texts in batches]


async def test_encode_stream_works_in_lock_step_with_each_messages_own_options(stub):
    call = stub.EncodeStream()
    assert (await exchange(call, on_stream(["x"], bos_id=1))).encodings[0].ids == [1, 120]
    assert (await exchange(call, on_stream(["x"]))).encodings[0].ids == [120]
    await call.done_writing()
    assert await call.read() is grpc.aio.EOF


async def test_encode_stream_fails_only_after_the_earlier_replies(stub):
    call = stub.EncodeStream(iter([on_stream(MANY), on_stream(["x"], offset_unit=9)]))
    assert len((await call.read()).encodings) == len(MANY)
    assert (await failure(call.read()))[0] == "INVALID_ARGUMENT"
