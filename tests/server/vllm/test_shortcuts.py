"""A shortcut gives the same JSON as the general code, in the same key order, or declines."""

import copy
import json
from random import Random

import pytest

from tests.engine.chat.support import ASK, TOOLS, call, calls, result, says
from tokenwire.engine.unstable import parse_tool
from tokenwire.server.vllm.chat import parsed_message, tool_json
from tokenwire.server.vllm.renderers.spelling import message_json
from tokenwire.server.vllm.shortcuts import BILLING_LINE, usual_message, usual_tool

MESSAGES = [
    *(ASK, says("system", "Be brief."), says("assistant", "So", reasoning_content="Hm.")),
    *(calls(), calls(call(), call("{"), content="So"), result()),
]
KEYS = (
    *("role", "content", "name", "refusal", "reasoning", "reasoning_content", "tool_calls", "task"),
    *("tool_call_id", "id", "type", "function", "custom", "arguments", "strict", "defer_loading"),
)
VALUES = None, "", "a", "[1]", BILLING_LINE, "user", "tool", "developer", 0, True, [], ["a"], {}


def spoilt(value, random):
    """Return a copy in which one object may have a key changed, added, removed or moved."""
    if isinstance(value, list):
        return [spoilt(item, random) for item in value]
    if not isinstance(value, dict):
        return value
    items = [(key, spoilt(item, random)) for key, item in value.items()]
    if random.random() < 0.3:
        random.shuffle(items)
        items = items[random.random() < 0.2 :]
    if random.random() < 0.3:
        items.append((random.choice([*KEYS, *value]), random.choice(VALUES)))
    return dict(items)


@pytest.mark.parametrize("as_parts", [False, True])
def test_a_usual_message_is_what_parsing_and_spelling_give(as_parts):
    assert all(usual_message(each, as_parts) for each in MESSAGES)
    random = Random(1)
    for _ in range(10_000):
        sent = spoilt(random.choice(MESSAGES), random)
        if quick := usual_message(sent, as_parts):
            general = message_json(parsed_message(copy.deepcopy(sent), 0), as_parts)
            assert json.dumps(quick) == json.dumps(general), sent


def test_a_usual_tool_is_what_parsing_and_spelling_give():
    assert usual_tool(TOOLS[0])
    random = Random(1)
    for _ in range(3000):
        if quick := usual_tool(sent := spoilt(TOOLS[0], random)):
            general = tool_json(parse_tool(copy.deepcopy(sent), "tools[0]"))
            assert json.dumps(quick) == json.dumps(general), sent
