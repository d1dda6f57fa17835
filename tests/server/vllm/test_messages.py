"""What a template is given for a request to Anthropic's Messages."""

import pytest

from tests.engine.chat.support import ASK, parts, says
from tests.server.vllm.support import answer, printing, prompt, refused_field, shown
from tokenwire.server.vllm.jobs import RENDER_MESSAGES

BODY = {"max_tokens": 2000, "messages": [ASK]}
BILLING = "x-anthropic-billing-header: 7\nand more"
TOOL = {"name": "brew", "input_schema": {"properties": {}}}


def given(expression="messages", more="", **body):
    return shown(RENDER_MESSAGES, expression, BODY | body, more)


def test_blocks_become_reasoning_calls_and_results():
    turn = [
        {"type": "redacted_thinking", "data": "x"},
        *({"type": "thinking", "thinking": text} for text in ("Bo", "il.")),
        *parts("", "On it."),
        {"type": "tool_use", "id": "a", "name": "brew", "input": {"cups": 2}},
    ]
    blocks = [*parts("One", ""), {"type": "document"}, *parts("Two")]
    result = {"type": "tool_result", "tool_use_id": "a", "content": blocks}
    call = {"id": "a", "type": "function", "function": {"name": "brew", "arguments": {"cups": 2}}}
    messages = [says("assistant", turn), says("user", [*parts("Thanks"), result]), says("user", [])]
    assert given(messages=messages) == [
        says(
            "assistant", "On it.", tool_calls=[call], reasoning="Boil.", reasoning_content="Boil."
        ),
        says("tool", "One\n\nTwo", tool_call_id="a"),
        says("user", "Thanks"),
    ]


def test_system_blocks_are_joined_without_the_billing_line():
    assert given(system=parts(BILLING, "Be ", "brief."))[0] == says("system", "Be brief.")
    assert given(system=BILLING)[0] == says("system", "and more")
    assert given(system=parts(BILLING)) == [ASK]


@pytest.mark.parametrize(
    ("more", "stays"),
    [
        ("", True),
        ("{{ raise_exception('No') if messages[2:] and messages[2].role == 'system' }}", False),
        ("{% set opening = bos_token + 'a' %}", False),
        ("{% set year = strftime_now('%Y') %}", False),
        ("{% generation %}{% endgeneration %}", False),
    ],
)
def test_a_later_system_message_goes_first_if_plain_jinja_fails_on_one(more, stays):
    later = says("system", "Two.")
    expected = [says("system", "One."), ASK, later] if stays else [says("system", "One.Two."), ASK]
    assert given(more=more, system="One.", messages=[ASK, later]) == expected


def test_a_tool_gets_openais_shape_and_a_type():
    parameters = {"properties": {}, "type": "object"}
    function = {"name": "brew", "description": None, "parameters": parameters}
    assert given("tools", tools=[TOOL]) == [{"type": "function", "function": function}]
    assert (given("tools", tools=[]), given("tools")) == ([], None)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ reasoning_effort }}", "none"),
        ("{{ 'low' if reasoning_effort == 'low' else 'high' }}", "low"),
        ("{{ raise_exception('No') if reasoning_effort == 'none' else reasoning_effort }}", "low"),
    ],
)
def test_no_thinking_is_low_effort_if_the_template_does_not_heed_none(source, text):
    body = BODY | {"thinking": {"type": "disabled"}, "output_config": {"effort": "max"}}
    assert prompt(RENDER_MESSAGES, printing(source), body) == text


def test_its_settings_get_vllms_names_and_those_of_other_apis_are_ignored():
    body = BODY | {"stop_sequences": ["x"], "top_k": 3, "stream": True, "seed": 1}
    body |= {"thinking": {"type": "enabled", "budget_tokens": 1024}, "truncate_prompt_tokens": 1}
    body |= {"output_config": {"format": {"type": "json_schema", "schema": {"type": "object"}}}}
    reply = answer(RENDER_MESSAGES, printing("{{ 'ab' }}"), body)
    assert (len(reply["token_ids"]), reply["stream_options"]["include_usage"]) == (2, True)
    assert reply["sampling_params"] == {
        "max_tokens": 2000,
        "top_k": 3,
        "stop": ["x"],
        "thinking_token_budget": 1024,
        "ignore_eos": False,
        "structured_outputs": {"json": {"type": "object"}},
    }


def _result(*blocks):
    return [says("user", [{"type": "tool_result", "tool_use_id": "a", "content": blocks}])]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [says("user", [])]}, "messages"),
        ({"max_tokens": None}, "max_tokens"),
        ({"messages": [says("tool", "a")]}, "messages[0].role"),
        ({"messages": [says("user", [{"type": "image"}])]}, "messages[0].content[0]"),
        ({"messages": [says("user", [{"type": "text"}])]}, "messages[0].content[0].text"),
        ({"messages": _result({"type": "tool_reference"})}, "messages[0].content[0].content[0]"),
        ({"system": [{"type": "tool_addition"}]}, "system[0]"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "tools[0]"),
        ({"tools": [{"name": "brew"}]}, "tools[0].input_schema"),
        ({"tools": [TOOL], "tool_choice": {"type": "tool", "name": "fly"}}, "tool_choice"),
        ({"thinking": {"type": "enabled", "budget_tokens": 2000}}, "thinking.budget_tokens"),
    ],
)
def test_a_refusal_names_its_field(body, field):
    assert refused_field(RENDER_MESSAGES, BODY | body) == field
