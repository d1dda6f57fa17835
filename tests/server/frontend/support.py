"""Calling the front end's three APIs, and putting their answers into one form."""

import json
from typing import NamedTuple

import pytest

from tests.engine.replies.support import TOOLS, hermes
from tests.web import ask

CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
PATHS = CHAT, MESSAGES, RESPONSES
UPSTREAMS = "vllm", "sglang", "llama.cpp"
LENGTH, EOS = 4000, "<|im_end|>"
HI = [{"role": "user", "content": "Hi"}]
THINK = "<think>\nHm\n</think>\n\n"
BREW, RING = hermes("brew", '{"cups": 2}'), hermes("ring", "{}")
_FUNCTIONS = [tool["function"] for tool in TOOLS]
OFFERED = {
    CHAT: TOOLS,
    MESSAGES: [{"name": each["name"], "input_schema": each["parameters"]} for each in _FUNCTIONS],
    RESPONSES: [{"type": "function"} | each for each in _FUNCTIONS],
}
LIMITS = {CHAT: "max_tokens", MESSAGES: "max_tokens", RESPONSES: "max_output_tokens"}

each_path = pytest.mark.parametrize("path", PATHS)
each_way = pytest.mark.parametrize("stream", [False, True])
each_upstream = pytest.mark.parametrize("model", UPSTREAMS)


class Said(NamedTuple):
    content: str = ""
    reasoning: str = ""
    # The name and the arguments of each.
    calls: tuple = ()
    # In the API's own word.
    finish: str = ""


def write_config(path, tables):
    lines = (
        f'tokenizers."{name}".{key} = {json.dumps(value)}'
        for name, table in tables.items()
        for key, value in table.items()
    )
    path.write_text("\n".join(lines))
    return path


def body_for(path, messages=HI, **fields):
    return {"input" if path == RESPONSES else "messages": messages} | fields


def post(front, path, messages=HI, under="", headers=(), **fields):
    """Call a path under a prefix. A stream's body is given as the list of its events."""
    reply = ask(front.address, under + path, body_for(path, messages, **fields), **dict(headers))
    if reply.headers["content-type"] != "text/event-stream":
        return reply
    lines = (line for line in reply.body.split(b"\n") if line.startswith(b"data: {"))
    return reply._replace(body=[json.loads(line[5:]) for line in lines])


def answer(front, path, messages=HI, **fields):
    """Return the whole response, which is put together from its events if it is streamed."""
    status, body, _ = post(front, path, messages, **fields)
    assert status == 200, body
    if not fields.get("stream"):
        return body
    return {CHAT: _chat_of, MESSAGES: _message_of, RESPONSES: _response_of}[path](body)


def said(front, path, messages=HI, **fields):
    body = answer(front, path, messages, **fields)
    if path == CHAT:
        ((message, finish),) = [(c["message"], c["finish_reason"]) for c in body["choices"]]
        calls = [call["function"] for call in message.get("tool_calls", ())]
        pairs = tuple((call["name"], call["arguments"]) for call in calls)
        return Said(message["content"] or "", message.get("reasoning_content", ""), pairs, finish)
    if path == MESSAGES:
        blocks, finish = body["content"], body["stop_reason"]
        texts = ("".join(block.get(key, "") for block in blocks) for key in ("text", "thinking"))
        calls = [(each["name"], json.dumps(each["input"])) for each in blocks if "input" in each]
        return Said(*texts, tuple(calls), finish)
    parts = [part for item in body["output"] for part in item.get("content", ())]
    kinds = "output_text", "reasoning_text"
    texts = ("".join(part["text"] for part in parts if part["type"] == kind) for kind in kinds)
    calls = [(item["name"], item["arguments"]) for item in body["output"] if "arguments" in item]
    return Said(*texts, tuple(calls), body["status"])


def _chat_of(events):
    choices, usage = {}, None
    for event in events:
        usage = event.get("usage", usage)
        for each in event["choices"]:
            blank = {"message": {"content": ""}, "logprobs": {"content": []}}
            choice = choices.setdefault(each["index"], blank)
            message, delta = choice["message"], each["delta"]
            assert not choice.get("finish_reason")
            choice["finish_reason"] = each["finish_reason"]
            choice["logprobs"]["content"] += each.get("logprobs", {"content": []})["content"]
            for key in delta.keys() & {"content", "reasoning_content"}:
                message[key] = message.get(key, "") + delta[key]
            for call in delta.get("tool_calls", ()):
                calls = message.setdefault("tool_calls", [])
                if call.pop("index") == len(calls):
                    calls.append(call)
                else:
                    calls[-1]["function"]["arguments"] += call["function"]["arguments"]
    return {"choices": [*choices.values()], "usage": usage}


def _message_of(events):
    (first, *middle, ending, last), blocks = events, []
    assert (first["type"], last["type"]) == ("message_start", "message_stop")
    for event in middle:
        blocks += [event["content_block"]] if event["type"] == "content_block_start" else []
        assert event["index"] == len(blocks) - 1
        for key, text in event.get("delta", {}).items():
            if key == "partial_json":
                blocks[-1]["input"] = json.loads(text)
            elif key != "type":
                blocks[-1][key] += text
    assert sum(event["type"] == "content_block_stop" for event in middle) == len(blocks)
    return first["message"] | ending["delta"] | {"content": blocks, "usage": ending["usage"]}


def _response_of(events):
    response = events[-1]["response"]
    assert [event["sequence_number"] for event in events] == [*range(len(events))]
    for index, item in enumerate(response["output"]):
        first, *middle, last = [each for each in events if each.get("output_index") == index]
        assert (first["item"]["id"], last["item"]) == (item["id"], item)
        whole = item["content"][0]["text"] if "content" in item else item.get("arguments")
        assert "".join(each.get("delta", "") for each in middle) == item.get("input", whole)
    return response
