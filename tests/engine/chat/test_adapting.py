"""How each shape of OpenAI's messages is adapted to a template."""

import copy
import json
import re

import pytest

from tests.engine.chat.support import (
    ASK,
    CHATML,
    TOOLS,
    call,
    calls,
    chatting,
    parts,
    real,
    result,
    says,
)
from tokenwire.engine import ChatFeatures, InputError, Tokenizer

IMAGE = {"type": "image_url", "image_url": {"url": "tea.png"}}
FILE = {"type": "file", "file": {"file_data": "QUJD"}}
LONG_ID = "call_abcdefghijklmnopqrstuvwx"


def loop(body):
    return chatting("{% for m in messages %}" + body + ";{% endfor %}")


def calling(body):
    return loop("{{ m.content or '' }}{% for c in m.tool_calls %}" + body + "{% endfor %}")


@pytest.mark.parametrize(
    ("name", "sent", "meant"),
    [
        ("qwen3", [says("user", parts("What is", "2+2?"))], [says("user", "What is\n2+2?")]),
        ("llama3_1", [says("system", parts("Hi")), ASK], [says("system", "Hi"), ASK]),
        ("gemma3", [says("system", parts("a", "b")), ASK], [says("system", "a\nb"), ASK]),
        ("qwen3", [ASK, calls(), result(parts("a"))], [ASK, calls(content=""), result("a")]),
        ("qwen3", [ASK, calls(), result({"cups": 2})], [ASK, calls(), result('{"cups": 2}')]),
        ("glm4moe", [ASK, calls(), result({"cups": 2})], [ASK, calls(), result('{"cups": 2}')]),
        ("qwen3", [ASK, calls(), result([])], [ASK, calls(), result("[]")]),
        ("qwen3", [ASK, result([{"type": "city"}])], [ASK, result('[{"type": "city"}]')]),
        ("qwen3", [ASK, result([{"type": "text"}])], [ASK, result('[{"type": "text"}]')]),
        (
            "qwen3",
            [ASK, calls({"type": "custom", "custom": {"name": "brew", "input": "a"}})],
            [ASK, calls(call({"input": "a"}))],
        ),
        (
            "qwen3",
            [ASK, calls(reasoning_content="", reasoning="Hm")],
            [ASK, calls(reasoning_content="Hm")],
        ),
        ("idefics3", [ASK], [says("user", parts("Assam"))]),
        ("llava_next", [says("system", parts("a", "b")), ASK], [says("system", "a\nb"), ASK]),
        ("qwen3", [says("developer", "Hi"), ASK], [says("system", "Hi"), ASK]),
        ("llama3_1", [ASK, says("assistant", "Hi", tool_calls=[])], [ASK, says("assistant", "Hi")]),
        ("qwen3", [ASK, says("assistant", None, refusal="No")], [ASK, says("assistant", "No")]),
        ("qwen3", [says("user", [{"type": "input_text", "text": "Assam"}])], [ASK]),
        ("gemma3", [says("user", [IMAGE])], [says("user", [{"type": "image"}])]),
    ],
)
def test_a_conversation_becomes_what_its_template_takes(name, sent, meant):
    before = copy.deepcopy(sent)
    assert real(name).encode_chat(sent, strict=True) == real(name).encode_chat(meant)
    assert sent == before


def test_what_a_template_takes_is_given_as_it_was_sent():
    tokenizer = loop("{{ m.role }}:{% for part in m.content %}{{ part.text }}+{% endfor %}")
    assert tokenizer.render_chat([says("developer", parts("a", "b"))]).text == "developer:a+b+;"


@pytest.mark.parametrize(
    ("arguments", "as_object", "as_text"),
    [
        ('{"leaf":"Kéemun"}', '{"leaf": "Kéemun"}', '{"leaf":"Kéemun"}'),
        ({"leaf": "Kéemun"}, '{"leaf": "Kéemun"}', '{"leaf": "Kéemun"}'),
        ("", "{}", "{}"),
    ],
)
def test_arguments_are_encoded_once(arguments, as_object, as_text):
    for body, text in [
        ("{{ c.function.arguments | tojson }}", as_object),
        ("{{ '' + c.function.arguments }}", as_text),
        ("{{ c.function.arguments }}", as_text),
    ]:
        assert calling(body).render_chat([calls(call(arguments))], strict=False).text == f"{text};"


