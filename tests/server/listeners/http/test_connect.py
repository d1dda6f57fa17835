import pytest
from google.protobuf import json_format

from tests.server.support import batch, chat, runaway, single, stub_for
from tests.web import RPC
from tokenwire.server.telemetry.failures import cause_of
from tokenwire.v1 import tokenizer_pb2 as pb

REQUESTS = {
    "Encode": single("Tea 🍵", "gpt2", fields=["FIELD_TOKENS", "FIELD_OFFSETS"]),
    "EncodeBatch": batch(["tea " * 20] * 500),
    "CountTokens": pb.CountTokensRequest(inputs=[{"text": "tea"}]),
    "Chunk": pb.ChunkRequest(texts=["green tea"], options={"max_tokens": 5}),
    "EncodeChat": chat(return_text=True, return_spans=True),
    "Decode": pb.DecodeRequest(ids=b"tea"),
    "DecodeBatch": pb.DecodeBatchRequest(sequences=[{"ids": b"tea"}]),
    "DecodeChat": pb.DecodeChatRequest(ids=b"tea"),
    "LookupTokens": pb.LookupTokensRequest(ids=[200], tokens=["ab"]),
    "GetTokenizer": pb.GetTokenizerRequest(tokenizer="minilm"),
    "ListTokenizers": pb.ListTokenizersRequest(),
}
METHODS = pb.DESCRIPTOR.services_by_name["TokenizerService"].methods


@pytest.mark.parametrize("method", [m.name for m in METHODS if not m.client_streaming])
async def test_every_unary_call_gives_what_grpc_does_in_both_codecs(web, method):
    request = REQUESTS[method]
    async with stub_for(web.address) as stub:
        expected = await getattr(stub, method)(request)
    in_json = web.ask(RPC + method, json_format.MessageToDict(request) | {"fromTheFuture": 1})
    assert in_json.body == json_format.MessageToDict(expected)
    in_proto = web.ask(RPC + method, request.SerializeToString(), content_type="application/proto")
    assert type(expected).FromString(in_proto.body) == expected
    assert in_proto.headers["content-type"] == "application/proto"


@pytest.mark.parametrize(
    ("method", "body", "headers", "status", "code"),
    [
        ("Encode", {"tokenizer": "x"}, {}, 404, "not_found"),
        ("Encode", {"input": {"text": 1}}, {}, 400, "invalid_argument"),
        ("Encode", {"input": [1]}, {}, 400, "invalid_argument"),
        ("Encode", {"options": {"fields": [[]], "offsetUnit": {}}}, {}, 400, "invalid_argument"),
        ("Decode", {"ids": [2**40]}, {}, 400, "invalid_argument"),
        ("Encode", b"[]", {}, 400, "invalid_argument"),
        ("Encode", b"\xff", {"content_type": "application/proto"}, 400, "invalid_argument"),
        (
            "EncodeChat",
            {"tokenizer": "gpt2", "messagesJson": "[{}]"},
            {},
            400,
            "failed_precondition",
        ),
        ("Encode", {}, {"content_type": "text/plain"}, 415, "unimplemented"),
        ("Encode", {}, {"connect_timeout_ms": "soon"}, 400, "invalid_argument"),
        ("Encode", None, {}, 405, "unimplemented"),
        ("DecodeStream", {}, {}, 501, "unimplemented"),
        ("Brew", {}, {}, 404, "unimplemented"),
    ],
)
def test_an_error_has_connects_shape(web, method, body, headers, status, code):
    reply = web.ask(RPC + method, body, **headers)
    assert (reply.status, reply.body["code"]) == (status, code)
    assert reply.body["message"]


@pytest.mark.parametrize(
    ("method", "body", "field"),
    [
        ("Encode", {"input": "secret"}, "input"),
        ("Encode", {"input": {"words": ["secret"]}}, "words"),
        ("Encode", {"options": {"truncation": "2"}}, "truncation"),
        ("Encode", {"options": {"offsetUnit": "secret"}}, "offsetUnit"),
        ("CountTokens", {"inputs": ["secret"]}, "inputs"),
        ("CountTokens", {"inputs": {"text": "secret"}}, "inputs"),
        ("Decode", {"ids": ["secret"]}, "ids"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused_and_the_log_may_name_its_field(
    web, method, body, field
):
    reply = web.ask(RPC + method, body)
    assert (reply.status, reply.body["code"]) == (400, "invalid_argument")
    assert field in (cause := cause_of(reply.body["message"]))
    assert "secret" not in cause


def test_nulls_and_unknown_fields_are_passed_over_at_any_depth_and_both_spellings_are_known(web):
    clean = {"inputs": [{"text": "tea"}], "options": {"truncation": {"maxLength": 2}}}
    options = {"truncation": {"max_length": 2, "new": "x"}, "padding": None}
    reply = web.ask(
        RPC + "EncodeBatch", {"inputs": [{"text": "tea", "new": []}], "options": options}
    )
    assert (reply.status, reply.body) == (200, web.ask(RPC + "EncodeBatch", clean).body)
    assert len(reply.body["encodings"][0]["ids"]) == 2


def test_a_timeout_ends_the_call(web):
    request = json_format.MessageToDict(runaway())
    reply = web.ask(RPC + "EncodeChat", request, connect_timeout_ms="50")
    assert (reply.status, reply.body["code"]) == (504, "deadline_exceeded")


def test_a_reply_is_weighed_as_json(web):
    request = {"options": {"padding": {"length": 4_000_000, "padId": 1}}}
    assert "--max-reply-bytes" in web.ask(RPC + "Encode", request).body["message"]
