"""An agent framework's episode is recorded as the very ids that a scripted engine saw and sent."""

from uuid import uuid4

import agents
import openai
import pytest

from benchmarks.frontend.engine import candidates
from benchmarks.frontend.peer import vllm_serving
from tests.integration.frontend import (
    call,
    each_agent_api,
    ids_of,
    only_sample,
    openai_client,
    qwen3_folder,
    recording,
    reply,
    run_agent,
    spelt_out,
    streamed_or_whole,
    text_of,
    user,
)

ANSWER, LAST_ANSWER = "Here is your tea 🍵.", "It is Assam."
# The template would write this call with other spaces, and with its keys in another order.
ODD_CALL = '<tool_call>\n{"name":"pour","arguments":{ "milk":true,"cup":2 }}\n</tool_call>'
REPLIES = [
    reply(call("brew", leaf="Assam"), "First a pot."),
    reply(f"I will pour.\n{call('pour', cup=1, milk=False)}\n{ODD_CALL}", "Now two cups."),
    reply(ANSWER, "All is ready."),
    reply(LAST_ANSWER, "I brewed Assam."),
]


@agents.function_tool
def brew(leaf: str) -> str:
    """Brew a pot of tea."""
    return f"A pot of {leaf}"


@agents.function_tool
def pour(cup: int, milk: bool) -> str:
    """Fill a cup from the pot."""
    return f"Cup {cup} is {'white' if milk else 'black'}"


def logprob_of(id):
    """Return a logprob that no other id has, and that 32 bits hold exactly."""
    return -(id + 1) / 2**14


@pytest.fixture(autouse=True)
def distinct_logprobs(monkeypatch):
    """The engine gives all ids the same logprob, which would hide one that is out of place."""

    def distinct(chosen, count):
        return [(id, logprob_of(id), rank) for id, _, rank in candidates(chosen, count)]

    monkeypatch.setattr("benchmarks.frontend.engine.candidates", distinct)


@pytest.fixture(scope="module")
def address(engine):
    with recording(qwen3_folder(), engine.http_url, "vllm") as server:
        yield server.address


async def assert_an_episode_is_one_sample(engine, address, api, streamed):
    """Run two tool rounds, an answer and a second question, and compare with the engine's view."""
    rollout_id, count = uuid4().hex, len(engine.requests)
    engine.follow(map(spelt_out, REPLIES))
    async with openai_client(address, openai.AsyncOpenAI, rollout_id) as client:
        model = api("m", client)
        agent = agents.Agent("Host", instructions="Serve tea.", tools=[brew, pour], model=model)
        first = await run_agent(agent, streamed, "Tea for two?")
        last = await run_agent(agent, streamed, first.to_input_list() + user("Which tea is it?"))
    assert (first.final_output, last.final_output) == (ANSWER, LAST_ANSWER)

    requests = engine.requests[count:]
    sample, turns = only_sample(address, rollout_id)
    ids = sample["input_ids"]
    assert ids == requests[-1].prompt + requests[-1].sent
    mask, logprobs, between, end = [0] * len(ids), [0.0] * len(ids), [], 0
    for request, turn, canonical in zip(requests, turns, REPLIES, strict=True):
        assert request.sent == spelt_out(canonical) != ids_of(text_of(request.sent))
        start = len(request.prompt)
        between.append(text_of(ids[end:start]))
        end = start + len(request.sent)
        assert ids[:end] == request.prompt + request.sent
        assert (turn["prompt_tokens"], turn["completion_tokens"]) == (start, end - start)
        mask[start:end], logprobs[start:end] = [1] * (end - start), map(logprob_of, request.sent)
    assert sample["loss_mask"] == mask
    assert sample["logprobs"] == logprobs
    assert [turn["parent"] for turn in turns] == [None, 0, 1, 2]
    assert [turn["finish_reason"] for turn in turns] == ["tool_calls"] * 2 + ["stop"] * 2

    result = "<tool_response>\n{}\n</tool_response>".format
    cups = f"{result('Cup 1 is black')}\n{result('Cup 2 is white')}"
    assert between[1:] == [
        f"\n<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n"
        for text in (result("A pot of Assam"), cups, "Which tea is it?")
    ]


@streamed_or_whole
@each_agent_api
async def test_an_agents_episode_is_one_sample(engine, address, api, streamed):
    await assert_an_episode_is_one_sample(engine, address, api, streamed)


async def test_vllm_gives_each_ids_logprob_when_no_candidates_are_asked_for(engine):
    with (
        vllm_serving(qwen3_folder(), engine.grpc_url) as vllm,
        recording(qwen3_folder(), f"http://{vllm.address}", "vllm") as server,
    ):
        api = agents.OpenAIResponsesModel
        await assert_an_episode_is_one_sample(engine, server.address, api, streamed=True)
    assert engine.requests[-1].logprobs == 0
