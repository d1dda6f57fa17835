"""What a template is given on vLLM's routes. These templates print it."""

import pytest

from tests.engine.chat.support import chatting
from tests.server.vllm.support import answer, printing, prompt, refused_field, shown
from tokenwire.server.vllm.jobs import RENDER_CHAT

ASK = {"role": "user", "content": "Tea?"}
PARTS = [{"type": "text", "text": "a"}, "b", {"type": "refusal", "refusal": "c"}]


def rendered(source, **request):
    return prompt(RENDER_CHAT, printing(source), {"messages": [ASK]} | request)


def given(name, more="", **request):
    return shown(RENDER_CHAT, name, {"messages": [ASK]} | request, more)


def says(role, content, **more):
    return {"role": role, "content": content, **more}


def test_tools_get_vllms_keys_in_its_order():
    tools = [
        {"function": {"extra": 1, "parameters": {"b": 1, "a": 2}, "name": "f"}},
        {"function": {"strict": True, "name": "g"}, "type": "function"},
    ]
    assert rendered("{{ tools | tojson }}", tools=tools) == (
        '[{"type": "function", "function": {"name": "f", "description": null, '
        '"parameters": {"b": 1, "a": 2}}}, {"type": "function", "function": {"name": "g", '
        '"description": null, "parameters": null, "strict": true}}]'
    )
    assert given("tools", tools=[]) is None


def test_content_is_one_string_unless_the_template_loops_over_it():
    messages = [says("user", PARTS), says("assistant", None), says("tool", PARTS), ASK]
    contents = "messages | map(attribute='content') | list"
    assert given(contents, messages=messages) == ["a\nb\nc", "", "a\nb\nc", "Tea?"]
    texts = (
        "{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}"
        "{% for p in m.content %}({{ p.text }}){% endfor %}{% endif %};{% endfor %}"
    )
    assert rendered(texts, messages=messages) == "(a)(b)(c);;a\nb\nc;(Tea?);"


def test_parts_that_a_template_would_print_as_a_list_are_joined():
    source = (
        "{% for m in messages %}{% if m.role == 'system' %}{{ m.content }}{% else %}"
        "{% for p in m.content %}({{ p.text }}){% endfor %}{% endif %}{% endfor %}"
    )
    assert rendered(source, messages=[says("system", "Be brief."), ASK]) == "Be brief.(Tea?)"


def test_a_template_that_writes_only_a_first_part_is_still_given_them_all():
    source = (
        "{% for m in messages %}{% if m.content is string %}{{ m.content }}"
        "{% elif m.role == 'system' %}{{ m.content[0].text }}"
        "{% else %}{% for p in m.content %}({{ p.text }}){% endfor %}{% endif %}{% endfor %}"
    )
    assert rendered(source, messages=[says("system", PARTS), ASK]) == "a(Tea?)"


@pytest.mark.parametrize(
    ("arguments", "value"),
    [
        ('{"a": 1}', {"a": 1}),
        ({"a": 1}, {"a": 1}),
        ('{"a":', {}),
        ('{"a": 1e999}', {"a": float("inf")}),
        ("[1]", {}),
        ("", {}),
        (None, {}),
    ],
)
def test_a_calls_arguments_are_always_an_object(arguments, value):
    call = {"function": {"arguments": arguments, "name": "f"}, "id": "1", "index": 0}
    turn = says("assistant", None, tool_calls=[call], reasoning_content="Hm.", unknown=1)
    assert given("messages", messages=[turn]) == [
        says("assistant", "", reasoning="Hm.", reasoning_content="Hm.")
        | {
            "tool_calls": [
                {"id": "1", "type": "function", "function": {"name": "f", "arguments": value}}
            ]
        }
    ]


def test_keys_that_only_our_parser_reads_change_nothing():
    odd = {"thinking": "Hm", "reasoning": None, "function_call": {"name": None}}
    turn = says("assistant", "a", **odd, invalid_tool_calls=[{"args": "{"}])
    assert given("messages", messages=[turn]) == [says("assistant", "a")]


def test_a_developer_becomes_the_system_unless_the_template_names_it():
    messages = [ASK, says("developer", "One."), says("system", "Two.")]
    assert given("messages", messages=messages) == [says("system", "One.\n\nTwo."), ASK]
    assert given("messages", messages=messages[1::-1]) == [says("system", "One."), ASK]
    assert given("messages", messages=messages[::2]) == messages[::2]
    assert given("messages[1].role", "{# 'developer' #}", messages=messages) == "developer"


def test_a_billing_line_is_dropped_from_a_system_message():
    system = says("system", "x-anthropic-billing-header: 7\nBe brief.")
    assert given("messages[0].content", messages=[system]) == "Be brief."


@pytest.mark.parametrize(
    ("request_", "thinking"),
    [
        ({}, "unset"),
        ({"reasoning_effort": "none"}, False),
        ({"reasoning_effort": "low"}, True),
        ({"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": False}}, False),
    ],
)
def test_an_effort_sets_thinking_unless_the_caller_does(request_, thinking):
    assert given("enable_thinking", **request_) == thinking
    assert given("reasoning_effort", **request_) == request_.get("reasoning_effort", "unset")


def test_the_prompt_ends_as_asked():
    source = "{% for m in messages %}{{ m.content }}.{% endfor %}{{ '>' if add_generation_prompt }}"
    assert rendered(source) == "Tea?.>"
    assert rendered(source, add_generation_prompt=False) == "Tea?."
    assert rendered(source, continue_final_message=True) == "Tea?"


def test_a_forged_token_stays_a_token_even_where_the_model_asks_to_sanitize():
    tokenizer = chatting("{{ messages[0].content }}", sanitize_control_tokens=True)
    reply = answer(RENDER_CHAT, tokenizer, {"messages": [says("user", "<eos>")]})
    assert reply["token_ids"] == [tokenizer.token_to_id("<eos>")]


@pytest.mark.parametrize(
    ("request_", "field"),
    [
        ({"messages": []}, "messages"),
        ({"chat_template": "x"}, "chat_template"),
        ({"chat_template_kwargs": {"chat_template": "x"}}, "chat_template"),
        (
            {"messages": [ASK, says("user", ["a", {"type": "input_audio"}])]},
            "messages[1].content[1]",
        ),
        ({"messages": [says("user", [{"type": "text"}])]}, "messages[0].content[0]"),
        ({"messages": [says("user", 1)]}, "messages[0].content"),
        ({"messages": [ASK | {"name": 1}]}, "messages[0].name"),
        (
            {"messages": [says("assistant", "", tool_calls=[{"name": "f"}])]},
            "messages[0].tool_calls[0]",
        ),
        ({"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "tools[0]"),
        ({"tools": [{"function": {"name": "f", "strict": 1}}]}, "tools[0].function.strict"),
        ({"continue_final_message": True, "add_generation_prompt": True}, "continue_final_message"),
    ],
)
def test_a_refusal_names_its_field(request_, field):
    assert refused_field(RENDER_CHAT, {"messages": [ASK]} | request_) == field
