"""Learning a format from a template: one that no model has, and one that shows it only in part."""

import pytest

from tests.engine.chat.support import ASK, CHATML, call, calls, chatting
from tests.engine.replies.support import (
    BREW,
    BREWS,
    EOS,
    TOOLS,
    meaning,
    model,
    prompt_of,
    read,
    tool,
)
from tests.sweeps import sampled
from tokenwire.engine import InputError, UnsupportedError
from tokenwire.engine.unstable import chat_profile


def test_a_template_with_neither_reasoning_nor_calls_gives_plain_content():
    tokenizer, text = chatting(CHATML, ["<|start|>", "<|end|>"]), f"<think>a</think>{BREW}"
    assert read(tokenizer, text + "<|end|><eos>") == {"role": "assistant", "content": text}


def writing(calls):
    source = "{% for c in m.tool_calls or [] %}{% set f = c.function %}" + calls + "{% endfor %}"
    return chatting(CHATML.replace("<|end|>", source + "<|end|>"), eos_token="<|end|>")


@pytest.mark.parametrize(
    ("calls", "text", "id"),
    [
        (
            "<c>{{ c.id }}<a>{{ f.arguments | tojson }}</c>",
            '<c>functions.brew:3<a>{"cups": 2}</c>',
            "functions.brew:3",
        ),
        (
            "[CALL]{{ f.name }}[ID]{{ c.id }}[ARGS]{{ f.arguments | tojson }}",
            '[CALL]brew[ID]own[ARGS]{"cups": 2}',
            "own",
        ),
        (
            '<c>{{ {"to": f.name, "n": c.id, "with": f.arguments} | tojson }}</c>',
            '<c>{"to": "brew", "n": "own", "with": {"cups": 2}}</c>',
            "own",
        ),
        (
            '<c id="{{ c.id }}" n="{{ loop.index }}" f="{{ f.name }}">'
            "{% for k, v in f.arguments.items() %}<{{ k }}>{{ v }}</{{ k }}>{% endfor %}</c>",
            '<c id="own" n="12" f="brew"><cups>2</cups></c>',
            "own",
        ),
    ],
)
def test_a_format_that_nobody_has_is_learnt_with_the_models_own_id(calls, text, id):
    message = read(writing(calls), text)
    assert (meaning(message), message["tool_calls"][0]["id"]) == (("", "", BREWS), id)


def test_a_quoted_value_that_its_template_does_not_escape_may_hold_quotes():
    value = """{{ v if v is number else "'" ~ v ~ "'" }}"""
    pairs = "{% for k, v in f.arguments.items() %}{{ k }}=" + value + ";{% endfor %}"
    tokenizer = writing("<c>{{ f.name }}(" + pairs + ")</c>")
    message = read(tokenizer, "<c>brew(leaf='it's C:\\docs';cups=2;)</c>")
    assert meaning(message) == ("", "", [("brew", {"leaf": "it's C:\\docs", "cups": 2})])


def test_a_wrapper_round_markup_is_not_part_of_the_value():
    value = "{{ '<![CDATA[' ~ v ~ ']]>' if v is string and '<' in v else v }}"
    pairs = "{% for k, v in f.arguments.items() %}<p={{ k }}>" + value + "</p>{% endfor %}"
    tokenizer = writing("<c={{ f.name }}>" + pairs + "</c>")
    message = read(tokenizer, "<c=brew><p=leaf><![CDATA[a</p></c>]]></p></c>")
    assert meaning(message) == ("", "", [("brew", {"leaf": "a</p></c>"})])


@pytest.mark.parametrize(
    ("asking", "text"),
    [
        ("Put name and arguments in <tool_call>", BREW),
        (
            "Write <|tool_call|> and a JSON list",
            '<|tool_call|>[{"name": "brew", "arguments": {"cups": 2}}]',
        ),
        ("Answer with functools[...]", 'functools[{"name": "brew", "arguments": {"cups": 2}}]'),
        ("List of tools: ", "<|tool_call_start|>[brew(cups=2)]<|tool_call_end|>"),
        (
            "{# <|tool_calls_section_begin|><|tool_call_begin|><|tool_call_argument_begin|> #}",
            "<|tool_calls_section_begin|><|tool_call_begin|>functions.brew:0"
            '<|tool_call_argument_begin|>{"cups": 2}<|tool_call_end|><|tool_calls_section_end|>',
        ),
    ],
)
def test_calls_that_a_template_only_asks_for_are_read(asking, text):
    assert meaning(read(chatting(asking + CHATML), text)) == ("", "", BREWS)


def test_an_end_of_sequence_token_before_a_call_is_in_no_result():
    tokenizer = writing("<|end|>call<|is|>{{ f.name }}{{ f.arguments | tojson }}")
    assert meaning(read(tokenizer, 'Tea<|end|>call<|is|>brew{"cups": 2}<|end|>')) == (
        "Tea",
        "",
        BREWS,
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: writing("{{ f.arguments.values() | join }} to {{ f.name }}"),
        lambda: chatting("You may use {{ tools | tojson }}" + CHATML),
    ],
)
def test_calls_that_cannot_be_read_refuse_only_a_caller_with_tools(make):
    tokenizer = make()
    with pytest.raises(UnsupportedError, match="form that cannot be read"):
        tokenizer.decode_chat_stream(tools=TOOLS)
    assert tokenizer.decode_chat_stream().close().content == ""


