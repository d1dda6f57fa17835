"""The models that vLLM renders in code, where its Python server differs from its Rust renderer.

The expected prompts were worked out from the Python server's source. The integration tests compare
all the rest with the Rust renderer.
"""

import json

import pytest

from tests.coded_models import TOKENS, coded_model, write_coded_model
from tests.engine.chat.support import ASK, CHATML, TOOLS, call, calls, result, says, write_model
from tests.server.vllm.support import answer, prompt, refused_field
from tokenwire.engine import Tokenizer, UnsupportedError
from tokenwire.server.vllm.jobs import RENDER_CHAT, RENDER_MESSAGES, RENDER_RESPONSES

CONTINUING = {"continue_final_message": True, "add_generation_prompt": False}
EOS = "<｜end▁of▁sentence｜>"


def text(model_type, *messages, **body):
    return prompt(RENDER_CHAT, coded_model(model_type), {"messages": messages} | body)


def test_v32_puts_its_tools_first_with_no_blank_lines_and_leaves_results_as_they_came():
    round_ = calls(call(id="a"), call(id="b")), result("Second", "b"), result("First", "a")
    whole = text("deepseek_v32", says("system", "Be brief."), ASK, *round_, tools=TOOLS)
    opening, _, rest = whole.partition("</functions>\n")
    assert opening.startswith("<｜begin▁of▁sentence｜>\n\n## Tools\nYou have access")
    assert opening.count("\n\n") == 1
    assert rest.startswith("Be brief.<｜User｜>")
    assert rest.index("Second") < rest.index("First")


@pytest.mark.parametrize(
    ("model_type", "content", "ending"),
    [
        ("deepseek_v32", "So", "<think>Hm.</think>So"),
        ("deepseek_v32", "", "<think>Hm."),
        ("deepseek_v4", "So", f"<think>Hm.</think>So{EOS}"),
        ("deepseek_v41", "So", "<think>Hm.</think>So"),
        ("deepseek_v41", "", "<think>Hm."),
        ("gpt_oss", "So", "<|message|>So<|end|><|start|>assistant"),
    ],
)
def test_only_some_formats_continue_a_message(model_type, content, ending):
    turn = says("assistant", content, reasoning="Hm.")
    assert text(model_type, ASK, turn, reasoning_effort="high", **CONTINUING).endswith(ending)


def test_v4_prints_a_tools_missing_keys_and_v41_leaves_out_those_and_deferred_tools():
    tools = [{"function": {"name": "f"}}, {"function": {"name": "g"}, "defer_loading": True}]
    expected = '{"name": "f", "description": null, "parameters": null}\n{"name": "g"'
    assert expected in text("deepseek_v4", ASK, tools=tools)
    assert 'Schemas\n\n{"name": "f"}\n\nYou MUST' in text("deepseek_v41", ASK, tools=tools)


@pytest.mark.parametrize("model_type", TOKENS)
def test_a_users_token_is_text_only_in_the_two_formats_that_vllm_writes_as_ids(model_type):
    tokenizer = coded_model(model_type)
    body = {"messages": [says("user", tokenizer.eos_token)]}
    is_token = tokenizer.eos_token_id in answer(RENDER_CHAT, tokenizer, body)["token_ids"]
    assert is_token == (model_type in ("deepseek_v32", "deepseek_v4"))
    split = answer(RENDER_CHAT, tokenizer, body | {"split_special_tokens": True})
    assert tokenizer.eos_token_id not in split["token_ids"]


def test_v41_keeps_a_grounding_token_only_in_an_assistants_own_text():
    tokenizer, box = coded_model("deepseek_v41"), "<｜box｜>"
    turn = calls(call(json.dumps({"leaf": box})), content=box, reasoning=box)
    ids = answer(RENDER_CHAT, tokenizer, {"messages": [says("user", box), turn]})["token_ids"]
    assert (tokenizer.decode(ids).count(box), ids.count(tokenizer.token_to_id(box))) == (4, 2)


def test_harmony_keeps_broken_arguments_and_ignores_keywords():
    keywords = {"chat_template_kwargs": {"reasoning_effort": "high"}}
    whole = text("gpt_oss", ASK, calls(call('{"leaf":')), result(id="lost"), **keywords)
    assert '<|message|>{"leaf":<|call|><|start|>functions.<|channel|>' in whole
    assert "Reasoning: medium" in whole


def test_harmony_takes_the_other_apis_as_they_came():
    tokenizer = coded_model("gpt_oss")
    use = {"type": "tool_use", "id": "a", "name": "f", "input": {"leaf": "茶"}}
    body = {
        "max_tokens": 1,
        "messages": [says("assistant", [use])],
        "thinking": {"type": "disabled"},
    }
    whole = prompt(RENDER_MESSAGES, tokenizer, body)
    assert ('{"leaf": "\\u8336"}<|call|>' in whole, "Reasoning: low" in whole) == (True, True)
    made = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
    items = [{"type": "reasoning", "summary": [{"text": "Lost"}]}, says("assistant", "So"), made]
    assert prompt(RENDER_RESPONSES, tokenizer, {"input": items}).partition("<|end|>")[2] == (
        "<|start|>assistant<|message|><|end|><|start|>assistant<|channel|>final<|message|>So<|end|>"
        "<|start|>assistant to=functions.f<|channel|>commentary json<|message|>{}<|call|>"
        "<|start|>assistant"
    )


