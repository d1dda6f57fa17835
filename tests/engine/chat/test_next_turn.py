"""Continuing from sampled ids with `after_ids`."""

import json

import pytest

from tests.engine.chat.support import (
    ASK,
    CHATML,
    TOOLS,
    TRL,
    call,
    calls,
    chatting,
    real,
    result,
    says,
    spoken,
)
from tests.engine.families import family_json
from tests.sweeps import sampled
from tokenwire.engine import InputError, Tokenizer, UnsupportedError

ANSWER, QUESTION = says("assistant", "Bancha"), says("user", "Ceylon")


def ids_of(tokenizer, *texts):
    return [id for text in texts for id in tokenizer.encode_ids(text, add_special_tokens=False)]


def following(tokenizer, sampled, messages, **options):
    earlier = [*tokenizer.encode_chat([ASK]), *ids_of(tokenizer, sampled)]
    prompt = tokenizer.render_chat(messages, after_ids=earlier, **options)
    assert list(prompt.ids[: len(earlier)]) == earlier
    assert prompt.text == tokenizer.decode(prompt.ids, skip_special_tokens=False)
    return tokenizer.decode(prompt.ids[len(earlier) :], skip_special_tokens=False)


NEXT = "\n<|im_start|>user\nCeylon<|im_end|>\n<|im_start|>assistant\n"
HARMONY = "<|start|>user<|message|>Ceylon<|end|><|start|>assistant"


@pytest.mark.parametrize(
    ("name", "sampled", "rest"),
    [
        ("qwen3", "<think>Hm</think>Bancha<|im_end|>", NEXT),
        ("qwen3", "<think>Hm", f"<|im_end|>{NEXT}"),
        ("qwen3", "Bancha<", f"<|im_end|>{NEXT}"),
        ("qwen3", "Bancha<eos>", NEXT),
        ("qwen3", "Bancha<|im_end|>\n", NEXT[1:]),
        ("gptoss", "<|channel|>final<|message|>Bancha<|return|>", HARMONY),
        ("gptoss", "<|channel|>final<|message|>Ban", f"<|end|>{HARMONY}"),
        ("glm4moe", "Bancha", "<|user|>\nCeylon<|assistant|>"),
    ],
)
def test_the_turn_is_closed_once_and_the_template_goes_on(name, sampled, rest):
    assert following(real(name), sampled, [QUESTION]) == rest


@pytest.mark.parametrize("sampled", ["Bancha", "Bancha<|user|>", "Bancha<|done|>"])
def test_a_turn_that_is_ended_by_opening_the_next_gets_that_opening_once(sampled):
    source = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}"
    source += "{{ '<|assistant|>' if add_generation_prompt }}"
    for eos in "<|user|>", "<|done|>":
        tokenizer = chatting(source, ["<|user|>", "<|assistant|>", "<|done|>"], eos_token=eos)
        if eos in sampled or sampled == "Bancha":
            text = sampled + following(tokenizer, sampled, [QUESTION])
            assert text.replace("<|done|>", "") == "Bancha<|user|>Ceylon<|assistant|>"


@pytest.mark.parametrize("name", ["qwen2_5", "gptoss", "qwen3_coder", "llama3_1"])
def test_results_follow_a_call_as_in_the_whole_conversation(name):
    tokenizer, answer = real(name), result(name="brew")
    whole = tokenizer.render_chat([ASK, calls(), answer], tools=TOOLS, return_spans=True)
    end = whole.spans[1][1]
    for earlier in whole.ids[:end], whole.ids[: end - 1]:
        prompt = tokenizer.render_chat([answer], tools=TOOLS, after_ids=earlier, return_spans=True)
        assert (prompt.ids, prompt.spans, prompt.omitted) == (whole.ids, whole.spans[2:], [])


def test_sampled_ids_stay_and_the_rest_gains_no_leading_space(tmp_path):
    (tmp_path / "tokenizer.json").write_text(family_json("mistral-style"))
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n<s>{% endfor %}"
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    tokenizer = Tokenizer.from_pretrained(tmp_path)
    earlier = ids_of(tokenizer, "user: a\n<s>assistant: ") + [
        tokenizer.token_to_id(c) for c in "the"
    ]
    prompt = tokenizer.render_chat([QUESTION], after_ids=earlier, return_spans=True)
    assert list(prompt.ids) == earlier + ids_of(tokenizer, "<s>\n<s>user: Ceylon\n<s>")[1:]
    assert spoken(tokenizer, prompt) == ["Ceylon"]


def test_a_results_name_is_sanitized_where_the_template_takes_it_from_the_call():
    source = TRL["gptoss"].read_text(encoding="utf-8")
    tokenizer = chatting(source, ["<|call|>", "<|end|>"]).add_tokens(["<|start|>"])
    answer, earlier = result(name="f<|start|>"), ids_of(tokenizer, "<|call|>")
    ids = tokenizer.encode_chat([answer], after_ids=earlier, sanitize_control_tokens=True)
    assert ids.count(tokenizer.token_to_id("<|start|>")) == 2