def each_argument(pair, separator=""):
    between = "{% if not loop.last %}" + separator + "{% endif %}"
    return "{% for k, v in f.arguments.items() %}" + pair + between + "{% endfor %}"


@pytest.mark.parametrize(
    ("calls", "text"),
    [
        (
            "[{{ f.name }}(" + each_argument("{{ k }}={{ v }}", ", ") + ")]",
            "[brew(leaf='3.10', cups=2)]",
        ),
        (
            "[{{ f.name }}(" + each_argument("{{ k }}={{ v }}", ", ") + ")]",
            "[brew(leaf=3.10, cups=2)]",
        ),
        (
            "[{{ f.name }}(" + each_argument('{{ k }}="{{ v }}"', ", ") + ")]",
            """[brew(leaf='3.10', cups="2")]""",
        ),
        (
            "<c>{{ f.name }}{{ '{' }}" + each_argument("{{ k }}:<q>{{ v }}<q>", ",") + "}</c>",
            "<c>brew{leaf:<q>3.10<q>,cups:<q>2<q>}</c>",
        ),
        (
            "<c>{{ f.name }}{{ '{' }}" + each_argument("{{ k }}:<q>{{ v }}<q>", ",") + "}</c>",
            "<c>brew{leaf:<q>3.10<q>,cups:2}</c>",
        ),
    ],
)
def test_where_a_template_writes_all_values_alike_the_schema_types_them(calls, text):
    assert meaning(read(writing(calls), text)) == ("", "", [("brew", {"leaf": "3.10", "cups": 2})])


NESTING = (
    "{% macro xml(v) %}{% if v is mapping %}{% for k, x in v.items() %}"
    "]<]n[>[<{{ k }}>{{ xml(x) }}]<]n[>[</{{ k }}>{% endfor %}"
    "{% elif v is iterable and v is not string %}{% for x in v %}"
    "]<]n[>[<li>{{ xml(x) }}]<]n[>[</li>{% endfor %}{% else %}{{ v }}{% endif %}{% endmacro %}"
    """]<]n[>[<do it="{{ f.name }}">{{ xml(f.arguments) }}]<]n[>[</do>"""
)


def test_arrays_and_objects_are_read_from_nested_tags():
    tokenizer = writing(NESTING)
    point = {"type": "object", "properties": {"zip": {"type": "string"}, "li": {"type": "integer"}}}
    tools = [tool("map", stops={"type": "array", "items": point}, none="array", note="string")]
    arguments = {"stops": [{"li": 1, "zip": "0123"}, {"zip": "7"}], "none": [], "note": "a <b> c"}
    arguments |= {"free": [[1], {"x": "y"}]}
    sent = [ASK, calls(call(arguments, name="map"))]
    text = tokenizer.render_chat(sent, add_generation_prompt=False).text.split("assistant\n")[1]
    assert meaning(read(tokenizer, text, tools=tools)) == ("", "", [("map", arguments)])
    for broken in text.replace("]<]n[>[</zip>", "", 1), text.replace("</zip>", "</li>", 1):
        assert "tool_calls" not in read(tokenizer, broken, tools=tools)


BY_VARIABLES = """
{%- set style = call_style | default('json') %}
{%- for m in messages %}<|start|>{{ m.role }}
{% if m.reasoning_content %}<muse>{{ m.reasoning_content }}</muse>{% endif %}{{ m.content }}
{%- for c in m.tool_calls or [] %}
{%- if style == 'json' %}<c>{{ c.function | tojson }}</c>
{%- elif style == 'plain' %}[CALL]{{ c.function.name }}[ARGS]{{ c.function.arguments | tojson }}
{%- endif %}{% endfor %}<|end|>{% endfor %}
{%- if add_generation_prompt %}<|start|>assistant
{% if pace == 'quick' %}<muse_quick>{% elif pace == 'off' %}<calm>{% endif %}{% endif %}"""


@pytest.mark.parametrize(
    ("variables", "text", "expected"),
    [
        ({"pace": "quick"}, "Hm</muse>Tea", ("Tea", "Hm", [])),
        ({"pace": "quick"}, "Hm</muse_quick>Tea", ("Tea", "Hm", [])),
        ({"pace": "off"}, "Tea", ("Tea", "", [])),
        ({}, '<c>{"name": "brew", "arguments": {"cups": 2}}</c>', ("", "", BREWS)),
        ({"call_style": "plain"}, '[CALL]brew[ARGS]{"cups": 2}', ("", "", BREWS)),
    ],
)
def test_markers_that_depend_on_a_variable_are_read(variables, text, expected):
    tokenizer = chatting(BY_VARIABLES, eos_token="<|end|>")
    prompt = prompt_of(tokenizer, template_kwargs=variables)
    assert meaning(read(tokenizer, text, prompt)) == expected


def test_a_prompt_is_needed_if_only_a_variable_makes_it_open_the_reasoning():
    with pytest.raises(InputError, match="prompt_ids"):
        chatting(BY_VARIABLES, eos_token="<|end|>").decode_chat([])


@pytest.mark.parametrize("name", sampled(EOS, every=4))
def test_a_calls_opening_is_spelt_as_the_template_spells_it(name):
    tokenizer = model(name)
    options = {"tools": TOOLS, "add_generation_prompt": False, "strict": False}
    text = tokenizer.render_chat([ASK, calls()], **options).text.rpartition("Assam")[2]
    opening = chat_profile(tokenizer, has_tools=True).reply_format.calls[0].opening
    assert opening("brew") in text
    assert opening("brew").startswith(opening())
    assert "brew" in opening("brew")