@pytest.mark.parametrize(
    "bad", ['{"leaf": "Kee', '["Keemun"]', '{"leaf": 5}', '{"leaf": "\\ud800"}']
)
def test_arguments_that_do_not_parse_or_render_lose_only_themselves(bad):
    pairs = "{% for k, v in c.function.arguments.items() %}{{ k + v }}{% endfor %}"
    body = "{{ c.function.name }}(" + pairs + ")"
    messages = [ASK, calls(call(bad), call()), result(), calls()]
    prompt = calling(body).render_chat(messages)
    assert prompt.text == "Assam;brew()brew(leafKeemun);Lapsang;brew(leafKeemun);"
    assert prompt.omitted == ["messages[1].tool_calls"]


@pytest.mark.parametrize("content", [None, "", [], "Wait."])
def test_content_gives_way_to_calls(content):
    body = "{{ m.tool_calls[0].function | tojson if m.content is none else m.content }}"
    prompt = loop(body).render_chat([ASK, calls(content=content)])
    assert prompt.text == 'Assam;{"name": "brew", "arguments": {"leaf": "Keemun"}};'
    assert prompt.omitted == (["messages[1].content"] if content else [])


def test_a_template_that_insists_on_reasoning_gets_an_empty_one():
    tokenizer = loop(
        "{{ m.content }}{% if m.role == 'assistant' %}({{ m.thinking + '' }}){% endif %}"
    )
    messages = [ASK, says("assistant", "A"), ASK, says("assistant", "B", reasoning_content="Hm")]
    assert tokenizer.render_chat(messages).text == "Assam;A();Assam;B(Hm);"


def test_reasoning_is_kept_where_it_cannot_stand_beside_text():
    messages = [ASK, calls(content="Wait.", reasoning_content="Boil."), result()]
    prompt = real("gptoss").render_chat(messages)
    assert ("Boil." in prompt.text, prompt.omitted) == (True, ["messages[1].content"])


def test_ids_types_names_and_tools_are_filled_in_where_a_template_needs_them():
    tokenizer = chatting(
        "{% for t in tools or [] %}"
        "{{ t.function.description + t.function.parameters.type }}{% endfor %}"
        "{% for m in messages %}{{ m.content }}{{ m.reasoning }}"
        "{% for c in m.tool_calls %}{{ c.type + ':' + c.id + c.function.name }}"
        "{{ c.function.arguments | tojson }}"
        "{{ raise_exception('Nine!') if c.id | length != 9 }}{% endfor %}"
        "{{ m.name + ':' + m.tool_call_id if m.role == 'tool' }};{% endfor %}"
    )
    untyped = {"id": LONG_ID, "function": {"name": "brew", "arguments": "{}"}}
    messages = [ASK, calls(untyped, reasoning_content="Hm"), result(id=LONG_ID)]
    text = tokenizer.render_chat(
        messages, tools=[{"function": {"name": "brew"}}], strict=False
    ).text
    id = text[-10:-1]
    assert (text, id.isalnum()) == (f"objectAssam;Hmfunction:{id}brew{{}};Lapsangbrew:{id};", True)


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "smollm2"])
def test_a_part_that_cannot_be_placed_is_named(name):
    with pytest.raises(
        InputError, match=r"^messages\[0\].content\[1\] is a part of type 'image_url'"
    ):
        real(name).encode_chat([says("user", [*parts("Look"), IMAGE])])


def test_an_image_in_a_result_is_refused_where_the_template_would_print_its_base64():
    for content in [IMAGE], [IMAGE, {"type": "resource"}], IMAGE, [IMAGE, "Tea"], [FILE]:
        with pytest.raises(InputError, match=r"^messages\[2\].content\[0\] is a part of type"):
            real("llama3_1").encode_chat([ASK, calls(), result(content)])


SYSTEM, ANSWER = says("system", "Gyokuro"), says("assistant", "Bancha")
OTHER = call("{}", "call00001", "pour")


