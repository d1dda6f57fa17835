import pytest
from google.protobuf import json_format

from tests.server.support import batch, chat, runaway, single, stub_for
from tests.serving import free_address, metric, serving, until
from tests.web import RPC, ask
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
    in_json = web.ask(RPC + method, json_format.MessageToDict(request))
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
    response = web.ask(RPC + method, body, **headers)
    assert (response.status, response.body["code"]) == (status, code)
    assert response.body["message"]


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
    response = web.ask(RPC + method, body)
    assert (response.status, response.body["code"]) == (400, "invalid_argument")
    assert field in (cause := cause_of(response.body["message"]))
    assert "secret" not in cause


@pytest.mark.parametrize(
    ("method", "body", "advice"),
    [
        ("EncodeChat", {"tools": "[]"}, "'tools'; the nearest in EncodeChatRequest is toolsJson"),
        ("Encode", {"options": {"addSpecialToken": False}}, "is addSpecialTokens"),
        ("CountTokens", {"inputs": [{}, {"txt": None}]}, "each of inputs has the unknown field"),
        ("ListTokenizers", {"all": True}, "ListTokenizersRequest has none"),
        ("EncodeChat", {"toolsJson": "[]", "tools_json": "[{}]"}, "both toolsJson and tools_json"),
    ],
)
def test_a_field_that_would_be_lost_is_refused_at_any_depth(web, method, body, advice):
    response = web.ask(RPC + method, body)
    assert (response.status, response.body["code"]) == (400, "invalid_argument")
    assert advice in response.body["message"]


def test_nulls_are_unset_fields_and_both_spellings_are_known(web):
    clean = {"inputs": [{"text": "tea"}], "options": {"truncation": {"maxLength": 2}}}
    options = {"truncation": {"max_length": 2}, "padding": None}
    response = web.ask(
        RPC + "EncodeBatch", {"inputs": [{"text": "tea", "pair": None}], "options": options}
    )
    assert (response.status, response.body) == (200, web.ask(RPC + "EncodeBatch", clean).body)
    assert len(response.body["encodings"][0]["ids"]) == 2


@pytest.mark.sweep
async def test_a_call_that_is_cheap_in_protobuf_needs_no_worker_in_json(model):
    metrics, text = free_address(), "tea, " * 600
    flags = "--tokenizer", model, "--metrics-listen", metrics, "--max-queue-bytes", 1
    with serving(*flags, "--chat-timeout", 600, http=True) as (address, _):
        async with stub_for(address) as stub:
            blocker = stub.EncodeChat(runaway())
            await until(lambda: metric(metrics, "queue_bytes"))
            ids = ask(address, RPC + "Encode", {"input": {"text": text}}).body["encoding"]["ids"]
            assert ids == list(text.encode())
            assert ask(address, RPC + "Decode", {"ids": ids[:1000]}).body == {"text": text[:1000]}
            # These would hold the loop for too long, on their way in and on their way out.
            assert ask(address, RPC + "CountTokens", {"inputs": [{}] * 5000}).status == 429
            padded = {"options": {"padding": {"length": 8000}}}
            assert ask(address, RPC + "Encode", padded).status == 429
            blocker.cancel()


def test_a_timeout_ends_the_call(web):
    request = json_format.MessageToDict(runaway())
    response = web.ask(RPC + "EncodeChat", request, connect_timeout_ms="50")
    assert (response.status, response.body["code"]) == (504, "deadline_exceeded")


def test_a_reply_is_weighed_as_json(web):
    request = {"options": {"padding": {"length": 4_000_000, "padId": 1}}}
    assert "--max-reply-bytes" in web.ask(RPC + "Encode", request).body["message"]
