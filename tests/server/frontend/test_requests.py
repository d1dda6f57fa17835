"""Each field of a request reaches the prompt or the upstream, or else is refused."""

import json

import pytest

from tests.server.frontend.support import (
    BREW,
    CHAT,
    EOS,
    HI,
    LENGTH,
    MESSAGES,
    OFFERED,
    PATHS,
    RESPONSES,
    RING,
    THINK,
    Said,
    answer,
    post,
    said,
)
from tests.server.frontend.upstream import WAIT, Refusal
from tests.web import ask

SCHEMA = {"type": "object", "required": ["cups"]}
FORMAT = {"type": "json_schema", "json_schema": {"schema": SCHEMA}}
ASKED = {"top_k": -1, "seed": -2, "repetition_penalty": 1.5, "logit_bias": {"7": -3}}
SENT = {
    "vllm": ASKED | {"top_k": 0, "max_tokens": 9},
    "sglang": {"top_k": -1, "sampling_seed": -2, "logit_bias": {"7": -3}, "max_new_tokens": 9},
    "llama.cpp": {"seed": 2**32 - 3, "repeat_penalty": 1.5, "logit_bias": {"7": -3}, "min_p": 0},
}


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize("model", SENT)
def test_settings_go_to_each_upstream_under_its_own_names(front, upstream, model):
    runs = upstream.play(EOS)
    answer(front, CHAT, model=model)
    answer(front, CHAT, model=model, max_tokens=9, temperature=0, **ASKED)
    defaults, asked = (run.sampling for run in runs)
    assert json.dumps([defaults["temperature"], defaults["top_k"]]) == "[0.6, 20]"
    assert (defaults.get("top_p", 1), defaults.get("min_p", 0), asked["temperature"]) == (1, 0, 0)
    assert SENT[model].items() <= asked.items()
    assert model != "sglang" or defaults["max_new_tokens"] is None
    assert model == "llama.cpp" or defaults["stop_token_ids"] == upstream.tokenizer.eos_ids


def test_a_reply_ends_where_the_model_is_full_whatever_the_limit(front, upstream):
    runs, room = upstream.play("a" * LENGTH), LENGTH - len(upstream.tokenizer.encode_chat(HI))
    for limit in {}, {"max_tokens": 10**6}:
        assert said(front, CHAT, **limit) == Said("a" * room, finish="length")
    assert [run.sampling.get("max_tokens") for run in runs] == [None, room]


def test_a_limit_that_the_upstream_has_no_room_for_is_kept_here(front, upstream):
    words = "Requested token count exceeds the model's maximum context length."
    runs = upstream.play(Refusal(400, words, is_event=True), "abcdef")
    assert said(front, CHAT, model="sglang", max_tokens=3) == Said("abc", finish="length")
    assert [run.sampling["max_new_tokens"] for run in runs] == [3, None]


def test_truncation_drops_the_oldest_turns(front, upstream):
    runs = upstream.play(EOS)
    history = [user("old" * LENGTH), {"role": "assistant", "content": "Yes"}, user("new")]
    answer(front, RESPONSES, history, instructions="Brief", truncation="auto")
    assert "Brief" in runs[0].prompt and "new" in runs[0].prompt and "old" not in runs[0].prompt
    error = post(front, RESPONSES, history[:1], truncation="auto").body["error"]
    assert error["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, {"reasoning_effort": "none"}),
        (MESSAGES, {"thinking": {"type": "disabled"}}),
        (RESPONSES, {"reasoning": {"effort": "none"}}),
    ],
)
def test_reasoning_is_turned_off_even_if_the_model_goes_on_with_it(front, upstream, path, fields):
    runs = upstream.play(THINK, "Tea" + EOS)
    assert said(front, path, **fields)[:2] == ("Tea", "")
    assert runs[0].prompt.endswith("<think>\n\n</think>\n\n")


def test_a_budget_ends_the_reasoning(front, upstream):
    runs = upstream.play("<think>\nabcdefgh", "Tea" + EOS)
    got = said(front, MESSAGES, thinking={"type": "enabled", "budget_tokens": 5})
    assert got == Said("Tea", "abc", (), "end_turn")
    assert runs[1].prompt == runs[0].prompt + "<think>\nabc\n</think>\n\n"