@pytest.mark.parametrize(
    ("name", "sent", "meant"),
    [
        (
            "qwen3_5_think",
            [says("developer", "a"), says("system", parts("b")), ASK],
            [says("system", "a\n\nb"), ASK],
        ),
        ("gemma", [SYSTEM, SYSTEM, ASK], [says("user", "Gyokuro\n\nGyokuro\n\nAssam")]),
        ("gptoss", [SYSTEM, ASK, SYSTEM], [SYSTEM, ASK, says("user", "Gyokuro")]),
        (
            "gemma3",
            [SYSTEM, ASK, SYSTEM, ANSWER, ANSWER, ASK],
            [SYSTEM, says("user", "Assam\n\nGyokuro"), says("assistant", "Bancha\n\nBancha"), ASK],
        ),
        (
            "gemma3",
            [says("user", [IMAGE, *parts("a")]), ASK],
            [says("user", [IMAGE, *parts("a\n\nAssam")])],
        ),
        *(
            (
                name,
                [SYSTEM, ASK, calls(call(), OTHER), result("Matcha", "call00001"), result()],
                [SYSTEM, ASK, calls(), result(), calls(OTHER), result("Matcha", "call00001")],
            )
            for name in ("llama3_1", "gptoss")
        ),
        (
            "qwen3",
            [ASK, says("assistant", None, function_call=call()["function"]), says("function", "a")],
            [ASK, calls(), result("a")],
        ),
        *(
            (
                name,
                [ASK, calls(), calls(OTHER), result(), result("Matcha", "call00001")],
                [ASK, calls(), result(), calls(OTHER), result("Matcha", "call00001")],
            )
            for name in ("gptoss", "gemma4_v10")
        ),
        ("llama3_1", [ASK, calls(call()["function"])], [ASK, calls()]),
        (
            "qwen3",
            [
                ASK,
                says("assistant", "Wait.", invalid_tool_calls=[{"name": "f", "text": "f(1"}]),
                ASK,
            ],
            [ASK, says("assistant", "Wait.\n\nf(1"), ASK],
        ),
    ],
)
def test_a_conversation_is_rearranged_where_its_template_would_raise_or_lose(name, sent, meant):
    assert real(name).render_chat(sent, strict=True) == real(name).render_chat(meant)


def test_a_conversation_that_the_template_shows_whole_is_not_rearranged():
    messages = [SYSTEM, SYSTEM, ASK, ASK, says("function", "a"), ANSWER, ANSWER, SYSTEM]
    turns = "".join(f"<|start|>{each['role']}\n{each['content']}<|end|>\n" for each in messages)
    assert chatting(CHATML).render_chat(messages, add_generation_prompt=False).text == turns


def test_a_system_message_that_the_template_shows_only_sometimes_is_never_lost():
    tokenizer = loop(
        "{{ messages[0].content + '>' if loop.last and m.role == 'user' }}"
        "{{ m.content if m.role != 'system' }}"
    )
    assert tokenizer.render_chat([SYSTEM, ASK]).text == ";Gyokuro>Assam;"
    assert tokenizer.render_chat([SYSTEM, ASK, ANSWER]).text == "Gyokuro\n\nAssam;Bancha;"


def test_a_user_may_follow_a_result_where_the_template_counts_only_spoken_turns():
    tokenizer = loop(
        "{% set spoken = messages[: loop.index0] | rejectattr('role', 'eq', 'tool')"
        " | rejectattr('tool_calls') | list %}"
        "{{ raise_exception('Alternate!') if m.role == 'user' and spoken | length is odd }}"
        "{{ m.content or '' }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}"
    )
    assert tokenizer.render_chat([ASK, calls(), result(), ASK]).text.endswith(";Lapsang;;Assam;")


def test_a_custom_tool_is_a_function_of_one_string_in_both_directions():
    tokenizer, tools = real("qwen3_coder"), [{"type": "custom", "custom": {"name": "shell"}}]
    prompt = tokenizer.render_chat([ASK], tools=tools, strict=True)
    assert "<name>shell</name>" in prompt.text
    assert "<name>input</name>\n<type>string</type>" in prompt.text
    reply = "<tool_call><function=shell><parameter=input>12</parameter></function></tool_call>"
    message = tokenizer.decode_chat(tokenizer.encode_ids(reply), prompt_ids=prompt.ids, tools=tools)
    assert message["tool_calls"][0]["function"] == {"name": "shell", "arguments": '{"input": "12"}'}


