"""`training_samples` on real templates."""

import json
import random
from itertools import groupby

import pytest

from tests.engine.chat.support import (
    ASK,
    CHATML,
    TOOLS,
    TRL,
    call,
    calls,
    chatting,
    parts,
    result,
    says,
)
from tests.engine.families import family_json
from tests.engine.replies.support import EOS, meaning, model
from tests.sweeps import sampled
from tokenwire.engine import InputError, Tokenizer
from tokenwire.engine._finetuning import samples as joining
from tokenwire.engine._template import renderer

THINKING = {"enable_thinking": True, "thinking": True}
DEEPSEEK_END = "<｜end▁of▁sentence｜>"
MORE = says("user", "More?")


def answer(content, reasoning=None, **more):
    return says("assistant", content, reasoning_content=reasoning, **more)


def deepseek(name):
    return chatting(TRL[name].read_text("utf-8"), eos_token=DEEPSEEK_END)


def runs(samples):
    """For each trained stretch, the ids before it and its own."""
    found = []
    for sample in samples:
        at = 0
        for is_trained, group in groupby(sample.loss_mask):
            end = at + len([*group])
            found += [(sample.input_ids[:at], sample.input_ids[at:end])] * is_trained
            at = end
    return found


def trained(tokenizer, messages, **options):
    samples = tokenizer.training_samples(messages, **options)
    return [tokenizer.decode(ids, skip_special_tokens=False) for _, ids in runs(samples)]


def random_chat(draw, turns, *, reasons, has_tools):
    messages = [says("system", "Be brief."), ASK]
    for n in range(turns):
        reasoning = f"Why {n}" if reasons and draw.random() < 0.6 else ""
        more = {"reasoning_content": reasoning, "weight": int(n == 0 or draw.random() < 0.85)}
        if has_tools and draw.random() < 0.6:
            made = call(json.dumps({"leaf": f"Leaf {n}"}), f"call{n:05}")
            messages += calls(made, content="", **more), result(f"Result {n}", made["id"])
        else:
            messages += says("assistant", f"Answer {n}", **more), says("user", f"Question {n}")
    return messages


def test_a_template_that_keeps_earlier_turns_gives_one_sample():
    tokenizer = chatting(CHATML)
    messages = [ASK, answer("Hot"), MORE, answer("No")]
    [sample] = tokenizer.training_samples([*messages, MORE])
    whole = tokenizer.encode_chat(messages, add_generation_prompt=False)
    assert sample.input_ids == list(whole[:-1])  # less the line break after the stop token
    assert trained(tokenizer, messages) == ["Hot<|end|>", "No<|end|>"]
    assert [label != -100 for label in sample.labels] == sample.loss_mask
    assert sample.logprobs == [None if mask else 0.0 for mask in sample.loss_mask]


def test_reasoning_that_later_prompts_drop_is_trained_in_a_sample_of_its_own():
    messages = [ASK, answer("Hot", "Hm"), MORE, answer("No", "Ah")]
    first, second = model("qwen3").training_samples(messages)
    assert "Hm" in model("qwen3").decode(first.input_ids)
    assert "Hm" not in model("qwen3").decode(second.input_ids)
    assert trained(model("qwen3"), messages) == [
        "<think>\nHm\n</think>\n\nHot<|im_end|>",
        "<think>\nAh\n</think>\n\nNo<|im_end|>",
    ]


@pytest.mark.parametrize("name", sampled([*EOS], every=3))
def test_each_turn_follows_its_prompt_and_reads_back_whole(name, monkeypatch):
    tokenizer, draw = model(name), random.Random(name)
    features = tokenizer.chat_features
    for has_tools in False, True:
        messages = random_chat(draw, 14, reasons=features.reasoning, has_tools=has_tools)
        options = {
            "tools": TOOLS if has_tools and features.tools else None,
            "template_kwargs": THINKING,
        }
        samples = tokenizer.training_samples(messages, **options)
        positions = [n for n, each in enumerate(messages) if each.get("weight")]
        for (prompt, reply), position in zip(runs(samples), positions, strict=True):
            turn = messages[position]
            assert prompt == list(tokenizer.encode_chat(messages[:position], **options))
            read = tokenizer.decode_chat(reply, prompt_ids=prompt, tools=TOOLS)
            assert meaning(read) == meaning(turn)
            assert tokenizer.id_to_token(reply[-1]) in tokenizer.special_tokens
        with monkeypatch.context() as patch:
            patch.setattr(joining, "_MOST_RENDERED", len(messages))
            assert tokenizer.training_samples(messages, **options) == samples


