"""An error may quote its caller, but the part of it that is logged must not.

Each case takes a good request, and puts a secret in one place at a time: as a key, as a value, or
as the key of a bad value.
"""

import json

import pytest

from tests.web import RENDER, RPC
from tokenwire.server.telemetry.failures import cause_of

SECRET = "hunter2"
CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]
MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "a"}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "b"},
]
CHAT = {"model": "bytes", "messages": MESSAGES, "tools": TOOLS, "chat_template_kwargs": {"a": 1}}
REQUESTS = {
    "/tokenize": CHAT,
    RENDER: CHAT | {"logit_bias": {"1": 1}, "stop": ["a"], "truncation_side": "left"},
    "/v1/completions/render": {"prompt": [[1]], "max_tokens": 1},
    "/detokenize": {"tokens": [1]},
    RPC + "Encode": {"input": {"text": "a"}, "options": {"fields": [1], "padding": {"length": 2}}},
    RPC + "LookupTokens": {"tokenizer": "bytes", "fingerprint": "", "tokens": ["a"]},
    RPC + "DecodeChat": {"ids": [1], "toolsJson": TOOLS},
    RPC + "EncodeChat": {
        "messagesJson": MESSAGES,
        "toolsJson": TOOLS,
        "templateKwargsJson": {"a": 1},
        "continueFinalField": "",
        "strict": True,
    },
}


def with_secrets(value):
    yield from (SECRET, f"'{SECRET}", f"{SECRET}\ud800", [SECRET])
    if isinstance(value, dict):
        for bad in None, "\ud800", float("nan"), 10**30:
            yield value | {SECRET: bad}
        for key, inner in value.items():
            yield from (value | {key: each} for each in with_secrets(inner))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from ([*value[:index], each, *value[index + 1 :]] for each in with_secrets(inner))


def encoded(body):
    if isinstance(body, dict):
        body = {key: json.dumps(each) if "Json" in key else each for key, each in body.items()}
    return json.dumps(body).encode()


@pytest.mark.parametrize("path", REQUESTS)
def test_no_key_or_value_of_a_request_is_in_the_logged_cause(web, path):
    responses = [web.ask(path, encoded(body)) for body in with_secrets(REQUESTS[path])]
    errors = {
        each.body.get("error", each.body)["message"] for each in responses if each.status > 200
    }
    assert len(errors) > 2
    assert [message for message in errors if SECRET in cause_of(message)] == []
