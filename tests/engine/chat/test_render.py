import copy
import dataclasses
import datetime

import pytest

from tests.engine.chat.support import TOOLS, chatting, says, write_model
from tokenwire.engine import InputError, Tokenizer, UnsupportedError

HELLO = [{"role": "user", "content": "hello"}]
CONTENT = "{% for m in messages %}{{ m.content }};{% endfor %}"


def text_of(template, messages=HELLO, **options):
    """Many of these templates show no message, which is no error without `strict`."""
    tokenizer = chatting(template, (), eos_token="</s>")
    return tokenizer.render_chat(messages, strict=False, **options).text


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("  {% if true %}\na\n  {% endif %}\n", "a\n"),
        ("{% for n in range(9) %}{{ n }}{% if n %}{% break %}{% endif %}{% endfor %}", "01"),
        ("{% generation %}{% set a = 1 %}{{ a }}{% endgeneration %}{{ a }}", "1"),
        ("{{ {'b': '<é>', 'a': 1} | tojson }}", '{"b": "<é>", "a": 1}'),
        ("{{ ['é'] | tojson(ensure_ascii=true, indent=1) }}", '[\n "\\u00e9"\n]'),
        ("{{ eos_token }} {{ tools }} {{ documents }}", "</s> None None"),
        ("{{ dict(a=1) }} {{ dict.fromkeys('b') }}", "{'a': 1} {'b': None}"),
        ("{% set n = namespace(self=1) %}{% set n.b = 2 %}{{ n['self'] ~ n.b }}", "12"),
    ],
)
def test_the_environment_is_that_of_transformers(template, text):
    assert text_of(template) == text


def test_templates_can_tell_the_date():
    before = datetime.date.today()
    assert str(before) <= text_of("{{ strftime_now('%Y-%m-%d') }}") <= str(datetime.date.today())


def test_a_template_is_chosen_by_tools_or_by_name():
    templates = {"default": "plain", "tool_use": "tools", "rag": "rag"}
    assert text_of(templates) == "plain"
    assert text_of(templates, tools=[]) == "plain"
    assert text_of(templates, tools=TOOLS) == "tools"
    assert text_of(templates, tools=TOOLS, template_kwargs={"chat_template": "rag"}) == "rag"
    with pytest.raises(InputError, match="templates: rag"):
        text_of({"rag": "rag"})


@pytest.mark.parametrize("choice", ["{{ 6 * 7 }}", ["default"], 1])
def test_a_caller_cannot_supply_a_template(choice):
    with pytest.raises(InputError, match="must be the name of one"):
        text_of(CONTENT, template_kwargs={"chat_template": choice})


def test_a_callers_text_stays_text():
    assert text_of(CONTENT, [says("user", "{{ 6 * 7 }}{% raw")]) == "{{ 6 * 7 }}{% raw;"


def test_the_generation_prompt_is_on_unless_a_message_is_continued():
    template = CONTENT + "{{ add_generation_prompt }}"
    assert text_of(template) == "hello;True"
    assert text_of(template, add_generation_prompt=False) == "hello;False"
    assert (
        text_of("{{ add_generation_prompt }}" + CONTENT, continue_final_message=True)
        == "Falsehello"
    )


@pytest.mark.parametrize(
    ("template", "content", "text"),
    [
        ("{{ messages[0].content }}</s>", "It is ", "It is "),
        ("{{ messages[0].content | trim }}</s>", "It is ", "It is"),
        (
            "{% for part in messages[0].content %}{{ part.text or '@' }},{% endfor %}</s>",
            [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}, {"type": "image"}],
            "a,b",
        ),
    ],
)
def test_a_continued_prompt_ends_with_the_final_text(template, content, text):
    assert text_of(template, [says("user", content)], continue_final_message=True) == text


@pytest.mark.parametrize("key", ["reasoning_content", "reasoning", "thinking"])
def test_reasoning_is_continued_under_any_of_its_names(key):
    template = "{% for m in messages %}({{ m.thinking }}){{ m.content }};{% endfor %}"
    messages = [*HELLO, {"role": "assistant", "content": "Tea", key: "First boil"}]
    prompt = chatting(template).render_chat(messages, continue_final_message=key)
    assert (prompt.text, prompt.omitted) == ("()hello;(First boil", ["messages[1].content"])