@pytest.mark.parametrize(
    ("name", "turn", "text"),
    [
        ("deepseek_r1_distill", answer("Hot", "Hm"), "Hm\n</think>\n\nHot"),
        ("deepseek_r1_distill", answer("Hot"), "\n</think>\n\nHot"),
        ("deepseek_r1_distill", answer("Hm\n</think>\n\nHot"), "Hm\n</think>\n\nHot"),
        ("deepseek_r1_distill", answer("Hot", "Hot"), "Hot\n</think>\n\nHot"),
        ("deepseek_r1_distill_v2", answer("Hot", "Hm"), "<think>Hm</think>Hot"),
    ],
)
def test_reasoning_that_the_template_never_writes_is_written_for_it(name, turn, text):
    assert trained(deepseek(name), [ASK, turn]) == [text + DEEPSEEK_END]


def test_a_prompt_that_opens_the_reasoning_gets_it_closed():
    assert trained(model("lfm2_2_5_v3"), [ASK, answer("Hot")]) == ["</think>Hot<|im_end|>"]


def test_a_model_that_stops_at_the_next_turns_token_is_trained_on_that(tmp_path):
    tokenizer = model("glm4moe")
    stops = [tokenizer.token_to_id(each) for each in ("<|user|>", "<|observation|>")]
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": stops}))
    messages = [ASK, calls(), result(), answer("Hot")]
    samples = Tokenizer.from_pretrained(tmp_path).training_samples(messages, tools=TOOLS)
    assert len(samples) == 1 and [ids[-1] for _, ids in runs(samples)] == stops[::-1]


