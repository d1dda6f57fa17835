"""How a prompt's omissions are reported, and which of them are errors."""

import json
import re
from itertools import count
from random import Random

import pytest

from tests.engine.chat.support import (
    ASK,
    TOOLS,
    TRL,
    call,
    calls,
    chatting,
    parts,
    real,
    result,
    says,
)
from tests.sweeps import sampled
from tokenwire.engine import InputError

THOUGHT = says("assistant", "Bancha", reasoning_content="Hm")


def refused(tokenizer, messages, **options):
    """The paths that the error names, or none if there is no error."""
    try:
        tokenizer.encode_chat(messages, **options)
    except InputError as error:
        found = re.fullmatch(
            "the chat template leaves out (.*?); .* strict to false .*", str(error)
        )
        return found[1].split(", ")
    return []


@pytest.mark.parametrize(
    ("name", "messages", "major", "minor"),
    [
        ("qwen3", [ASK, calls(), result("1"), THOUGHT, ASK], [], []),
        ("qwen3", [ASK, says("narrator", "user")], ["messages[1]"], []),
        ("qwen3", [ASK, says("narrator", " ")], [], []),
        ("qwen3", [ASK, calls(call("{")), result()], [], ["messages[1].tool_calls"]),
        ("llama3_1", [ASK, calls(content="Wait."), result('"\n')], [], ["messages[1].content"]),
        ("qwen3", [ASK, says("assistant", "a", refusal="No")], [], ["messages[1].refusal"]),
        ("qwen3", [ASK | {"mood": "glad", "id": "1", "weight": 0}], [], ["messages[0]['mood']"]),
        ("qwen3", [ASK | {"text": "More"}], [], ["messages[0].text"]),
        ("qwen3", [says("user", "", note="Hi")], ["messages[0]['note']"], []),
        ("qwen3", [ASK, says("assistant", None, why="length"), ASK], [], ["messages[1]['why']"]),
        (
            "qwen3",
            [ASK, says("assistant", None, reasoning="Hm", details=[{("a",): "Hm"}]), ASK],
            [],
            ["messages[1]['details']"],
        ),
        ("llama3_1", [ASK, THOUGHT], [], ["messages[1].reasoning_content"]),
        ("smollm2", [ASK, calls(), result()], ["tools", "messages[1]"], []),
        ("smollm2", [ASK, calls(content="Wait.")], ["tools", "messages[1].tool_calls"], []),
        (
            "smollm2",
            [ASK, says("assistant", "a", function_call={"name": "f"})],
            ["tools", "messages[1].function_call"],
            [],
        ),
    ],
)
def test_what_does_not_reach_the_prompt_is_listed_or_refused(name, messages, major, minor):
    tokenizer = real(name)
    assert tokenizer.render_chat(messages, tools=TOOLS, strict=False).omitted == major + minor
    assert refused(tokenizer, messages, tools=TOOLS) == major
    assert refused(tokenizer, messages, tools=TOOLS, strict=True) == major + minor


@pytest.mark.parametrize(
    ("odd", "lost"),
    [
        ({"type": "function", "function": {"name": "f", "hidden": True}}, ["tools[1]"]),
        ({"type": "web_search"}, ["tools[1]"]),
        ({"type": "browser"}, []),
    ],
)
def test_one_lost_tool_is_named(odd, lost):
    tokenizer = chatting(
        "{% for t in tools or [] %}{{ 'You can browse.' if t.type == 'browser' }}"
        "{{ t.function.name if t.function and not t.function.hidden }}{% endfor %}"
        "{{ messages[0].content }}"
    )
    assert refused(tokenizer, [ASK], tools=[*TOOLS, odd]) == lost


@pytest.mark.parametrize("strict", [None, False])
@pytest.mark.parametrize("name", ["qwen3", "mistral_v3"])
@pytest.mark.parametrize(
    "odd",
    [
        {"from": "human", "value": "Assam"},
        {"type": "function_call_output", "call_id": "c", "output": "Assam"},
        {"role": "assistant", "text": "Assam"},
        {"role": "assistant", "content": "", "output": "Assam"},
        {"role": "assistant", "parts": [{"text": "Assam"}]},
    ],
)
def test_text_under_a_key_that_nobody_reads_is_always_an_error(odd, name, strict):
    with pytest.raises(InputError, match=r"^messages\[1\]\.(role must|content is missing)"):
        real(name).encode_chat([ASK, odd], strict=strict)


def test_text_under_a_key_that_the_template_reads_is_no_error():
    tokenizer = chatting("{% for m in messages %}{{ m.value }}{% endfor %}")
    assert tokenizer.render_chat([{"role": "user", "value": "Assam"}], strict=True).text == "Assam"


def test_a_template_that_raises_on_calls_is_said_to_have_no_place_for_them():
    with pytest.raises(InputError, match=r"no place for a call such as messages\[1\].tool_calls"):
        real("gemma3").encode_chat([ASK, calls(), result()])