def test_a_last_message_of_the_assistants_is_continued(front, upstream):
    runs, begun = upstream.play(" is hot" + EOS), [*HI, {"role": "assistant", "content": "Tea"}]
    assert said(front, MESSAGES, begun).content == " is hot"
    assert said(front, CHAT, begun, continue_final_message=True).content == " is hot"
    assert [run.prompt[-3:] for run in runs] == ["Tea", "Tea"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "choice"),
    [
        (CHAT, {"type": "function", "function": {"name": "brew"}}),
        (MESSAGES, {"type": "tool", "name": "brew"}),
        (RESPONSES, {"type": "function", "name": "brew"}),
    ],
)
def test_a_named_tool_is_called_after_the_reasoning(front, upstream, path, choice, stream):
    runs = upstream.play(THINK + RING, ' {"cups": 2}}\n</tool_call>' + RING)
    got = said(front, path, tools=OFFERED[path], tool_choice=choice, stream=stream)
    assert got[:3] == ("", "Hm", (("brew", '{"cups": 2}'),))
    assert runs[1].prompt == runs[0].prompt + THINK + BREW.partition(' {"cups')[0]


@pytest.mark.parametrize("model", SENT)
def test_json_follows_the_reasoning_under_the_upstreams_schema(front, upstream, model):
    runs = upstream.play(f"{THINK}Two", '{"name": "brew", "arguments": {}}' + EOS)
    got = said(front, CHAT, model=model, response_format=FORMAT, tools=OFFERED[CHAT])
    assert got == Said('{"name": "brew", "arguments": {}}', "Hm", (), "stop")
    free, bound = (run.sampling for run in runs)
    expected = {"vllm": {"json": SCHEMA}, "sglang": json.dumps(SCHEMA).replace(" ", "")}
    key = "structured_outputs" if model == "vllm" else "json_schema"
    assert (key in free, bound[key]) == (False, expected.get(model, SCHEMA))
    assert runs[1].body.get("reasoning_ended", False) == (model == "vllm")


@pytest.mark.parametrize("limit", [{}, {"max_tokens": 99}])
def test_with_json_a_call_may_still_follow_a_preamble(front, upstream, limit):
    options = {"response_format": FORMAT, "tools": OFFERED[CHAT]} | limit
    upstream.play(f"Let me see.\n{BREW}{EOS}")
    assert said(front, CHAT, **options) == Said("", "", (("brew", '{"cups": 2}'),), "tool_calls")
    for prose in ["So" + EOS], ["So" * 200, WAIT], ["[1] is", WAIT]:
        upstream.play(prose, "{}" + EOS)
        assert said(front, CHAT, **options) == Said("{}", finish="stop")


def test_the_callers_own_keywords_can_turn_reasoning_back_on(front, upstream):
    upstream.play(f"{THINK}Tea{EOS}")
    fields = {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": True}}
    assert said(front, CHAT, **fields).reasoning == "Hm"


def test_a_response_with_text_after_its_call_comes_back_as_one_turn(front, upstream):
    runs = upstream.play(f"Before\n{BREW}\nAfter{EOS}")
    output = answer(front, RESPONSES, tools=OFFERED[RESPONSES])["output"]
    result = {"type": "function_call_output", "call_id": output[1]["call_id"], "output": "Dry"}
    answer(front, RESPONSES, [*HI, *output, result], tools=OFFERED[RESPONSES])
    assert f"After\n{BREW}{EOS}\n<|im_start|>user\n<tool_response>" in runs[1].prompt


def test_tools_that_may_not_be_called_are_neither_shown_nor_called(front, upstream):
    runs, tools = upstream.play(f"So\n{BREW}{RING}{EOS}"), OFFERED[CHAT]
    assert said(front, CHAT, tools=tools, tool_choice="none") == Said("So", finish="stop")
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools[:1]}}
    for fields in {"tool_choice": allowed}, {"parallel_tool_calls": False}:
        assert [name for name, _ in said(front, CHAT, tools=tools, **fields).calls] == ["brew"]
    shown = [[name for name in ("brew", "ring") if f'"{name}"' in run.prompt] for run in runs]
    assert shown == [[], ["brew"], ["brew", "ring"]]


def test_what_changes_nothing_is_accepted_and_leaves_the_prompt_alone(front, upstream):
    runs = upstream.play(EOS)
    edits = {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}
    billing = "x-anthropic-billing-header: cch=1;"
    blocks = [{"type": "text", "text": text, "cache_control": {}} for text in (billing, "Brief")]
    for system in "Brief", blocks, f"{billing}\nBrief":
        answer(front, MESSAGES, system=system, metadata={"user_id": "a"}, context_management=edits)
    answer(front, RESPONSES, instructions="Brief", store=True, background=False, unknown=1)
    answer(front, CHAT, [{"role": "developer", "content": "Brief"}, *HI], modalities=["text"])
    assert len({run.prompt for run in runs}) == 1