def test_new_messages_are_sanitized_and_their_omissions_listed():
    tokenizer = real("phi3")
    earlier = [*tokenizer.encode_chat([ASK]), *ids_of(tokenizer, "Bancha<|end|>")]
    messages = [says("user", "<|end|>"), result()]
    prompt = tokenizer.render_chat(messages, after_ids=earlier, strict=False)
    assert prompt.ids[len(earlier) :].count(tokenizer.token_to_id("<|end|>")) == 1
    assert prompt.omitted == ["messages[1]"]


@pytest.mark.parametrize(
    ("messages", "options", "cause"),
    [
        ([QUESTION, ANSWER], {}, r"messages\[1\].role must be user, tool, system or developer"),
        ([result()], {}, r"messages\[0\].name is needed"),
        ([QUESTION], {"continue_final_message": True}, "cannot be used together"),
        (
            [result(), QUESTION, result(id="b")],
            {"history": [ASK, calls(call(), call(id="b"))]},
            r"messages\[2\] must come with the other results",
        ),
        ([QUESTION], {"history": [ASK]}, "history must end with the assistant's turn"),
        ([QUESTION], {"history": [{}]}, r"^history\[0\].role must be"),
        ([QUESTION], {"max_tokens": 5}, "and max_tokens is 5"),
    ],
)
def test_a_bad_call_is_named(messages, options, cause):
    with pytest.raises(InputError, match=cause):
        following(real("gptoss"), "Bancha", messages, **options)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (CHATML.replace("in messages", "in messages | reverse"), "before earlier ones"),
        (CHATML + "{{ messages[0].content }}", "earlier messages again"),
        ("{{ messages[-1].content }}", "does not show the turn"),
    ],
)
def test_a_template_that_cannot_go_on_is_refused(template, cause):
    with pytest.raises(UnsupportedError, match=cause):
        following(chatting(template), "Bancha", [QUESTION])


def test_a_template_that_counts_turns_needs_the_history_after_the_first():
    number = "{{ messages[: loop.index] | selectattr('role', 'eq', 'user') | list | length }}. "
    tokenizer = chatting(CHATML.replace("{{ m.content }}", number + "{{ m.content }}"))
    assert "2. Ceylon" in following(tokenizer, "Bancha", [QUESTION])
    history = [ASK, ANSWER, ASK, ANSWER]
    with pytest.raises(UnsupportedError, match="pass those as history"):
        continued(tokenizer, history, [QUESTION], gives_history=False)
    assert "3. Ceylon" in continued(tokenizer, history, [QUESTION])


def continued(tokenizer, history, new, *, gives_history=True, **options):
    """The text of the next turn's prompt, which must be that of the whole conversation."""
    whole = tokenizer.render_chat([*history, *new], return_spans=True, **options)
    earlier = whole.ids[: whole.spans[len(history) - 1][1]]
    options |= {"history": history} if gives_history else {}
    prompt = tokenizer.render_chat(new, after_ids=earlier, return_spans=True, **options)
    assert (prompt.ids, prompt.spans) == (whole.ids, whole.spans[len(history) :])
    return prompt.text


QUIET = "{% set quiet = messages[0].role == 'system' and '/quiet' in messages[0].content %}"
SWITCHED = QUIET + CHATML.replace("assistant\n", "assistant\n{{ '<hush>' if quiet }}").replace(
    "{{ m.content }}", "{{ '<hush>' if quiet and m.role == 'assistant' }}{{ m.content }}"
)


def test_a_switch_in_the_system_message_needs_the_history():
    tokenizer, history = chatting(SWITCHED), [says("system", "Be /quiet."), ASK, ANSWER]
    assert continued(tokenizer, history, [QUESTION]).endswith("assistant\n<hush>")
    assert (
        spoken(tokenizer, tokenizer.render_chat(history, return_spans=True))[2] == "Bancha<|end|>"
    )
    with pytest.raises(UnsupportedError, match="pass those as history"):
        continued(tokenizer, history, [QUESTION], gives_history=False)


@pytest.mark.parametrize("name", ["qwen2_5", "gptoss", "gemma3", "qwen3_5_think"])
@pytest.mark.parametrize("role", ["system", "developer"])
@pytest.mark.parametrize("gives_history", [False, True])
def test_a_new_message_may_be_the_systems(name, role, gives_history):
    new = [says(role, "Gyokuro"), QUESTION]
    assert "Gyokuro" in continued(real(name), [ASK, ANSWER], new, gives_history=gives_history)


