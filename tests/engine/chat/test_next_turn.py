"""`after_ids`."""

import json

import pytest

from tests.engine.chat.support import (
    ASK,
    CHATML,
    TOOLS,
    TRL,
    calls,
    chatting,
    real,
    result,
    says,
    spoken,
)
from tests.engine.families import family_json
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
    prompt = tokenizer.render_chat(messages, after_ids=earlier, sanitize_control_tokens=True)
    assert prompt.ids[len(earlier) :].count(tokenizer.token_to_id("<|end|>")) == 1
    assert prompt.omitted == ["messages[1]"]


@pytest.mark.parametrize(
    ("messages", "options", "cause"),
    [
        ([QUESTION, ANSWER], {}, r"messages\[1\].role must be user or tool"),
        ([result()], {}, r"messages\[0\].name is needed"),
        ([QUESTION], {"continue_final_message": True}, "cannot be used together"),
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


def test_a_template_that_counts_turns_goes_on_only_from_the_first():
    tokenizer = chatting(CHATML.replace("{{ m.content }}", "{{ loop.index }}. {{ m.content }}"))
    assert "3. Ceylon" in following(tokenizer, "Bancha", [QUESTION])
    with pytest.raises(UnsupportedError, match="according to those before it"):
        tokenizer.encode_chat([QUESTION], after_ids=tokenizer.encode_chat([ASK, ANSWER, ASK]))
