"""The models that vLLM renders in code, beside its Rust renderer, where its Python agrees."""

import contextlib
from random import Random

import pytest

from tests.coded_models import TOKENS, agent_chat, write_coded_model
from tests.engine.chat.support import ASK
from tests.other_apis import as_messages, as_responses
from tests.serving import serving
from tests.vllm_renderer import rendering
from tests.web import MESSAGES, RENDER, RESPONSES, ask

EFFORTS = None, None, "none", "low", "high", "max"
_VALUES = "a", "", 2, 2.5, 1e-5, -1.5e-5, 1e-7, 1e20, True, None, [], ["a", 1], {"b": [1e-6, "茶"]}


@pytest.fixture
def pair(tmp_path):
    """Return a function that starts both servers on a model, and gives one that compares them."""
    with contextlib.ExitStack() as stack:

        def start(model_type):
            folder = write_coded_model(tmp_path, model_type)
            ours = stack.enter_context(serving("--tokenizer", f"m={folder}", http=True)).address
            theirs = stack.enter_context(rendering(folder)).address

            def compare(path, body):
                got, expected = (ask(each, path, body | {"model": "m"}) for each in (ours, theirs))
                assert got.status == expected.status, (body, got.body, expected.body)
                assert got.body.get("token_ids") == expected.body.get("token_ids"), body
                return got.status == 200

            return compare

        yield start


@pytest.mark.parametrize("model_type", TOKENS)
def test_an_agents_chat_gets_vllms_ids(pair, model_type):
    compare, random, answered = pair(model_type), Random(1), 0
    is_harmony = model_type == "gpt_oss"
    spelt = " ".join(TOKENS[model_type]).split() if model_type != "deepseek_v4" else ()
    for _ in range(150):
        chat = agent_chat(random, more_words=random.choice([(), spelt]), with_parts=True)
        if model_type == "deepseek_v32":  # Only Rust has blank lines in its text about tools.
            chat.pop("tools", None)
        if effort := random.choice(EFFORTS):
            chat["reasoning_effort"] = effort
        answered += compare(RENDER, chat)
        made = [each for each in chat["messages"] if "tool_calls" in each]
        if not (is_harmony and (made or effort == "none")):
            compare(MESSAGES, as_messages(chat))
        has_parts = any(type(each["content"]) is list for each in chat["messages"])
        if not has_parts and not (is_harmony and any(each["content"] for each in made)):
            compare(RESPONSES, as_responses(chat))
    assert answered > 90


def _schema(random, depth):
    """Return a JSON schema in which any keyword may be missing, or be of the wrong type."""

    def inner():
        return _schema(random, depth - 1)

    kinds = "object", "object", "string", "array", "integer", "boolean", "null", ["integer", "null"]
    makers = {
        "description": lambda: random.choice(["Same", "Same", "Two\nlines"]),
        "title": lambda: "Leaf",
        "default": lambda: random.choice(_VALUES),
        "enum": lambda: ["a", 1, "null"],
        "examples": lambda: ["a", 1],
        "nullable": lambda: True,
        "required": lambda: ["a"],
    }
    schema = {"type": random.choice(kinds)}
    schema |= {key: make() for key, make in makers.items() if random.random() < 0.3}
    if depth:
        schema |= {"properties": {"b": inner(), "a": inner()}, "items": inner()}
        if random.random() < 0.2:
            schema["oneOf"] = [inner(), inner()]
    key = random.choice([*schema, "oneOf"])
    return schema | {key: random.choice(_VALUES)} if random.random() < 0.2 else schema


def test_harmony_writes_any_schema_as_vllm_does(pair):
    compare, random = pair("gpt_oss"), Random(1)
    for _ in range(400):
        description = random.choice(["", "One", "One\r\n\nThree\n", None])
        parameters = _schema(random, random.randint(0, 3)) | {"type": "object"}
        function = {"name": "f", "description": description, "parameters": parameters}
        tools = [{"type": "function", "function": each} for each in (function, {"name": "g"})]
        assert compare(RENDER, {"messages": [ASK], "tools": tools})