def test_a_remembered_verdict_is_not_used_under_other_keywords_or_ids():
    tokenizer = chatting(
        "{% for m in messages %}"
        "{{ m.content if not hide and m.tool_call_id == messages[0].tool_call_id }}{% endfor %}"
    )

    def omitted(ids, **keywords):
        messages = [result(id=id) for id in ids]
        return tokenizer.render_chat(messages, template_kwargs=keywords, strict=False).omitted

    assert omitted("aa") == omitted("bb") == []
    assert omitted("ab") == ["messages[1]"]
    assert omitted("aa", hide=True) == ["messages[0]", "messages[1]"]


WORD = re.compile(r"Tea[0-9]+x")


def random_chat(random):
    """Messages and tools as agents send them, in which every text is a word of its own."""
    words = (f"Tea{n}x" for n in count())

    def content():
        return random.choice([next(words), next(words), parts(next(words), next(words))])

    def thought():
        return {random.choice(["reasoning_content", "reasoning"]): next(words)} if chance() else {}

    def chance():
        return random.random() < 0.3

    def tool_round():
        made = [
            call(json.dumps({"leaf": next(words)}), f"call_{next(words)[3:]}", next(words))
            for _ in range(random.randint(1, 3))
        ]
        text = next(words) if chance() else random.choice([None, ""])
        if chance():
            legacy = says("assistant", text, function_call=made[0]["function"])
            return [legacy, says("function", next(words), name="brew")]
        answers = [result(content(), each["id"]) for each in random.sample(made, len(made))]
        return [calls(*made, content=text, **thought()), *answers]

    makers = {
        lambda: [says("user", content())]: 6,
        lambda: [says("assistant", content(), **thought())]: 4,
        tool_round: 3,
        lambda: [says(random.choice(["system", "developer"]), content())]: 2,
        lambda: [says("assistant", "", invalid_tool_calls=[{"text": next(words)}])]: 0.5,
        lambda: [says("user", next(words), note=next(words))]: 0.5,
        lambda: [says("narrator", next(words))]: 0.2,
    }
    messages = [says("system", content()) for _ in range(random.choice([0, 0, 1, 2]))]
    messages.append(says("user", content()))
    for make in random.choices([*makers], makers.values(), k=random.randint(0, 4)):
        messages += make()
    function = {"function": TOOLS[0]["function"] | {"name": next(words)}}
    tools = [TOOLS[0] | function, {"type": "custom", "custom": {"name": next(words)}}]
    return messages, tools[: random.randrange(3)]


def texts_by_path(messages, tools):
    """Each word that the caller sent, with the paths under which it can be listed."""
    for n, tool in enumerate(tools):
        yield WORD.search(str(tool))[0], {"tools", f"tools[{n}]"}
    last_user = max(n for n, each in enumerate(messages) if each["role"] == "user")
    for n, message in enumerate(messages):
        for key, value in message.items():
            if "reasoning" not in key or n > last_user:
                key = "reasoning_content" if key == "reasoning" else key
                paths = {f"messages[{n}]", f"messages[{n}].{key}", f"messages[{n}]['{key}']"}
                yield from ((word, paths) for word in WORD.findall(str(value)))


@pytest.mark.parametrize("name", sampled(TRL, every=110))
def test_every_text_is_in_the_prompt_or_listed_or_old_reasoning_or_named_in_an_error(name):
    tokenizer, random, rendered = real(name), Random(name), 0
    for _ in range(25):
        messages, tools = random_chat(random)
        try:
            prompt = tokenizer.render_chat(messages, tools=tools, strict=False)
        except InputError as error:
            failure = str(error)
            assert failure.startswith("the chat template failed at line"), messages
            continue
        rendered += 1
        lost = [paths for word, paths in texts_by_path(messages, tools) if word not in prompt.text]
        assert all(paths & {*prompt.omitted} for paths in lost), messages
        assert all(any(path in paths for paths in lost) for path in prompt.omitted), messages
        # With no options, what is lost is at most some text of a message that is there.
        major = [path for path in prompt.omitted if re.search(r"(tools|\d\]|_calls?)$", path)]
        major = [path for path in major if "invalid" not in path]
        assert refused(tokenizer, messages, tools=tools) == major, messages
    assert rendered >= 5


def test_a_template_that_goes_by_what_texts_say_loses_nothing_in_silence():
    tokenizer = chatting(
        "{% for m in messages if m.role != 'narrator' %}{{ m.content }} {% for c in m.tool_calls %}"
        "{{ raise_exception('Who?') if c.function.name != tools[0].function.name }}"
        "{{ c.function | tojson }}{% endfor %}{% endfor %}"
    )
    messages = [ASK, says("narrator", "Gyokuro"), calls(), result("茶"), says("narrator", "水")]
    tools = [*TOOLS, {"function": {"name": "pour"}}]
    assert refused(tokenizer, messages, tools=tools) == ["tools[1]", "messages[1]", "messages[4]"]
