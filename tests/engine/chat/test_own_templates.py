"""Our own templates in the library. The integration tests hold them equal to their makers' code."""

import json
import re
from random import Random

import pytest

from tests.coded_models import TOKENS, agent_chat, coded_model, write_coded_model
from tests.engine.chat.support import ASK, CHATML, TOOLS, call, calls, result, says
from tokenwire.engine import InputError, Tokenizer
from tokenwire.engine.unstable import model_notes

each_type = pytest.mark.parametrize("model_type", TOKENS)
DEEPSEEK = [name for name in TOKENS if name.startswith("deepseek")]
THINKING = {"template_kwargs": {"enable_thinking": True}}


def text(model_type, messages, **options):
    return coded_model(model_type).render_chat(messages, **options).text


def test_a_question_gets_the_makers_prompt():
    no_thinking = {"template_kwargs": {"reasoning_effort": "none"}}
    for name in DEEPSEEK:
        expected = "<｜begin▁of▁sentence｜><｜User｜>Assam<｜Assistant｜></think>"
        assert text(name, [ASK], **no_thinking) == expected
    assert text("gpt_oss", [ASK], template_kwargs={"current_date": "2030-01-02"}) == (
        "<|start|>system<|message|>You are ChatGPT, a large language model trained by OpenAI.\n"
        "Knowledge cutoff: 2024-06\nCurrent date: 2030-01-02\n\nReasoning: medium\n\n"
        "# Valid channels: analysis, commentary, final. Channel must be included for every "
        "message.<|end|><|start|>user<|message|>Assam<|end|><|start|>assistant"
    )


@each_type
def test_nothing_of_an_agents_chat_is_lost(model_type):
    tokenizer, random = coded_model(model_type), Random(1)
    assert tokenizer.chat_problems == []
    for _ in range(10):
        chat = agent_chat(random, with_parts=True)
        prompt = tokenizer.render_chat(chat["messages"], tools=chat.get("tools"))
        assert all(path.endswith("reasoning_content") for path in prompt.omitted)


@each_type
@pytest.mark.parametrize("calling", [False, True])
def test_a_reply_is_read_back(model_type, calling):
    tokenizer, arguments = coded_model(model_type), {"leaf": "茶", "cups": [2]}
    turn = calls(call(json.dumps(arguments))) if calling else says("assistant", "Ready.")
    options = {"tools": TOOLS, **THINKING}
    prompt = tokenizer.encode_chat([ASK], **options)
    whole = tokenizer.encode_chat(
        [ASK, turn | {"reasoning_content": "Boil."}], add_generation_prompt=False, **options
    )
    assert whole[: len(prompt)] == prompt
    message = tokenizer.decode_chat(whole[len(prompt) :], prompt_ids=prompt, tools=TOOLS)
    assert (message["content"], message["reasoning_content"]) == (turn["content"] or "", "Boil.")
    read = [json.loads(each["function"]["arguments"]) for each in message.get("tool_calls", ())]
    assert read == [arguments] * calling


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_a_call_with_no_arguments_is_read_in_both_of_v4s_spellings(gap):
    tokenizer = coded_model("deepseek_v4")
    invoke = f'<｜DSML｜invoke name="brew">{gap}</｜DSML｜invoke>'
    reply = tokenizer.encode_ids(
        f"</think>\n\n<｜DSML｜tool_calls>\n{invoke}\n</｜DSML｜tool_calls>"
    )
    message = tokenizer.decode_chat(reply, prompt_ids=tokenizer.encode_chat([ASK]), tools=TOOLS)
    assert [each["function"] for each in message["tool_calls"]] == [
        {"name": "brew", "arguments": "{}"}
    ]


@each_type
def test_a_result_follows_the_sampled_ids(model_type):
    tokenizer, options = coded_model(model_type), {"tools": TOOLS, **THINKING}
    history = [ASK, calls(reasoning_content="Boil.")]
    sampled = tokenizer.encode_chat(history, add_generation_prompt=False, **options)
    after = tokenizer.encode_chat([result()], after_ids=sampled, history=history, **options)
    assert after == tokenizer.encode_chat([*history, result()], **options)


@pytest.mark.parametrize("model_type", DEEPSEEK)
def test_results_stand_in_the_order_of_their_calls(model_type):
    turn = calls(call(id="a"), call(id="b"))
    prompt = text(model_type, [ASK, turn, result("Second", "b"), result("First", "a")], tools=TOOLS)
    assert prompt.index("First") < prompt.index("Second")


@each_type
@pytest.mark.parametrize("role", ["system", "developer"])
def test_later_instructions_never_read_as_the_users(model_type, role):
    prompt = text(model_type, [ASK, says(role, "Be brief."), says("user", "More")], **THINKING)
    assert not prompt[: prompt.index("Be brief.")].endswith(("Assam", "User｜>", "think>"))


@each_type
def test_data_is_written_as_json_and_an_image_is_refused(model_type):
    for data in {"cups": 2}, [1, 2], 3:
        assert json.dumps(data) in text(model_type, [ASK, calls(), result(data)], tools=TOOLS)
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    with pytest.raises(InputError, match="content"):
        text(model_type, [says("user", [image])])


@each_type
def test_a_callers_control_token_is_only_text(model_type):
    tokenizer = coded_model(model_type)
    assert tokenizer.eos_token_id not in tokenizer.encode_chat([says("user", tokenizer.eos_token)])


def test_a_folders_template_and_a_given_one_come_first(tmp_path):
    folder = write_coded_model(tmp_path, "deepseek_v4")
    given = Tokenizer.from_pretrained(folder, chat_template=CHATML)
    (folder / "chat_template.jinja").write_text(CHATML)
    for tokenizer in given, Tokenizer.from_pretrained(folder):
        assert tokenizer.render_chat([ASK]).text.startswith("<|start|>user")


def test_a_saved_folder_keeps_the_template_and_the_type(tmp_path):
    coded_model("deepseek_v41").save_pretrained(tmp_path)
    again = Tokenizer.from_pretrained(tmp_path)
    assert again.render_chat([ASK]).text == text("deepseek_v41", [ASK])
    assert model_notes(again).model_type == "deepseek_v41"


@pytest.mark.parametrize("model_type", DEEPSEEK)
@pytest.mark.parametrize(("called", "answered"), [("aba", "aba"), ("abc", "abx")])
def test_results_keep_their_order_if_their_ids_do_not_tell_it(model_type, called, answered):
    results = [result(f"r{n}", id=id) for n, id in enumerate(answered)]
    whole = text(model_type, [ASK, calls(*(call(id=id) for id in called)), *results])
    assert re.findall(r"r\d", whole) == ["r0", "r1", "r2"]


@each_type
def test_a_tool_may_come_without_its_wrapper(model_type):
    bare = [each["function"] for each in TOOLS]
    assert text(model_type, [ASK], tools=bare) == text(model_type, [ASK], tools=TOOLS)


def test_harmony_names_a_result_with_no_id_after_the_latest_call():
    whole = text("gpt_oss", [ASK, calls(call()), says("tool", "Done")])
    assert f"<|start|>functions.{call()['function']['name']}<|channel|>" in whole
    with pytest.raises(InputError, match="needs a name, or a call"):
        text("gpt_oss", [ASK, says("tool", "Done")])
