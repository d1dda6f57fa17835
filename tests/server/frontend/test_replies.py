"""What each API makes of a model's reply, streamed and whole."""

import json

import pytest

from tests.engine.replies.support import hermes
from tests.server.frontend.support import (
    BREW,
    CHAT,
    EOS,
    HI,
    LIMITS,
    MESSAGES,
    OFFERED,
    PATHS,
    RESPONSES,
    RING,
    THINK,
    Said,
    answer,
    each_path,
    each_upstream,
    each_way,
    said,
)
from tests.web import ask

STOPPED = {CHAT: "stop", MESSAGES: "end_turn", RESPONSES: "completed"}
CALLED = {CHAT: "tool_calls", MESSAGES: "tool_use", RESPONSES: "completed"}
CUT = {CHAT: "length", MESSAGES: "max_tokens", RESPONSES: "incomplete"}
BREWS, RINGS = ("brew", '{"cups": 2}'), ("ring", "{}")


@each_upstream
@each_path
@each_way
def test_reasoning_and_content_come_apart_and_characters_whole(
    front, upstream, path, model, stream
):
    upstream.play(f"{THINK}Tea 🍵 茶\n{EOS}ignored")
    got = said(front, path, model=model, stream=stream)
    assert got == Said("Tea 🍵 茶", "Hm", (), STOPPED[path])


@each_upstream
def test_usage_counts_the_prompt_the_reply_and_its_reasoning(front, upstream, model):
    runs = upstream.play(f"{THINK}🍵{EOS}")
    chat = answer(front, CHAT, model=model, stream=True, stream_options={"include_usage": True})
    given, made = len(upstream.tokenizer.encode_chat(HI)), len(runs[0].sent)
    thought = len(upstream.tokenizer.encode_ids(THINK.rstrip()))
    assert [*chat["usage"].values()] == [given, made, given + made, {"reasoning_tokens": thought}]
    counts = {"input_tokens": given, "output_tokens": made}
    assert answer(front, MESSAGES, model=model)["usage"] == counts
    assert counts.items() < answer(front, RESPONSES, model=model)["usage"].items()
    counted = ask(front.address, f"{MESSAGES}/count_tokens", {"model": "alone", "messages": HI})
    assert counted.body == {"input_tokens": given}


@each_path
@each_way
def test_calls_come_with_the_text_around_them(front, upstream, path, stream):
    upstream.play(f"{THINK}First\n{BREW}\n{RING}{EOS}")
    got = said(front, path, tools=OFFERED[path], stream=stream)
    assert got == Said("First", "Hm", (BREWS, RINGS), CALLED[path])


def test_each_call_has_a_fresh_id(front, upstream):
    upstream.play(BREW + BREW + EOS)
    choices = answer(front, CHAT, tools=OFFERED[CHAT], n=2)["choices"]
    assert len({call["id"] for each in choices for call in each["message"]["tool_calls"]}) == 4


@each_way
@pytest.mark.parametrize("arguments", ['{"cups": 2 ]] ::', '{"cups": 2}, "leaf": "x"', "]"])
def test_a_broken_call_can_never_be_run(front, upstream, stream, arguments):
    upstream.play((text := hermes("brew", arguments)) + EOS)
    for path in CHAT, RESPONSES:
        ((name, got),) = said(front, path, tools=OFFERED[path], stream=stream).calls
        assert name == "brew"
        with pytest.raises(json.JSONDecodeError):
            json.loads(got or "{}")
    as_text = said(front, MESSAGES, tools=OFFERED[MESSAGES], stream=stream)
    assert as_text == Said(text, finish="end_turn")


ONE_CALL = {path: {"parallel_tool_calls": False} for path in PATHS}
ONE_CALL[MESSAGES] = {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}


@each_path
@each_way
@pytest.mark.parametrize("is_parallel", [True, False])
def test_a_call_that_is_cut_short_finishes_for_length(front, upstream, path, stream, is_parallel):
    upstream.play(BREW + EOS)
    fields = {LIMITS[path]: 38} | ({} if is_parallel else ONE_CALL[path])
    got = said(front, path, tools=OFFERED[path], stream=stream, **fields)
    assert got.finish == CUT[path]
    assert got.calls == (() if path == MESSAGES else (("brew", "{"),))


@each_way
def test_a_stop_string_ends_only_the_content(front, upstream, stream):
    upstream.play(f"{THINK}Tea, Hm no{EOS}")
    assert said(front, CHAT, stop="Hm", stream=stream) == Said("Tea,", "Hm", (), "stop")
    body = answer(front, MESSAGES, stop_sequences=["no", "Hm"], stream=stream)
    assert (body["stop_reason"], body["stop_sequence"]) == ("stop_sequence", "Hm")