def test_messages_are_normalized_in_a_copy():
    call = {"function": {"name": "f", "arguments": '{"b": 1, "a": 2}'}}
    empty = {"function": {"name": "g", "arguments": ""}}
    messages = [
        {"role": "assistant", "content": None, "reasoning": "hm", "tool_calls": [call, empty]},
        *HELLO,
    ]
    before = copy.deepcopy(messages)
    template = (
        "{% set m = messages[0] %}{{ 'content' in m }} {{ m.thinking }} {{ m.reasoning_content }} "
        "{{ m.tool_calls | map(attribute='function.arguments') | list }} {{ messages[1].content }}"
    )
    text = text_of(template, messages, continue_final_message=True)
    assert text == "False hm hm [{'b': 1, 'a': 2}, {}] hello"
    assert messages == before


def test_a_template_sees_data_and_never_a_callers_object():
    @dataclasses.dataclass
    class Message:
        content: object
        role: str = "user"

    assert text_of(CONTENT, [Message("hi"), Message(object())]) == "hi;<object>;"


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"messages": []}, "messages is empty"),
        ({"messages": "hello"}, "messages: Expected `array`"),
        ({"messages": ["hello"]}, r"messages\[0\]: Expected `object`"),
        ({"messages": [{"content": nested(5000)}]}, "nested too deeply"),
        (
            {"messages": [*HELLO, says("assistant", "", tool_calls="f")]},
            r"^messages\[1\].tool_calls must be",
        ),
        (
            {"messages": [says("assistant", "", tool_calls=[{"name": "f"}, 1])]},
            r"^messages\[0\].tool_calls\[1\] must be",
        ),
        (
            {"messages": [says("user", [{"type": "text"}])]},
            r"^messages\[0\].content\[0\].text must",
        ),
        ({"messages": [*HELLO, says("user", "\ud800")]}, r"^messages\[1\].content has a lone"),
        (
            {"messages": [HELLO[0] | {"tea": "\ud800"}], "template": "{{ messages[0].tea }}"},
            r"^messages\[0\]\['tea'\] has a lone",
        ),
        (
            {"messages": [{"content": "a"}], "template": "{{ messages[0].role + ':' }}"},
            r"^messages\[0\].role must be a string",
        ),
        (
            {"messages": [*HELLO, {"content": "a"}], "template": "{{ messages[0].content }}"},
            r"^messages\[1\].role must be a string",
        ),
        (
            {"messages": [{"role": "assistant", "tool_calls": [{"function": {}}]}]},
            r"^messages\[0\].tool_calls\[0\].function.name must be a string$",
        ),
        (
            {"messages": [{"role": "user"}], "template": "{{ ':' + messages[0].content }}"},
            r"^messages\[0\].content is missing, and so the chat template failed",
        ),
        (
            {"messages": [says("assistant", "", invalid_tool_calls=[{"args": "{"}])]},
            r"^messages\[0\].invalid_tool_calls\[0\].text must be a string",
        ),
        ({"history": HELLO}, "history needs after_ids"),
        ({"max_tokens": -1}, "max_tokens must be"),
        ({"after_ids": "abc"}, "after_ids must be"),
        ({"after_ids": [2**40]}, "after_ids must be"),
        ({"continue_final_message": "thinking"}, "whose 'thinking' has text"),
        ({"tools": {"type": "function"}}, "tools: Expected `array"),
        ({"template_kwargs": []}, "template_kwargs: Expected `object"),
        ({"template_kwargs": {"messages": []}}, "cannot hold messages"),
        ({"add_generation_prompt": True, "continue_final_message": True}, "cannot both"),
        ({"messages": [{"role": "user"}], "continue_final_message": True}, "'content' has text"),
        ({"template": "fixed", "continue_final_message": True}, "drops or rewrites"),
        (
            {"template": "\n\n{{ raise_exception('Roles must alternate') }}"},
            "line 3: Roles must alternate$",
        ),
        ({"template": "{{ messages[0].content + 1 }}"}, "TypeError: can only concatenate"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        text_of(**{"template": CONTENT} | options)


@pytest.mark.parametrize(
    ("templates", "message"),
    [
        ({}, "no chat template"),
        ({"default": "\n"}, "template is empty"),
        ({"default": "\n{% if %}"}, "not valid Jinja: line 2"),
        ({"default": "{% break %}"}, "not valid Jinja"),
    ],
)
def test_a_tokenizer_without_a_usable_template_says_so(templates, message):
    with pytest.raises(UnsupportedError, match=message):
        text_of(templates)


def test_default_keywords_change_the_fingerprint_wherever_a_template_could_tell(tmp_path):
    folder = str(write_model(tmp_path, "{{ a }}{{ b }}"))
    first, reordered, other = (
        Tokenizer.load(folder, template_kwargs=keywords).fingerprint
        for keywords in (
            {"a": 1, "b": {"x": 1, "y": 2}},
            {"b": {"x": 1, "y": 2}, "a": 1},
            {"a": 1, "b": {"y": 2, "x": 1}},
        )
    )
    assert first == reordered != other
