"""The front end with vLLM's own Rust server as its upstream, and a scripted engine behind that."""

import json

import grpc
import openai
import pytest

from benchmarks.frontend.peer import vllm_serving
from tests.integration.frontend import (
    END,
    call,
    chat,
    front_end,
    ids_of,
    openai_client,
    qwen3_folder,
    reply,
    streamed_or_whole,
    text_of,
    unanswered_chat,
    user,
)
from tests.serving import until

ASK, ANSWER = user("Some tea?"), "Here is your tea 🍵."
LEAF = {"type": "object", "properties": {"leaf": {"type": "string"}}, "required": ["leaf"]}
REASONING = "<think>\nTea, then.\n</think>\n\n"


@pytest.fixture(scope="module")
def client(engine):
    """Only vLLM knows the model's length, so the front end must take its word for it."""
    with (
        vllm_serving(qwen3_folder(), engine.grpc_url, max_model_len=4000) as vllm,
        front_end(qwen3_folder(), f"http://{vllm.address}", "vllm") as server,
        openai_client(server.address) as client,
    ):
        yield client


@streamed_or_whole
def test_a_reply_comes_back_with_its_reasoning_and_usage(engine, client, streamed):
    engine.follow([reply(ANSWER)])
    completion = chat(client, streamed, messages=ASK)
    [choice], prompt = completion.choices, engine.requests[-1].prompt
    assert text_of(prompt) == f"<|im_start|>user\nSome tea?{END}\n<|im_start|>assistant\n"
    assert (choice.message.reasoning_content, choice.message.content) == ("Tea, then.", ANSWER)
    assert choice.finish_reason == "stop"
    assert completion.usage.prompt_tokens == len(prompt)
    assert completion.usage.completion_tokens == len(reply(ANSWER))


@pytest.mark.parametrize("top", [0, 3])
def test_each_token_of_the_content_has_the_engines_logprobs(engine, client, top):
    engine.follow([reply(ANSWER)])
    [choice] = chat(client, True, messages=ASK, logprobs=True, top_logprobs=top).choices
    entries = choice.logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries) == ANSWER.encode()
    assert [entry.logprob for entry in entries] == [-0.5] * len(ids_of(ANSWER))
    for entry in entries:
        assert [each.logprob for each in entry.top_logprobs] == [-0.5, -1.5, -2.5][:top]


def test_the_sampling_settings_reach_the_engine(engine, client):
    engine.follow([reply("tea " * 50)])
    penalties = {"presence_penalty": 0.5, "frequency_penalty": 0.25}
    settings = {"temperature": 0.5, "top_p": 0.75, "seed": 7}
    settings["extra_body"] = {"top_k": 5, "min_p": 0.125, "repetition_penalty": 1.5}
    [choice] = chat(client, False, messages=ASK, max_tokens=20, **settings, **penalties).choices
    request = engine.requests[-1]
    assert (request.max_tokens, choice.finish_reason) == (20, "length")
    assert request.stop_ids == ids_of(END)
    assert request.fields["temperature"] == 0.5
    assert request.fields["sampling"] == {"top_k": 5, "top_p": 0.75, "min_p": 0.125, "seed": "7"}
    assert request.fields["decoding"] == penalties | {"repetition_penalty": 1.5}


def test_a_logit_bias_is_refused_and_not_ignored(client):
    """On its route for ids, vllm-rs 0.36.0 wants numbers as the keys, which JSON cannot write."""
    with pytest.raises(openai.BadRequestError, match="the upstream refused it"):
        chat(client, False, messages=ASK, logit_bias={"42": -3})


def test_a_json_schema_reaches_the_engine_once_the_reasoning_is_over(engine, client):
    engine.follow([reply(ANSWER), ids_of('{"leaf": "Assam"}' + END)])
    format = {"type": "json_schema", "json_schema": {"name": "order", "schema": LEAF}}
    [choice] = chat(client, False, messages=ASK, response_format=format).choices
    assert choice.message.content == '{"leaf": "Assam"}'
    free, bound = engine.requests[-2:]
    assert "structured_output" not in free.fields.get("decoding", {})
    assert json.loads(bound.fields["decoding"]["structured_output"]["json"]) == LEAF
    assert bound.fields["engine_reasoning_gate"] == {"reasoning_ended": True}
    assert text_of(bound.prompt) == text_of(free.prompt) + REASONING
    assert bound.prompt == (free.prompt + free.sent)[: len(bound.prompt)]


@streamed_or_whole
def test_a_model_that_would_rather_talk_is_made_to_call(engine, client, streamed):
    def script(request):
        written = text_of(request.prompt).rpartition("<|im_start|>assistant\n")[2]
        return ids_of(wanted.removeprefix(written)) if written else reply(ANSWER)

    wanted = REASONING + call("brew", leaf="Assam") + END
    engine.follow(script)
    tools = [{"type": "function", "function": {"name": "brew", "parameters": LEAF}}]
    [choice] = chat(client, streamed, messages=ASK, tools=tools, tool_choice="required").choices
    [made] = choice.message.tool_calls
    assert (made.function.name, made.function.arguments) == ("brew", '{"leaf": "Assam"}')
    assert (choice.message.reasoning_content, choice.finish_reason) == ("Tea, then.", "tool_calls")
    assert not choice.message.content
    forced = engine.requests[-1]
    assert text_of(forced.prompt + forced.sent).endswith(f"assistant\n{wanted}")


@streamed_or_whole
def test_a_prompt_is_too_long_when_vllm_says_so(client, streamed):
    with pytest.raises(openai.BadRequestError, match="the upstream said") as raised:
        chat(client, streamed, messages=user("tea " * 5000))
    assert raised.value.code == "context_length_exceeded"


def test_a_limit_that_is_larger_than_the_model_is_no_error(engine, client):
    engine.follow([reply(ANSWER)])
    assert chat(client, False, messages=ASK, max_tokens=32000).choices[0].message.content == ANSWER


def test_an_engine_that_fails_in_the_middle_of_a_reply_never_finishes_it(engine, client):
    engine.follow(lambda _: [*reply("tea " * 20)[:-1], grpc.StatusCode.INTERNAL])
    choices = []
    with pytest.raises(openai.APIError, match="the upstream failed"):
        for chunk in client.chat.completions.create(model="m", messages=ASK, stream=True):
            choices += chunk.choices
    assert "".join(choice.delta.content or "" for choice in choices).startswith("tea tea")
    assert not any(choice.finish_reason for choice in choices)
    with pytest.raises(openai.InternalServerError) as raised:
        chat(client, False, messages=ASK)
    assert raised.value.status_code == 502


@streamed_or_whole
async def test_a_hang_up_cancels_the_engines_request(engine, client, streamed, monkeypatch):
    monkeypatch.setattr(engine, "pace", 0.02)
    engine.follow([reply("tea " * 3000)])
    count = len(engine.requests)
    with unanswered_chat(client, messages=ASK, stream=streamed):
        await until(lambda: len(engine.requests) > count and len(engine.requests[count].sent) > 5)
    assert engine.requests[count].ended.wait(60)
    assert engine.requests[count].cancelled
