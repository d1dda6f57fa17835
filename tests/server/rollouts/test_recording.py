"""What is recorded of each API's calls, in front of each kind of upstream."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from random import Random

import pytest

from tests.engine.chat.support import says
from tests.episodes import audit, random_episode, starts_with
from tests.server.frontend.support import (
    BREW,
    CHAT,
    EOS,
    HI,
    LIMITS,
    MESSAGES,
    RESPONSES,
    RING,
    THINK,
    UPSTREAMS,
    each_path,
    each_upstream,
    each_way,
    post,
)
from tests.server.frontend.upstream import END, PAUSE, WAIT, Refusal
from tests.server.rollouts.support import RETRY, TEA, Agent, generation, marked, wait_until
from tests.sweeps import seeds
from tests.web import ask

CALLING = THINK + BREW + EOS
ARGUMENTS = CALLING.partition('"arguments":')[2]
OPENING = "<|im_start|>assistant\n"
DONE = f"\n<|im_start|>user\n<tool_response>\nDone\n</tool_response>{EOS}\n{OPENING}"
MORE = f"\n<|im_start|>user\nMore{EOS}\n{OPENING}"
NAMED = {"type": "function", "function": {"name": "brew"}}
ONLY_BREW = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [NAMED]}}


@each_path
@each_way
@each_upstream
def test_an_episode_is_one_sample(server, upstream, tokenizer, path, stream, model):
    runs, agent = upstream.play(CALLING, TEA), Agent(server, path, model=model, stream=stream)
    for _ in range(3):
        agent.turn()
    rollout = agent.rollout()
    audit(rollout["samples"], [generation(run, tokenizer) for run in runs])
    assert (len(rollout["samples"]), rollout["forks"]) == (1, {})
    assert [turn["finish_reason"] for turn in rollout["turns"]] == ["tool_calls", "stop", "stop"]
    assert {run.body["stream"] for run in runs} == {model != "llama.cpp"}


@pytest.mark.parametrize("seed", seeds(20, quick=3))
def test_every_prompt_starts_a_sample_and_every_sampled_id_is_trained_once(
    server, upstream, tokenizer, seed
):
    random, agent = Random(seed), Agent(server)

    def take_turn(messages, number):
        agent.messages = messages
        fields = {"model": random.choice(UPSTREAMS), "stream": random.random() < 0.5}
        if random.random() < 0.2:
            upstream.play([THINK, Refusal(500, is_event=True)])
            post(server, CHAT, messages, **agent.fields | fields)
        calling = [THINK, BREW.replace("2", str(number)), EOS]
        runs = upstream.play(random.choice([calling, [THINK, "T", f"ea 🍵 {number}", EOS]]))
        choices = agent.ask(**fields)["choices"]
        if random.random() < 0.3:
            assert agent.ask(**fields, headers=RETRY)["choices"] == choices
        [run] = runs
        return generation(run, tokenizer), choices[0]["message"] | {"role": "assistant"}

    generations = random_episode(random, take_turn)
    rollout = agent.rollout()
    audit(rollout["samples"], generations)
    assert sum(rollout["forks"].values()) == len(rollout["samples"]) - 1


@each_upstream
@pytest.mark.parametrize(
    ("fields", "scripts", "recorded"),
    [
        (
            {"tool_choice": NAMED},
            [f"{THINK}No{EOS}", ARGUMENTS],
            f'«{THINK}»<tool_call>\n{{"name": "brew", "arguments":«{ARGUMENTS}»',
        ),
        (
            {"response_format": {"type": "json_object"}},
            [f"<think>\nHm{EOS}", "{}" + EOS],
            f"«<think>\nHm»\n</think>\n\n«{{}}{EOS}»",
        ),
        (
            {"thinking_token_budget": 4},
            ["<think>\nHm, hm", f"So{EOS}"],
            f"«<think>\nHm»\n</think>\n\n«So{EOS}»",
        ),
        ({"tool_choice": "required"}, [f"{THINK}{BREW}\nThere{EOS}"], f"«{THINK}{BREW}»{EOS}"),
        ({"parallel_tool_calls": False}, [CALLING], f"«{CALLING}»"),
        ({"parallel_tool_calls": False}, [f"{BREW}\n{RING}{EOS}"], f"«{BREW}»{EOS}"),
        ({"parallel_tool_calls": False}, [BREW + " " * 99], f"«{BREW}{' ' * 64}»{EOS}"),
        ({"tool_choice": ONLY_BREW}, [f"{BREW}\n{RING}{EOS}"], f"«{BREW}»{EOS}"),
        ({"tool_choice": "none"}, [f"{THINK}Wait\n{BREW}{EOS}"], f"«{THINK}Wait»{EOS}"),
        ({"stop": "!"}, [f"{THINK}So! And{EOS}"], f"«{THINK}So!»{EOS}"),
        ({"max_tokens": 4}, [CALLING], f"«<think>\nHm»{EOS}"),
    ],
)
def test_forced_ids_are_context_and_discarded_ones_are_in_no_sample(
    server, upstream, tokenizer, model, fields, scripts, recorded
):
    agent = Agent(server, model=model)
    upstream.play(*scripts, f"Good{EOS}")
    agent.turn(**fields)
    agent.turn()
    [sample] = agent.rollout()["samples"]
    following = DONE if "<tool_call>" in recorded else MORE
    assert marked(sample, tokenizer) == f"{recorded}{following}«Good{EOS}»"
    pairs = zip(sample["loss_mask"], sample["logprobs"], strict=True)
    assert all(logprob < 0 if mask else logprob == 0 for mask, logprob in pairs)


@each_path
@each_way
@pytest.mark.parametrize(
    "text",
    [
        f"Wait\n{BREW.replace('2}', '2 2}')}{EOS}",
        f"Wait\n{BREW}\n{RING.replace('{}', '{1')}{EOS}",
        f"Wait\n{BREW}\nThere\n{RING}{EOS}",
        f"Wait\n{BREW}"[:-20],
    ],
    ids=["broken", "one of two broken", "text between", "cut short"],
)
def test_an_odd_reply_is_continued_as_each_api_returns_it(server, upstream, path, stream, text):
    agent = Agent(server, path, stream=stream)
    upstream.play(THINK + text, TEA)
    agent.turn()
    agent.turn()
    assert [turn["parent"] for turn in agent.rollout()["turns"]] == [None, 0]


def test_a_reply_that_reaches_its_limit_can_be_continued(server, upstream, tokenizer):
    agent = Agent(server, MESSAGES)
    upstream.play(f"{THINK}It is hot", f" hot{EOS}", f"Good{EOS}")
    assert (
        agent.ask(max_tokens=len(tokenizer.encode_ids(THINK)) + 5)["content"][1]["text"] == "It is"
    )
    agent.messages = [*HI, says("assistant", "It is")]
    assert agent.ask()["content"] == [{"type": "text", "text": " hot"}]
    agent.messages = [*HI, says("assistant", "It is hot"), says("user", "More")]
    agent.ask()
    [sample] = (rollout := agent.rollout())["samples"]
    assert marked(sample, tokenizer) == f"«{THINK}It is hot{EOS}»{MORE}«Good{EOS}»"
    assert rollout["turns"][0]["finish_reason"] == "length"


def test_each_choice_is_a_turn(server, upstream, tokenizer):
    runs, agent = upstream.play(f"A{EOS}", f"B{EOS}", f"C{EOS}"), Agent(server)
    agent.turn(n=2)
    agent.turn()
    audit((rollout := agent.rollout())["samples"], [generation(run, tokenizer) for run in runs])
    assert [turn["parent"] for turn in rollout["turns"]] == [None, None, 0]
    assert [sample["last_turn"] for sample in rollout["samples"]] == [1, 2]


def test_calls_that_race_fork(server, upstream, tokenizer):
    runs = upstream.play(*([WAIT, f"Cup {number}{EOS}"] for number in range(4)))
    agent = Agent(server)
    with ThreadPoolExecutor(4) as pool:
        racing = [pool.submit(agent.ask) for _ in range(4)]
        wait_until(lambda: len(runs) == 4)
        upstream.go.set()
        assert len({each.result()["choices"][0]["message"]["content"] for each in racing}) == 4
    audit((rollout := agent.rollout())["samples"], [generation(run, tokenizer) for run in runs])
    assert rollout["forks"] == {"repeat": 3}


def without_ids(value):
    """Leave out what is new in each response. The ids of calls stay."""
    if isinstance(value, list):
        return [*map(without_ids, value)]
    if not isinstance(value, dict):
        return value
    is_call = str(value.get("id")).startswith("call_")
    new = ("created", "created_at", *["id"] * (not is_call))
    return {key: without_ids(each) for key, each in value.items() if key not in new}


@each_path
@each_way
def test_a_retry_gets_the_recorded_response(server, upstream, path, stream):
    more = {CHAT: {"n": 2, "logprobs": True}, RESPONSES: {"top_logprobs": 1}}.get(path, {})
    agent = Agent(server, path, stream=stream, **more | {LIMITS[path]: 90})
    runs = upstream.play(f"{THINK}Wait\n{BREW}\n{BREW}{EOS}")
    first = agent.ask(headers={"x-stainless-retry-count": "0"})
    count = len(runs)
    assert without_ids(agent.ask(headers=RETRY)) == without_ids(first)
    assert len(runs) == count == agent.rollout()["turn_count"]
    assert without_ids(agent.ask()) != without_ids(first)
    agent.ask(headers=RETRY, temperature=0.5)
    assert len(runs) == 3 * count


def test_the_retry_of_a_failure_does_not_get_the_reply_to_an_earlier_request(server, upstream):
    upstream.play(f"A{EOS}", [Refusal(503)], TEA, f"B{EOS}")
    (agent := Agent(server)).ask()
    assert post(server, CHAT, **agent.fields).status == 503
    Agent(server).ask()  # Writes are done in order, so this waits for the failure's.
    assert agent.ask(headers=RETRY)["choices"][0]["message"]["content"] == "B"


def test_no_choice_looks_finished_if_another_fails(server, upstream):
    upstream.play(f"A{EOS}", ["B", *[PAUSE] * 5, Refusal(500, is_event=True)])
    *chunks, last = post(server, CHAT, **Agent(server, n=2, stream=True).fields).body
    assert "error" in last and {chunk["choices"][0]["finish_reason"] for chunk in chunks} == {None}


def test_of_like_choices_the_one_whose_reasoning_comes_back_is_continued(server, upstream):
    upstream.play(f"<think>A</think>4{EOS}", f"<think>B</think>4{EOS}")
    first = (agent := Agent(server)).ask(n=2)["choices"][0]["message"]
    agent.messages += first, says("user", "Sure?")
    agent.ask()
    assert agent.rollout()["turns"][2]["parent"] == 0


@each_way
@each_upstream
def test_a_turn_that_fails_or_is_abandoned_is_not_recorded(server, upstream, stream, model):
    agent = Agent(server, model=model, stream=stream)
    upstream.play([THINK, Refusal(500, is_event=True)])
    assert "error" in json.dumps(post(server, CHAT, **agent.fields).body)
    runs = upstream.play([THINK, WAIT, EOS])
    with closing(HTTPConnection(server.address)) as link:
        body = {"messages": HI, "model": model, "stream": stream}
        link.request("POST", agent.url + CHAT, json.dumps(body))
        wait_until(lambda: runs and runs[0].sent)
    wait_until(lambda: runs[0].hung_up)
    assert ask(server.address, agent.url).status == 404


@pytest.mark.parametrize(
    "body", [b"", b"{", b'{"tokens": [1], "tokens_predicted": 2, "stop_type": "eos"}', b"{}"]
)
def test_a_whole_reply_that_is_broken_is_a_failure(server, upstream, body):
    upstream.play([body, END])
    assert post(server, CHAT, **Agent(server, model="llama.cpp").fields).status == 502


def test_llama_servers_logprob_goes_to_the_id_that_ends_a_character(server, upstream):
    upstream.play(f"a\u3000b{EOS}")  # Its last two bytes are the same.
    (agent := Agent(server, model="llama.cpp")).ask()
    assert agent.rollout()["samples"][0]["logprobs"][-7:] == [0, -1, None, None, -4, -5, -6]


def test_each_fork_has_its_cause(server, upstream):
    upstream.play(*(f"Cup {number}{EOS}" for number in range(9)))
    agent = Agent(server, RESPONSES, model="short", tools=[])
    agent.turn()
    agent.ask()
    trunk, said = agent.messages, agent.messages[1]
    agent.ask()
    agent.ask(tools=[{"type": "function", "name": "ring"}], model="vllm")
    agent.ask(reasoning={"effort": "low"})
    for agent.messages in (
        [*trunk[:2], says("user", "Other")],
        [*HI, said | {"content": "Edited"}, trunk[2]],
        [says("user", "A summary")],
        [*trunk[:2], says("user", "a" * 200), says("assistant", "b"), says("user", "c" * 200)],
    ):
        agent.ask(truncation="auto")
    causes = ["repeat", "tools", "template_kwargs", "history", "reply", "history", "truncation"]
    assert [turn["fork"] for turn in agent.rollout()["turns"]] == [None, None, *causes]


def test_the_counts_and_the_length_are_those_of_the_real_prompt(server, upstream):
    agent = Agent(server, MESSAGES, model="short", tools=[])
    runs = upstream.play(f"<think>{'m' * 200}</think>So{EOS}")
    agent.turn()
    counted = post(server, MESSAGES + "/count_tokens", agent.messages, **agent.fields).body
    assert (
        agent.ask()["usage"]["input_tokens"] == counted["input_tokens"] == len(runs[1].prompt_ids)
    )
    assert starts_with(runs[1].prompt_ids, runs[0].prompt_ids + runs[0].sent)
    agent.messages[-1] = says("user", "a" * 200)
    status, body, _ = post(server, MESSAGES, agent.messages, **agent.fields)
    assert status == 400 and "prompt is too long" in body["error"]["message"]


def test_a_model_that_reasons_though_its_template_says_not_to_is_not_interrupted(server, upstream):
    runs = upstream.play(TEA)
    message = Agent(server).ask(reasoning_effort="none")["choices"][0]["message"]
    assert (message["reasoning_content"], len(runs)) == ("Hm", 1)
    assert runs[0].prompt.endswith("</think>\n\n")