def test_cache_control_never_reaches_the_template():
    tokenizer, cached = chatting("{{ [tools, messages] | tojson }}"), {"cache_control": {"a": "b"}}
    sent = [says("user", [parts("Assam")[0] | cached], **cached), calls(call() | cached)]
    prompt = tokenizer.render_chat(sent, tools=[TOOLS[0] | cached], strict=True)
    assert prompt == tokenizer.render_chat([says("user", parts("Assam")), calls()], tools=TOOLS)


def test_a_template_that_prints_whole_objects_gets_the_callers_keys_in_their_order():
    function = {"arguments": {"b": 1, "a": 2}, "name": "f", "own": 1}
    turn = {"tool_calls": [{"function": function, "id": "a", "index": 0}], "role": "assistant"}
    messages = [{"content": "Assam", "mood": "glad", "role": "user"}, turn]
    text = chatting("{{ messages | tojson }}").render_chat(messages, strict=True).text
    assert text == json.dumps(messages)


@pytest.mark.parametrize(
    ("id", "ids"),
    [
        ("fn.{{ c.function.name }}:{{ loop.index0 }}", "fn.brew:0 fn.pour:1 fn.pour:0"),
        ("{{ c.function.name }}_{{ total.n }}", "brew_1 pour_2 pour_3"),
        ("{{ c.id }}", "functions.brew:0 functions.pour:1 functions.pour:2"),
    ],
)
def test_a_result_gets_the_id_that_the_template_wrote_for_its_call(id, ids):
    tokenizer = chatting(
        "{% set total = namespace(n=0) %}{% for m in messages %}{% for c in m.tool_calls %}"
        "{% set total.n = total.n + 1 %}<call>" + id + " {{ c.function.arguments | tojson }}"
        "{% endfor %}{{ '<of>' + m.tool_call_id + ' ' if m.role == 'tool' }}{{ m.content or '' }}"
        "<eos>{% endfor %}"
    )
    answers = result(), result(id="call00001")
    prompt = tokenizer.render_chat([ASK, calls(call(), OTHER), *answers, calls(OTHER), answers[1]])
    assert re.findall(r"<call>(\S+)", prompt.text) == ids.split()
    assert re.findall(r"<of>(\S+)", prompt.text) == ids.split()
    sampled = result(id="fn.brew:7", name="brew")
    text = tokenizer.render_chat([sampled], after_ids=prompt.ids, history=[ASK, calls()]).text
    assert text.endswith("<of>fn.brew:7 Lapsang<eos>")


def test_null_content_stays_where_the_template_tests_for_it():
    body = "{{ '(%s)' % m.content if m.content is not none }}"
    body += "{{ m.tool_calls | tojson if m.tool_calls }}"
    absent = {"role": "assistant", "tool_calls": [call()]}
    texts = (loop(body).render_chat([turn]).text for turn in (calls(), absent, calls(content="")))
    assert [text.partition("[")[0] for text in texts] == ["", "()", "()"]


@pytest.mark.parametrize(
    ("name", "features"),
    [
        ("qwen3", (True, True, True, True)),
        ("gptoss", (True, True, True, True)),
        ("llama3_1", (True, True, True, False)),
        ("deepseekv3", (False, True, True, False)),
        ("gemma", (False, False, False, False)),
    ],
)
def test_features_say_what_a_template_shows(name, features):
    assert real(name).chat_features == ChatFeatures(*features)


def test_features_of_tools_are_those_of_the_template_for_tools():
    templates = {"default": CHATML, "tool_use": "{% for t in tools %}{{ t | tojson }}{% endfor %}"}
    assert chatting(templates).chat_features == ChatFeatures(True, False, True, False)
    assert Tokenizer.canine().chat_features is None


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"role": "user", "contents": "a"}, r"^messages\[1\].content is missing"),
        (says("user", 10**5000), r"^messages\[1\].content: "),
        (calls(reasoning=["a"]), r"^messages\[1\].reasoning must be a string"),
    ],
    ids=["no content", "a huge number", "reasoning"],
)
def test_a_message_that_cannot_be_adapted_is_named_with_its_key(message, cause):
    with pytest.raises(InputError, match=cause):
        real("qwen3").encode_chat([ASK, message])


@pytest.mark.parametrize("tools", [None, []])
def test_a_template_that_needs_a_list_of_tools_gets_an_empty_one(tools):
    tokenizer = chatting("{{ tools | length }}{{ messages[0].content }}")
    assert tokenizer.render_chat([ASK], tools=tools).text == "0Assam"