@each_upstream
def test_a_reply_that_the_upstream_ends_without_an_end_id_is_whole(front, upstream, model):
    upstream.play(BREW.removesuffix("\n</tool_call>"))
    got = said(front, CHAT, tools=OFFERED[CHAT], model=model)
    assert got == Said(calls=(BREWS,), finish="tool_calls")


@each_upstream
@each_way
def test_logprobs_are_those_of_the_content(front, upstream, model, stream):
    upstream.play(f"{THINK}a é\n{EOS}")
    first = len(upstream.tokenizer.encode_ids(THINK)) + 1
    options = {"model": model, "stream": stream, "top_logprobs": 2}
    entries = answer(front, CHAT, logprobs=True, **options)["choices"][0]["logprobs"]["content"]
    assert bytes(byte for entry in entries for byte in entry["bytes"]).decode() == "a é"
    # llama-server has no logprob for an id that ends inside a character.
    places = [0, 1, 3] if model == "llama.cpp" else [0, 1, 2, 3]
    assert [entry["logprob"] for entry in entries] == [-first - n for n in places]
    top = [(each["token"], each["logprob"]) for each in entries[0]["top_logprobs"]]
    assert top == [("a", -first), ("!", -99)]
    assert answer(front, RESPONSES, **options)["output"][1]["content"][0]["logprobs"] == entries


@pytest.mark.parametrize(
    ("text", "content"), [(" a EN", "a EN"), ("a E END", "a E"), ("a<pad>b ```", "ab ```")]
)
def test_logprobs_spell_the_content_when_its_end_was_held_back(front, upstream, text, content):
    upstream.play(text + EOS)
    (choice,) = answer(front, CHAT, logprobs=True, stop="END", tools=OFFERED[CHAT])["choices"]
    tokens = [entry["token"] for entry in choice["logprobs"]["content"]]
    assert "".join(tokens) == choice["message"]["content"] == content


@each_way
def test_each_choice_is_a_generation_with_a_seed_of_its_own(front, upstream, stream):
    runs = upstream.play("One" + EOS, "Three" * 50 + EOS, "Two" + EOS)
    choices = answer(front, CHAT, n=3, seed=8, stream=stream)["choices"]
    assert sorted(each["message"]["content"] for each in choices) == ["One", "Three" * 50, "Two"]
    assert sorted(run.sampling["seed"] for run in runs) == [8, 9, 10]


@each_way
def test_a_custom_tool_gets_its_text_and_a_member_its_namespace(front, upstream, stream):
    calls = hermes("patch", '{"input": "a\\nb"}') + hermes("house__ring", "{}")
    runs = upstream.play(calls + EOS)
    house = {"type": "namespace", "name": "house", "tools": [{"type": "function", "name": "ring"}]}
    tools = [{"type": "custom", "name": "patch"}, house, {"type": "web_search"}]
    body = answer(front, RESPONSES, tools=tools, stream=stream)
    patch, ring = body["output"]
    assert (patch["type"], patch["input"]) == ("custom_tool_call", "a\nb")
    assert (ring["namespace"], ring["name"], body["tools"]) == ("house", "ring", tools)
    answer(front, RESPONSES, [*HI, patch, ring], tools=tools)
    assert calls.replace("><", ">\n<") in runs[1].prompt
    assert "web_search" not in runs[1].prompt

    chat = answer(
        front, CHAT, tools=[{"type": "custom", "custom": {"name": "patch"}}], stream=stream
    )
    call = chat["choices"][0]["message"]["tool_calls"][0]
    assert call["custom"] == {"name": "patch", "input": "a\nb"}


@each_way
def test_reasoning_that_is_sent_sealed_comes_back(front, upstream, stream):
    runs = upstream.play(THINK + BREW + EOS)
    options = {"tools": OFFERED[MESSAGES], "thinking": {"type": "adaptive", "display": "omitted"}}
    thinking, call = answer(front, MESSAGES, stream=stream, **options)["content"]
    assert thinking["thinking"] == ""
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": "Dry", "is_error": True}
    turns = [
        {"role": "assistant", "content": [thinking, call]},
        {"role": "user", "content": [result]},
    ]
    answer(front, MESSAGES, HI + turns, **options)
    assert THINK + BREW in runs[-1].prompt
    assert "\nError: Dry\n" in runs[-1].prompt

    options = {"tools": OFFERED[RESPONSES], "include": ["reasoning.encrypted_content"]}
    reasoning, call = answer(front, RESPONSES, stream=stream, **options)["output"]
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "Dry"}
    answer(front, RESPONSES, [*HI, reasoning | {"content": None}, call, result], **options)
    assert THINK + BREW in runs[-1].prompt