def test_harmony_takes_only_the_date_from_the_operators_keywords(tmp_path):
    keywords = {"reasoning_effort": "high", "current_date": "1773-12-16"}
    tokenizer = Tokenizer.load(
        str(write_coded_model(tmp_path, "gpt_oss")), template_kwargs=keywords
    )
    assert "1773-12-16\n\nReasoning: medium" in prompt(RENDER_CHAT, tokenizer, {"messages": [ASK]})


def test_empty_instructions_keep_harmonys_developer_message_apart_from_the_tools():
    body = {"input": [says("developer", "Brew"), ASK], "tools": [{"type": "function", "name": "f"}]}
    for more, count in ({}, 1), ({"instructions": ""}, 2):
        whole = prompt(RENDER_RESPONSES, coded_model("gpt_oss"), body | more)
        assert whole.count("<|start|>developer") == count


def test_an_architecture_outweighs_an_older_model_type(tmp_path):
    config = {"model_type": "deepseek_v3", "architectures": ["DeepseekV32ForCausalLM"]}
    (write_coded_model(tmp_path, "deepseek_v32") / "config.json").write_text(json.dumps(config))
    assert prompt(RENDER_CHAT, Tokenizer.load(str(tmp_path)), {"messages": [ASK]}) == text(
        "deepseek_v32", ASK
    )


def test_one_type_of_model_gets_strings_though_its_template_loops_over_parts(tmp_path):
    source = (
        "{% for m in messages %}{% for p in m.content %}{% endfor %}{{ m.content }}{% endfor %}"
    )
    (write_model(tmp_path, source) / "config.json").write_text('{"model_type": "hy_v4_vl"}')
    assert prompt(RENDER_CHAT, Tokenizer.load(str(tmp_path)), {"messages": [ASK]}) == ASK["content"]


def test_harmonys_structured_output_needs_a_grammar():
    body = {"messages": [ASK], "response_format": {"type": "json_object"}}
    assert "sampling_params" not in answer(RENDER_CHAT, coded_model("gpt_oss"), body)


@pytest.mark.parametrize(
    ("model_type", "body", "field"),
    [
        ("deepseek_v32", {"messages": [ASK, result()]}, "messages[1]"),
        ("deepseek_v32", {"messages": [calls(call(), call()), result()]}, "messages[1]"),
        (
            "deepseek_v32",
            {"messages": [ASK, says("assistant", "So")], "reasoning_effort": "high"},
            "messages[1]",
        ),
        ("deepseek_v4", {"messages": [ASK | {"task": "title"}]}, "messages[0]"),
        ("deepseek_v4", {"messages": [says("developer", "")]}, "messages[0].content"),
        ("deepseek_v41", CONTINUING, "continue_final_message"),
        ("deepseek_v41", {"chat_template_kwargs": {"tools": [1]}}, "chat_template_kwargs"),
        ("deepseek_v41", {"tools": [TOOLS[0] | {"defer_loading": True}]}, "tools"),
    ],
)
def test_a_refusal_names_its_field(model_type, body, field):
    assert refused_field(RENDER_CHAT, {"messages": [ASK]} | body, coded_model(model_type)) == field


def test_the_routes_pass_over_a_folders_template_but_not_the_operators(tmp_path):
    folder, body = write_coded_model(tmp_path, "deepseek_v4"), {"messages": [ASK]}
    (folder / "chat_template.jinja").write_text(CHATML)
    assert prompt(RENDER_CHAT, Tokenizer.load(str(folder)), body) == text("deepseek_v4", ASK)
    assert (
        prompt(RENDER_CHAT, Tokenizer.load(str(folder), chat_template="{{ 'Tea' }}"), body) == "Tea"
    )


@pytest.mark.parametrize(
    "files",
    [
        {"config.json": '{"model_type": "kimi_k3"}'},
        {"consolidated.safetensors": "", "tekken.json": ""},
    ],
    ids=["kimi_k3", "mistral"],
)
def test_another_model_that_vllm_renders_in_code_needs_the_operators_template(tmp_path, files):
    folder, body = write_model(tmp_path, CHATML), {"messages": [ASK]}
    for name, content in files.items():
        (folder / name).write_text(content)
    tokenizer = Tokenizer.from_pretrained(folder)
    assert tokenizer.encode_chat([ASK])
    with pytest.raises(UnsupportedError, match="set chat_template"):
        answer(RENDER_CHAT, tokenizer, body)
    assert (
        prompt(RENDER_CHAT, Tokenizer.load(str(folder), chat_template="{{ 'Tea' }}"), body) == "Tea"
    )
