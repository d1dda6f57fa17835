"""vLLM's routes. The integration tests hold their ids equal to those of vLLM's own renderer."""

import contextlib
import json
from http.client import HTTPConnection

import pytest
import tokenizers

from tests.hub import tokenizer_file
from tests.server.support import END
from tests.serving import metric
from tests.web import RENDER

COMPLETIONS = "/v1/completions/render"
CHAT = {"messages": [{"role": "user", "content": "hi"}]}
CHAT_IDS = [*b"user:hi", END, *b"bot:"]


def test_tokenize_takes_a_prompt_or_a_chat(web):
    request = {"model": "minilm", "prompt": "Tea", "return_token_strs": True, "unknown": 1}
    assert web.ask("/tokenize", request).body == {
        "count": 3,
        "max_model_len": None,
        "tokens": [101, 5572, 102],
        "token_strs": ["[CLS]", "tea", "[SEP]"],
    }
    assert web.ask("/tokenize", request | {"add_special_tokens": False}).body["tokens"] == [5572]
    expected = {"count": 12, "max_model_len": 20, "tokens": CHAT_IDS, "token_strs": None}
    assert web.ask("/tokenize", CHAT).body == expected
    assert web.ask("/tokenize", {"prompt": ""}).body["tokens"] == []


def test_a_large_prompt_gets_the_references_ids_and_comes_back_whole(web):
    text = "Tea 🍵 for two, and 二人で<|endoftext|> " * 3000
    ids = tokenizers.Tokenizer.from_file(str(tokenizer_file("gpt2"))).encode(text).ids
    assert web.ask("/tokenize", {"prompt": text, "model": "gpt2"}).body["tokens"] == ids
    assert web.ask("/detokenize", {"tokens": ids, "model": "gpt2"}).body == {"prompt": text}


@pytest.mark.parametrize("padding", [0, 100_000], ids=["on the loop", "in a worker"])
@pytest.mark.parametrize(
    ("fields", "ids"),
    [
        (r'"\u006dodel": "gpt\u0032"', [64]),
        ('"model": "gpt2", "other": {"model": "minilm"}', [64]),
        ('"other": {"model": "gpt2"}', [97]),
        ('"model": null', [97]),
    ],
)
def test_the_model_is_the_one_that_a_parser_finds(web, fields, ids, padding):
    body = f'{{"prompt": "a", {" " * padding}{fields}}}'.encode()
    assert web.ask("/tokenize", body).body["tokens"] == ids


def test_a_rendered_chat_carries_its_settings(web):
    settings = {"temperature": 0.5, "top_k": 3, "stop_token_ids": [5], "logit_bias": {"5": 1.0}}
    request = CHAT | settings | {"stop": "x", "max_tokens": 7, "max_completion_tokens": 5}
    request |= {"logprobs": True, "top_logprobs": 2, "response_format": {"type": "json_object"}}
    request |= {"stream": True, "priority": 3, "cache_salt": "s", "user": "u"}
    worked_out = {"stop": ["x"], "max_tokens": 5, "logprobs": 2, "ignore_eos": False}
    assert web.ask(RENDER, request, x_request_id="cup").body == {
        "request_id": "chatcmpl-cup",
        "model": "bytes",
        "token_ids": CHAT_IDS,
        "sampling_params": settings | worked_out | {"structured_outputs": {"json_object": True}},
        "stream": True,
        "priority": 3,
        "cache_salt": "s",
    }
    tag = {"type": "structural_tag", "format": {"type": "any_text"}}
    passed = web.ask(RENDER, CHAT | {"response_format": tag}).body["sampling_params"]
    assert json.loads(passed["structured_outputs"]["structural_tag"]) == tag
    first, second = (web.ask(RENDER, CHAT).body for _ in range(2))
    assert first["request_id"] != second["request_id"]
    assert (first["sampling_params"], first["stream"]) == ({"ignore_eos": False}, False)


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({"truncate_prompt_tokens": 3}, CHAT_IDS[-3:]),
        ({"truncate_prompt_tokens": 3, "truncation_side": "right"}, CHAT_IDS[:3]),
        ({"truncate_prompt_tokens": 99}, CHAT_IDS),
        ({"truncate_prompt_tokens": -1, "max_tokens": 15}, CHAT_IDS),
        (
            {"messages": [{"role": "user", "content": "hi" * 9}]},
            [*b"user:", *b"hi" * 9, *CHAT_IDS[-5:]],
        ),
    ],
)
def test_a_prompt_is_cut_from_the_left_by_default(web, options, ids):
    assert web.ask(RENDER, CHAT | options).body["token_ids"] == ids


