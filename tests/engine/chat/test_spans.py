"""Spans where a template has no generation tags. `test_real_templates.py` has those that do."""

import pytest

from tests.engine.chat.support import (
    ASK,
    TOOLS,
    TRL,
    call,
    calls,
    chatting,
    real,
    result,
    says,
    spoken,
    with_few_special_tokens,
)

ANSWER = says("assistant", "Bancha")


def spans(tokenizer, messages, **options):
    options = {"add_generation_prompt": False} | options
    return spoken(tokenizer, tokenizer.render_chat(messages, return_spans=True, **options))


@pytest.mark.parametrize(
    ("name", "earlier", "final"),
    [
        ("smollm2", "Bancha<|im_end|>", "Bancha<|im_end|>"),
        ("qwen3", "Bancha<|im_end|>", "<think>\n\n</think>\n\nBancha<|im_end|>"),
        # The generation prompt opens the reasoning, and earlier turns have none.
        ("qwen3_5_think", "Bancha<|im_end|>", "\n</think>\n\nBancha<|im_end|>"),
        ("gemma3", "Bancha<end_of_turn>", "Bancha<end_of_turn>"),
        ("deepseekv3_v2", "Bancha<｜end▁of▁sentence｜>", "Bancha<｜end▁of▁sentence｜>"),
        (
            "gptoss",
            "<|channel|>final<|message|>Bancha<|end|>",
            "<|channel|>final<|message|>Bancha<|return|>",
        ),
        ("glm4moe", "\n<think></think>\nBancha", "\n<think></think>\nBancha"),
    ],
)
def test_an_assistants_span_is_what_the_model_would_generate(name, earlier, final):
    messages = [says("system", "Bancha"), ASK, ANSWER, says("user", " Bancha"), ANSWER]
    system, first, *turns = spans(real(name), messages)
    assert [system, first, turns[0], turns[1].strip(), turns[2]] == [
        "Bancha",
        "Assam",
        earlier,
        "Bancha",
        final,
    ]


@pytest.mark.parametrize("arguments", ['{"leaf": "Keemun"}', "{}"])
@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("qwen2_5", '<tool_call>\n{"name": "brew", "arguments": @}\n</tool_call><|im_end|>'),
        ("llama3_1", '{"name": "brew", "parameters": @}<|eot_id|>'),
    ],
)
def test_a_call_is_in_its_assistants_span(name, written, arguments):
    _, turn, answer, last = spans(
        real(name), [ASK, calls(call(arguments)), result(), ANSWER], tools=TOOLS
    )
    assert (turn, answer.strip('"')) == (written.replace("@", arguments), "Lapsang")
    assert last.startswith("Bancha<|")


def test_a_name_above_the_result_does_not_stretch_the_calls_span():
    _, turn, answer = spans(real("gptoss"), [ASK, calls(reasoning_content="Hm"), result()])
    assert turn.startswith("<|channel|>analysis<|message|>Hm<|end|>")
    assert (turn.endswith('{"leaf": "Keemun"}<|call|>'), answer) == (True, '"Lapsang"')


def test_empty_messages_and_a_continued_one():
    messages = [ASK, says("assistant", ""), says("user", ""), ANSWER, ASK, says("assistant", "Ban")]
    texts = spans(real("smollm2"), messages, continue_final_message=True)
    assert texts == ["Assam", "<|im_end|>", "", "Bancha<|im_end|>", "Assam", "Ban"]


def test_a_turn_may_end_in_plain_text():
    tokenizer = chatting(
        "{% for m in messages %}{{ m.role }}: {{ m.content }} [end]\n{% endfor %}"
        "{{ 'assistant: ' if add_generation_prompt }}"
    )
    assert spans(tokenizer, [ASK, ANSWER, ASK]) == ["Assam", "Bancha [end]", "Assam"]


@pytest.mark.parametrize(
    "name", ["gemma4", "deepseek_r1_distill", "glm4_7", "qwen3_5_think", "llama3"]
)
@pytest.mark.parametrize("between", [says("user", ""), says("user", 42)], ids=["empty", "number"])
def test_a_turn_with_no_text_is_in_no_assistants_span(name, between):
    usual = spans(real(name), [ASK, ANSWER, ASK, ANSWER])
    assert spans(real(name), [ASK, ANSWER, between, ANSWER])[1::2] == usual[1::2]


@pytest.mark.parametrize("name", ["deepseekv3_v2", "deepseekv4_1_flash", "deepseek_r1_distill"])
@pytest.mark.parametrize("thinking", [False, True])
def test_spans_do_not_depend_on_which_tokens_are_special(name, thinking):
    messages = [ASK, calls(), result(), ANSWER, ASK, ANSWER]
    options = {"template_kwargs": {"thinking": thinking, "enable_thinking": thinking}}
    source, eos = TRL[name].read_text(encoding="utf-8"), "<｜end▁of▁sentence｜>"
    usual = spans(chatting(source, eos_token=eos), messages, **options)
    assert spans(with_few_special_tokens(name), messages, **options) == usual


def test_messages_that_were_joined_or_split_keep_spans_of_their_own():
    messages = [says("system", "Gyokuro"), ASK, says("user", "Ceylon"), ANSWER, ANSWER]
    texts = ["Gyokuro", "Assam", "Ceylon", "Bancha", "\n\nBancha<end_of_turn>"]
    assert spans(real("gemma"), messages) == texts
    both = calls(call(), call("{}", "call00001", "pour"))
    messages = [ASK, both, result("Matcha", "call00001"), result()]
    first_call = '{"name": "brew", "parameters": {"leaf": "Keemun"}}<|eot_id|>'
    assert spans(real("llama3_1"), messages) == ["Assam", first_call, '"Matcha"', '"Lapsang"']