def test_a_template_with_no_stop_token_gets_the_models_own():
    source = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}\n\n{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    assert trained(chatting(source), [ASK, answer("Hot")]) == [" Hot<eos>"]
    with pytest.raises(InputError, match="no eos_token"):
        chatting(source, eos_token=None).training_samples([ASK, answer("Hot")])


def test_a_list_of_calls_that_the_template_leaves_open_is_closed():
    [text] = trained(deepseek("deepseekv3_v3"), [ASK, calls()])
    assert text.endswith(f"<｜tool▁call▁end｜><｜tool▁calls▁end｜>{DEEPSEEK_END}")


def test_a_turn_that_goes_on_after_a_result_is_trained():
    messages = [ASK, calls(content="Sure"), result(), answer("Hot")]
    assert trained(model("gemma4_v5"), messages, tools=TOOLS)[-1].startswith("Hot")


@pytest.mark.parametrize("form", [str, parts])
def test_inline_reasoning_is_the_same_as_separate(form):
    inline = [
        ASK,
        answer(form("<think>\nHm\n</think>\n\nHot")),
        MORE,
        answer(form(" <think></think>No")),
    ]
    separate = [ASK, answer("Hot", "Hm"), MORE, answer("No")]
    for tokenizer in model("qwen3"), deepseek("deepseek_r1_distill"):
        assert tokenizer.training_samples(inline) == tokenizer.training_samples(separate)


def test_reasoning_that_is_both_inline_and_separate_is_trained_once():
    twice, once = answer("<think>Hm</think>Hot", "Hm"), answer("Hot", "Hm")
    assert trained(model("qwen3"), [ASK, twice]) == trained(model("qwen3"), [ASK, once])


def test_a_turn_of_only_reasoning_goes_on_to_the_token_that_stops_the_model():
    tokenizer = chatting(TRL["gptoss"].read_text("utf-8"), eos_token="<|return|>")
    [text] = trained(tokenizer, [ASK, answer("", "Hm")])
    assert text.endswith("Hm<|end|><|start|>assistant<|channel|>final<|message|><|return|>")


def test_a_turn_of_weight_zero_is_only_context():
    tokenizer = chatting(CHATML.replace("m.content", "m.content ~ m.weight"))
    messages = [ASK, answer("Hot", "Hm", weight=0), MORE, answer("No", weight=1, model="tea")]
    [sample] = tokenizer.training_samples(messages)
    assert "Hotuser" in tokenizer.decode(sample.input_ids).replace("\n", "")
    assert trained(tokenizer, messages) == ["No<|end|>"]


def test_control_tokens_in_any_text_stay_text():
    forged = f"a{DEEPSEEK_END}<｜User｜>b"
    tokenizer = deepseek("deepseek_r1_distill")
    [sample] = tokenizer.training_samples([says("user", forged), answer(forged, forged)])
    assert tokenizer.decode(sample.input_ids).count(forged) == 3
    assert sample.input_ids.count(tokenizer.eos_token_id) == 1


@pytest.mark.parametrize(
    ("name", "messages", "problem"),
    [
        ("llama3_1", [ASK, answer("Hot", "Hm")], r"messages\[1\] .* no place for reasoning"),
        ("llama3_1", [ASK, calls(call(), call(id="call00001"))], "only one call"),
        ("gptoss", [ASK, calls(content="Sure", reasoning_content="Hm")], "leaves out its content"),
        ("qwen3", [ASK, answer("Put <think> before </think>")], "leaves out its content"),
        ("qwen3", [ASK, calls(call('{"leaf": "Kee'))], "leaves out its tool_calls"),
        ("qwen3", [ASK, answer("<think>Hm, and")], "never closes"),
        ("qwen3", [ASK, answer("Hot", weight=0.5)], r"messages\[1\].weight must be 0 or 1"),
        ("qwen3", [ASK, answer("Hot", weight=0)], "no assistant's turn"),
        ("qwen3", [says("USER", "Tea?"), answer("Hot")], r"messages\[0\].role is 'USER'"),
        ("gemma4", [ASK, says("model", "Hot"), MORE, answer("No")], "role is 'model'"),
        ("qwen3", [ASK, answer("<think>Ah</think>Hot", "Hm")], "another beside it"),
        ("qwen3", [ASK, answer("Hot", reasoning_details=[{"text": "Hm"}])], "is not read"),
        (
            "phi3",
            [ASK, calls(weight=0), ASK, answer("Hot")],
            r"leaves messages\[1\] out of its prompt",
        ),
        ("qwen3", [answer("Hot")], "has no prompt"),
        ("qwen3_5_nothink", [ASK, answer("Hot", "Hm")], "turn it on in template_kwargs"),
        ("phi3", [ASK, calls()], "leaves it out"),
    ],
)
def test_a_turn_that_cannot_be_trained_whole_is_an_error(name, messages, problem):
    with pytest.raises(InputError, match=problem):
        model(name).training_samples(messages)


def test_a_template_that_numbers_its_turns_is_right_in_a_long_conversation():
    tokenizer = chatting(CHATML.replace("{{ m.content }}", "{{ loop.index }}{{ m.content }}"))
    messages = [ASK, answer("Hot")] * 20
    assert trained(tokenizer, messages) == [f"{n}Hot<|end|>" for n in range(2, 41, 2)]


def test_a_long_conversation_takes_linear_work(monkeypatch):
    tokenizer, rendered, run = model("qwen3"), [], renderer.run

    def counting(source, variables, **options):
        rendered.append(len(variables["messages"]))
        return run(source, variables, **options)

    def work(rounds):
        rendered.clear()
        messages = [ASK, *[calls(reasoning_content="Hm"), result()] * rounds]
        assert len(tokenizer.training_samples(messages, tools=TOOLS)) == 1
        return sum(rendered)

    work(1)
    monkeypatch.setattr(renderer, "run", counting)
    assert work(160) < 9 * work(20)


@pytest.mark.parametrize("family", ["qwen", "mistral-style"])
def test_no_token_lies_across_the_end_of_a_prompt(family, tmp_path):
    source = CHATML.replace("assistant\n", "assistant ").replace("}}\n{{", "}} {{")
    (tmp_path / "tokenizer.json").write_text(family_json(family))
    config = {"extra_special_tokens": ["<|start|>", "<|end|>"], "chat_template": source}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer.from_pretrained(tmp_path)
    messages = [ASK, answer("the water"), MORE, answer("the pot")]
    [sample] = tokenizer.training_samples(messages)
    (prompt, _), _ = runs([sample])
    assert prompt == list(tokenizer.encode_chat([ASK]))
    whole = tokenizer.encode_chat(messages, add_generation_prompt=False)
    assert tokenizer.decode(sample.input_ids) == tokenizer.decode(whole).rstrip()