@pytest.mark.parametrize(
    ("prompt", "ids"),
    [
        ("xy", [[120, 121]]),
        (["x", "y"], [[120], [121]]),
        ([7, 8], [[7, 8]]),
        ([[7], [8]], [[7], [8]]),
    ],
)
def test_completions_take_every_form_of_prompt(web, prompt, ids):
    replies = web.ask(COMPLETIONS, {"prompt": prompt, "request_id": "r"}).body
    assert [reply["token_ids"] for reply in replies] == ids
    assert replies[-1]["request_id"] == ("cmpl-r-1" if len(ids) > 1 else "cmpl-r")
    assert replies[0]["sampling_params"] == {"max_tokens": 16, "ignore_eos": False}


def test_the_models_and_their_settings_are_told_without_paths(web):
    models = web.ask("/v1/models").body["data"]
    lengths = [(each["id"], each["max_model_len"]) for each in models]
    assert lengths == [("bytes", 20), ("gpt2", 1024), ("minilm", None)]
    info = web.ask("/tokenizer_info").body
    assert "messages" in info.pop("chat_template")
    assert info == {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": "<end>",
        "pad_token": "<pad>",
        "model_max_length": 2048,
        "legacy": False,
    }
    assert web.ask("/tokenizer_info?model=gpt2").body["eos_token"] == "<|endoftext|>"


@pytest.mark.parametrize(
    ("path", "body", "status", "param", "cause"),
    [
        (RENDER, CHAT | {"model": "x"}, 404, "model", "there is bytes, gpt2"),
        (RENDER, CHAT | {"model": "gpt2"}, 400, None, "no chat template"),
        (RENDER, {"messages": "Tea"}, 400, "messages", "Expected `array"),
        (RENDER, {"messages": [{"role": 1}]}, 400, "messages[0].role", "must be a string"),
        (RENDER, {"messages": [{"role": "cat"}]}, 400, None, "Cats cannot chat"),
        (RENDER, CHAT | {"temperature": -1}, 400, "temperature", ">= 0"),
        (RENDER, CHAT | {"truncate_prompt_tokens": 0}, 400, "prompt", "at least one token"),
        (RENDER, CHAT | {"chat_template_kwargs": {"spin": 99999}}, 400, None, "--chat-timeout"),
        (RENDER, CHAT | {"response_format": {"type": "haiku"}}, 400, "response_format", "must be"),
        ("/tokenize", {}, 400, "prompt", "or messages"),
        ("/detokenize", {"tokens": [-1]}, 400, "tokens[0]", ">= 0"),
        (COMPLETIONS, {"prompt": ["a", [1]]}, 400, "prompt", "mixture"),
        (COMPLETIONS, {"prompt": ["a"] * 70_000}, 400, None, "--max-batch-inputs"),
        (COMPLETIONS, {"prompt": ["a"] * 9999, "stop": "x" * 99_999}, 400, None, "--max-reply-b"),
        ("/tokenize", None, 405, None, "POST"),
        ("/health", {}, 405, None, "GET"),
        ("/v1/completions", {}, 404, None, "no such route"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_error_has_vllms_shape(web, path, body, status, param, cause):
    reply = web.ask(path, body)
    error = reply.body["error"]
    assert cause in error.pop("message")
    kind = "NotFoundError" if status == 404 else "BadRequestError"
    assert (reply.status, error) == (status, {"type": kind, "param": param, "code": status})


def test_routes_are_counted_as_methods(web):
    def read():
        calls = [{"method": "/tokenize", "status": status} for status in ("OK", "NOT_FOUND")]
        counts = [metric(web.metrics, "calls_total", **labels) for labels in calls]
        return [*counts, metric(web.metrics, "tokens_total", direction="encode")]

    before = read()
    web.ask("/tokenize", json.dumps({"prompt": "xyz"}).encode())
    web.ask("/tokenize", {"prompt": "xyz", "model": "x"})
    assert [new - old for new, old in zip(read(), before, strict=True)] == [1, 1, 3]


def test_no_depth_of_a_setting_is_the_servers_fault(web):
    bodies = (
        b'{"prompt": "a", "vllm_xargs": {"a": %b}}' % (b"[" * n + b"]" * n)
        for n in range(950, 1000)
    )
    with contextlib.closing(HTTPConnection(web.address)) as link:
        for body in bodies:
            link.request("POST", COMPLETIONS, body)
            reply = link.getresponse()
            assert (reply.status, b"nested too deeply" in reply.read()) in (
                (200, False),
                (400, True),
            )