def test_a_new_system_message_stays_after_the_earlier_ids_where_the_template_would_move_it():
    rest = following(real("deepseekv3_v2"), "Bancha", [says("system", "Gyokuro")])
    assert rest == "<｜end▁of▁sentence｜><｜User｜>Gyokuro<｜Assistant｜>"


def test_the_history_gives_a_result_its_calls_name():
    text = continued(real("gptoss"), [ASK, calls()], [result()], tools=TOOLS)
    assert "<|start|>functions.brew to=assistant" in text


@pytest.mark.parametrize("gives_history", [False, True])
def test_each_result_follows_several_sampled_calls_under_its_own_name(gives_history):
    history = [ASK, calls(call(), call(id="other", name="pour"))]
    answers = [result(name="brew"), result("Matcha", "other", name="pour"), QUESTION]
    options = {"history": history} if gives_history else {}
    rest = following(real("gptoss"), " to=functions.pour<|message|>{}<|call|>", answers, **options)
    head = "<|start|>functions.{} to=assistant<|channel|>commentary<|message|>"
    brewed, poured = head.format("brew"), head.format("pour")
    assert rest == f'{brewed}"Lapsang"<|end|>{poured}"Matcha"<|end|>{HARMONY}'


@pytest.mark.parametrize("name", ["llama3_1", "qwen3_coder", "mistral_large_4"])
@pytest.mark.parametrize("gives_history", [False, True])
def test_a_result_in_openais_older_form_follows_its_call(name, gives_history):
    history = [ASK, says("assistant", None, function_call=call()["function"])]
    new = [says("function", "Lapsang", name="brew")]
    assert "qz" not in continued(real(name), history, new, gives_history=gives_history, tools=TOOLS)


def test_no_empty_turn_is_made_up_after_the_calls():
    tokenizer = chatting(
        "{% for m in messages %}{% if m.tool_calls %}{{ m.tool_calls | tojson }}<eos>{% endif %}"
        "{% if m.content is not none %}{{ m.role }}:{{ m.content }}<eos>{% endif %}{% endfor %}"
    )
    assert following(tokenizer, "[]<eos>", [result()]) == "tool:Lapsang<eos>"


def test_the_history_is_rearranged_as_the_whole_conversation_is():
    source = SWITCHED.replace("m in messages", "m in messages if m.role != 'system'")
    tokenizer = chatting("{{ messages[0].content.replace('/quiet', '') }}" + source)
    history = [says("system", "Hi"), says("system", "Be /quiet"), ASK, ANSWER]
    assert continued(tokenizer, history, [QUESTION]).endswith("assistant\n<hush>")
    texts = spoken(tokenizer, tokenizer.render_chat(history, return_spans=True))
    assert texts == ["Hi", "Be ", "Assam", "Bancha<|end|>"]


def test_results_follow_a_turn_whose_calls_the_template_does_not_show():
    history = [ASK, says("assistant", "brew()")]
    assert "Lapsang" in continued(real("smollm2"), history, [result()], gives_history=False)


def test_a_tool_whose_name_is_nowhere_in_the_prompt_is_lost():
    tokenizer = real("qwen2_5")
    earlier = tokenizer.encode_chat([ASK, ANSWER], tools=TOOLS, add_generation_prompt=False)
    options = {"after_ids": earlier, "tools": [*TOOLS, {"function": {"name": "bre"}}]}
    assert tokenizer.render_chat([QUESTION], **options, strict=False).omitted == ["tools[1]"]
    with pytest.raises(InputError, match=r"leaves out tools\[1\]"):
        tokenizer.encode_chat([QUESTION], **options)


@pytest.mark.parametrize("name", sampled(TRL, every=110))
def test_the_next_turn_works_wherever_the_whole_conversation_does(name):
    tokenizer, system, compared = real(name), says("system", "Gyokuro"), 0
    one, two = calls(content=""), calls(call(), call(id="call00001"), content="")
    for history, new in [
        ([system, ASK, ANSWER, QUESTION, ANSWER], [QUESTION, ASK]),
        ([system, ASK, one, result(), one], [result("Matcha")]),
        ([ASK, two], [result(), result("Matcha", "call00001")]),
    ]:
        options = {"tools": TOOLS, "strict": False}
        try:
            whole = tokenizer.render_chat([*history, *new], return_spans=True, **options)
        except InputError:
            continue
        start, end = whole.spans[len(history) - 1]
        is_split = tokenizer.chat_features.tool_calls and whole.text.count("Keemun") > 1
        is_split &= history[-1] is two and whole.text.rfind("Keemun") > whole.text.find("Lapsang")
        if start < end and not is_split:
            ids = tokenizer.encode_chat(new, after_ids=whole.ids[:end], history=history, **options)
            assert tokenizer.decode(ids, skip_special_tokens=False) == whole.text
            compared += 1
    assert compared
