"""What each shape of OpenAI's messages becomes, and what is said of all that is left out."""

import copy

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
        assert calling(body).render_chat([calls(call(arguments))]).text == f"{text};"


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


def test_reasoning_is_kept_where_it_cannot_stand_beside_text():
    messages = [ASK, calls(content="Wait.", reasoning_content="Boil."), result()]
    prompt = real("gptoss").render_chat(messages)
    assert ("Boil." in prompt.text, prompt.omitted) == (True, ["messages[1].content"])


def test_ids_types_names_and_tools_are_filled_in_where_a_template_needs_them():
    tokenizer = chatting(
        "{% for t in tools or [] %}"
        "{{ t.function.description + t.function.parameters.type }}{% endfor %}"
        "{% for m in messages %}{{ m.content }}{{ m.reasoning }}"
        "{% for c in m.tool_calls %}{{ c.type + ':' + c.id }}{{ c.function.arguments | tojson }}"
        "{{ raise_exception('Nine!') if c.id | length != 9 }}{% endfor %}"
        "{{ m.name + ':' + m.tool_call_id if m.role == 'tool' }};{% endfor %}"
    )
    untyped = {"id": LONG_ID, "function": {"name": "brew", "arguments": "{}"}}
    messages = [ASK, calls(untyped, reasoning_content="Hm"), result(id=LONG_ID)]
    text = tokenizer.render_chat(messages, tools=[{"function": {"name": "brew"}}]).text
    id = text[-10:-1]
    assert (text, id.isalnum()) == (f"objectAssam;Hmfunction:{id}{{}};Lapsangbrew:{id};", True)


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "smollm2"])
def test_a_part_that_cannot_be_placed_is_named(name):
    with pytest.raises(
        InputError, match=r"^messages\[0\].content\[1\] is a part of type 'image_url'"
    ):
        real(name).encode_chat([says("user", [*parts("Look"), IMAGE])])


THOUGHT = says("assistant", "Bancha", reasoning_content="Hm")


@pytest.mark.parametrize(
    ("name", "messages", "omitted"),
    [
        ("qwen3", [ASK, calls(), result("1"), THOUGHT, ASK], []),
        ("qwen3", [ASK, says("narrator", "user")], ["messages[1]"]),
        ("qwen3", [ASK, says("narrator", " ")], []),
        (
            "qwen3",
            [ASK, says("assistant", "a", function_call={"name": "f"})],
            ["messages[1].function_call"],
        ),
        ("llama3_1", [ASK, calls(content="Wait."), result('"\n')], ["messages[1].content"]),
        ("qwen3", [ASK, says("assistant", "a", refusal="No")], ["messages[1].refusal"]),
        ("llama3_1", [ASK, THOUGHT], ["messages[1].reasoning_content"]),
        ("gptoss", [ASK, calls(call(), call()), result()], ["messages[1].tool_calls"]),
        ("gptoss", [says("system", "a"), ASK, says("system", "a")], ["messages[2]"]),
        ("smollm2", [ASK, calls(), result()], ["tools", "messages[1]"]),
    ],
)
def test_what_does_not_reach_the_prompt_is_listed_and_strict_refuses_it(name, messages, omitted):
    assert real(name).render_chat(messages, tools=TOOLS).omitted == omitted
    if omitted:
        with pytest.raises(InputError) as refusal:
            real(name).encode_chat(messages, tools=TOOLS, strict=True)
        assert str(refusal.value) == f"the chat template leaves out {', '.join(omitted)}"


def test_a_remembered_verdict_is_not_used_under_other_keywords_or_ids():
    tokenizer = loop("{{ m.content if not hide and m.tool_call_id == messages[0].tool_call_id }}")

    def omitted(ids, **keywords):
        messages = [result(id=id) for id in ids]
        return tokenizer.render_chat(messages, template_kwargs=keywords).omitted

    assert omitted("aa") == omitted("bb") == []
    assert omitted("ab") == ["messages[1]"]
    assert omitted("aa", hide=True) == ["messages[0]", "messages[1]"]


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
