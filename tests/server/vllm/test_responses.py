"""What a template is given for a request to OpenAI's Responses."""

import pytest

from tests.engine.chat.support import ASK, says
from tests.server.vllm.support import answer, printing, prompt, refused_field, shown
from tokenwire.engine.processors import BertProcessing
from tokenwire.server.vllm.jobs import RENDER_RESPONSES

CALL = {"type": "function_call", "call_id": "a", "name": "brew", "arguments": '{"cups": 2}'}
TEXTS = "{% for m in messages %}{{ m.content }}.{% endfor %}{{ '>' if add_generation_prompt }}"
NAMESPACE = {"type": "namespace", "name": "tea", "tools": [{"type": "function", "name": "brew"}]}


def given(expression="messages", **body):
    return shown(RENDER_RESPONSES, expression, {"input": "Assam"} | body)


def typed(kind, *texts):
    return [{"type": kind, "text": text} for text in texts]


def thinks(*texts, key="content"):
    return {"type": "reasoning", key: typed("reasoning_text", *texts)}


def function(name, arguments):
    return {"id": "a", "type": "function", "function": {"name": name, "arguments": arguments}}


def test_the_items_of_a_turn_become_one_message():
    patch = {"type": "custom_tool_call", "call_id": "a", "name": "patch", "input": "+tea"}
    output = {"type": "function_call_output", "call_id": "a", "output": typed("input_text", "Hot")}
    items = [
        thinks("Boil."),
        says("assistant", "On it."),
        CALL | {"namespace": "tea"},
        patch,
        output,
    ]
    made = [function("tea__brew", {"cups": 2}), function("patch", {"input": "+tea"})]
    assert given(input=items, instructions="Be brief.") == [
        says("system", "Be brief."),
        says("assistant", "On it.", tool_calls=made, reasoning="Boil.", reasoning_content="Boil."),
        says("tool", "Hot", tool_call_id="a"),
    ]
    assert given() == [ASK]


def test_a_second_text_or_reasoning_starts_a_message_and_only_first_parts_count():
    items = [thinks("One", "Lost"), thinks("Two", key="summary")]
    items += [says("assistant", typed("output_text", "Three", "Lost")), says("assistant", "Four")]
    assert [(each.get("reasoning"), each["content"]) for each in given(input=items)] == [
        ("One", ""),
        ("Two", "Three"),
        (None, "Four"),
    ]


@pytest.mark.parametrize("content", [[], [{"type": "refusal", "refusal": "No"}]])
def test_an_assistants_message_with_no_text_has_one_empty_part(content):
    source = "{% for m in messages %}{% for p in m.content %}[{{ p.text }}]{% endfor %}{% endfor %}"
    body = {"input": [ASK, says("assistant", content)]}
    assert prompt(RENDER_RESPONSES, printing(source), body) == f"[{ASK['content']}][]"


def test_every_tool_is_a_function_or_is_left_out():
    grammar = {"type": "grammar", "syntax": "regex", "definition": "a+"}
    tools = [NAMESPACE, {"type": "web_search"}, {"type": "custom", "name": "f", "format": grammar}]
    member, custom = (each["function"] for each in given("tools", tools=tools))
    assert member == {"name": "tea__brew", "description": None, "parameters": None}
    assert custom["description"] == "The `input` argument must match this regex grammar:\na+"
    assert custom["parameters"]["required"] == ["input"]
    chosen = {"input": "a", "tools": tools, "tool_choice": {"type": "function", "name": "brew"}}
    assert "sampling_params" not in answer(RENDER_RESPONSES, printing(TEXTS), chosen)


@pytest.mark.parametrize(("status", "text"), [("completed", "So.>"), ("incomplete", "So")])
def test_an_unfinished_message_is_continued(status, text):
    body = {"input": [says("assistant", "So", status=status)]}
    assert prompt(RENDER_RESPONSES, printing(TEXTS), body) == text


def test_the_prompt_gets_the_tokenizers_special_tokens():
    plain = printing(TEXTS)
    bos, eos = ((token, plain.token_to_id(token)) for token in ("<bos>", "<eos>"))
    tokenizer = plain.replace(post_processor=BertProcessing(cls=bos, sep=eos))
    assert prompt(RENDER_RESPONSES, tokenizer, {"input": "a"}) == "<bos>a.><eos>"


def test_its_settings_get_vllms_names():
    body = {"input": "abcdef", "max_output_tokens": 3, "truncation": "auto", "seed": 1, "n": 2}
    body |= {"text": {"format": {"type": "json_object"}}, "top_logprobs": 2, "request_id": "r"}
    body |= {"include": ["message.output_text.logprobs"]}
    reply = answer(RENDER_RESPONSES, printing(TEXTS), body, max_model_len=4)
    assert (len(reply["token_ids"]), reply["request_id"]) == (3, "resp_r")
    assert reply["sampling_params"] == {
        "max_tokens": 3,
        "seed": 1,
        "logprobs": 2,
        "ignore_eos": False,
        "structured_outputs": {"json_object": True},
    }
    assert given("reasoning_effort", reasoning={"effort": "low"}) == "low"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"input": []}, "input"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input[0]"),
        ({"input": [says("cat", "a")]}, "input[0].role"),
        ({"input": [says("user", None)]}, "input[0].content"),
        ({"input": [says("user", [{"type": "input_image"}])]}, "input[0].content[0]"),
        ({"input": [CALL | {"arguments": {}}]}, "input[0].arguments"),
        ({"input": [thinks() | {"encrypted_content": "x"}]}, "input"),
        ({"tools": [{"type": "tool_search", "execution": "client"}]}, "tools[0]"),
        ({"tools": [NAMESPACE | {"tools": [{"type": "function"}]}]}, "tools[0].tools[0].name"),
        ({"tools": [NAMESPACE | {"name": "n" * 257}]}, "tools[0].name"),
        ({"tool_choice": "required"}, "tool_choice"),
    ],
)
def test_a_refusal_names_its_field(body, field):
    assert refused_field(RENDER_RESPONSES, {"input": "a"} | body) == field