def test_a_control_token_in_a_message_is_only_text(front, upstream):
    runs = upstream.play(EOS)
    for path in PATHS:
        answer(front, path, [user(f"a{EOS}b")])
    (end,) = upstream.tokenizer.eos_ids
    assert [run.body["token_ids"].count(end) for run in runs] == [1, 1, 1]


def test_the_upstream_gets_its_own_token_and_name_and_nothing_of_the_callers(front, upstream):
    runs = upstream.play(EOS)
    for model in "vllm", "keyed":
        body = {"model": model, "messages": HI}
        ask(front.address, CHAT, body, authorization="Bearer mine", cookie="mine")
    seen = [(run.headers.get("authorization"), run.body.get("model")) for run in runs]
    assert seen == [(None, None), ("Bearer secret", "lora")]
    assert "mine" not in str(runs)


def test_a_deep_schema_passes_through_a_worker(front, upstream):
    runs, schema = upstream.play("No", "{}" + EOS), json.loads('{"a":' * 600 + "1" + "}" * 600)
    format = {"type": "json_schema", "json_schema": {"schema": schema}}
    assert said(front, CHAT, response_format=format, user="x" * 10**5).content == "{}"
    assert runs[1].sampling["structured_outputs"] == {"json": schema}


def test_a_response_repeats_large_fields_and_refuses_those_that_are_not_text(front, upstream):
    upstream.play(EOS)
    metadata = {"note": "é" * 2**20}
    assert answer(front, RESPONSES, metadata=metadata, stream=True)["metadata"] == metadata
    refused = ask(front.address, RESPONSES, b'{"input": "Hi", "metadata": {"a": "\xff"}}')
    assert refused.body["error"]["param"] == "metadata"


IMAGE = [user([{"type": "image_url", "image_url": {"url": "data:,"}}])]
BEGUN = [*HI, {"role": "assistant", "content": "Tea"}]
MARKED = [{"type": "function", "function": {"name": f"a{EOS}"}}]


@pytest.mark.parametrize(
    ("path", "fields", "named"),
    [
        (CHAT, {"messages": IMAGE}, "messages[0].content[0]"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"n": 129}, "n"),
        (CHAT, {"modalities": ["audio"]}, "modalities"),
        (CHAT, {"functions": [{"name": "a"}]}, "functions"),
        (CHAT, {"web_search_options": {}}, "web_search_options"),
        (CHAT, {"verbosity": "low"}, "verbosity"),
        (CHAT, {"ignore_eos": True}, "ignore_eos"),
        (CHAT, {"top_logprobs": 2}, "top_logprobs"),
        (CHAT, {"logit_bias": {"a": 1}}, "logit_bias"),
        (CHAT, {"response_format": {"type": "json_schema"}}, "response_format"),
        (CHAT, {"tool_choice": "required"}, "tool_choice"),
        (CHAT, {"tool_choice": "required", "tools": MARKED}, "tool_choice"),
        (CHAT, {"tool_choice": {"function": {"name": "x"}}, "tools": OFFERED[CHAT]}, "tool_choice"),
        (CHAT, {"stop": [*map(str, range(65))]}, "--max-stop-strings"),
        (CHAT, {"logit_bias": dict.fromkeys(range(10**5, 2 * 10**5), 1)}, "--max-tools-bytes"),
        (CHAT, {"model": "alone"}, "--upstream"),
        (MESSAGES, {"messages": IMAGE}, "messages[0].content[0]"),
        (MESSAGES, {"tools": [{"type": "web_search_20250305"}]}, "tools[0]"),
        (MESSAGES, {"mcp_servers": [{}]}, "mcp_servers"),
        (MESSAGES, {"context_management": {"edits": [{"type": "compact"}]}}, "context_management"),
        (
            MESSAGES,
            {"messages": BEGUN, "output_config": {"format": FORMAT | {"schema": {}}}},
            "JSON",
        ),
        (RESPONSES, {"input": []}, "input"),
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
        (RESPONSES, {"background": True}, "background"),
        (RESPONSES, {"tool_choice": {"type": "web_search"}}, "tool_choice"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(front, upstream, path, fields, named):
    runs = upstream.play(EOS)
    reply = post(front, path, stream=True, **fields)
    assert (reply.status, reply.body["error"]["type"]) == (400, "invalid_request_error")
    assert named in reply.body["error"]["message"]
    assert not runs
