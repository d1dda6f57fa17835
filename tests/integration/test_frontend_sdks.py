"""OpenAI's and Anthropic's SDKs, and an agent framework, in front of a scripted engine."""

import json

import agents
import anthropic
import grpc
import openai
import pydantic
import pytest

from tests.integration.frontend import (
    anthropic_client,
    call,
    chat,
    each_agent_api,
    front_end,
    ids_of,
    openai_client,
    qwen3_folder,
    reply,
    run_agent,
    streamed_or_whole,
    text_of,
    user,
)

ASK, TOO_LONG = user("Some tea?"), user("tea " * 2000)
ANSWER = "Here is your tea 🍵."
LEAF = {"type": "object", "properties": {"leaf": {"type": "string"}}, "required": ["leaf"]}
BREW = {"name": "brew", "parameters": LEAF}
BREWING = reply(call("brew", leaf="Assam"))
FAILING = [*reply(ANSWER)[:-3], grpc.StatusCode.INTERNAL]


class Order(pydantic.BaseModel):
    leaf: str
    cups: int


@pytest.fixture(scope="module")
def address(engine):
    with front_end(qwen3_folder(model_max_length=1000), engine.http_url, "vllm") as server:
        yield server.address


@pytest.fixture
def gpt(address):
    with openai_client(address) as client:
        yield client


@pytest.fixture
def claude(address):
    with anthropic_client(address) as client:
        yield client


def respond(client, streamed, **request):
    if not streamed:
        return client.responses.create(model="m", **request)
    with client.responses.stream(model="m", **request) as stream:
        return stream.get_final_response()


def message(client, streamed, **request):
    request = {"model": "m", "max_tokens": 500} | request
    if not streamed:
        return client.messages.create(**request)
    with client.messages.stream(**request) as stream:
        return stream.get_final_message()


def assert_the_round_was_echoed(engine, result):
    """The last prompt must be the one before it, all that the model wrote, and a tool's result."""
    first, second = engine.requests[-2:]
    answered = f"\n<|im_start|>user\n<tool_response>\n{result}\n</tool_response><|im_end|>\n"
    expected = f"{text_of(first.prompt + first.sent)}{answered}<|im_start|>assistant\n"
    assert text_of(second.prompt) == expected


def ordering(request):
    """Play a model that writes JSON only under a schema."""
    if "structured_outputs" in request.fields["sampling_params"]:
        return ids_of('{"leaf": "Assam", "cups": 2}<|im_end|>')
    return reply("Two cups of Assam.")


@streamed_or_whole
def test_a_chat_completion_has_reasoning_text_logprobs_and_usage(engine, gpt, streamed):
    engine.follow([reply(ANSWER)])
    completion = chat(gpt, streamed, messages=ASK, logprobs=True, top_logprobs=2)
    [choice], usage = completion.choices, completion.usage
    assert (choice.message.reasoning_content, choice.message.content) == ("Tea, then.", ANSWER)
    assert choice.finish_reason == "stop"
    assert b"".join(bytes(each.bytes) for each in choice.logprobs.content) == ANSWER.encode()
    assert {len(each.top_logprobs) for each in choice.logprobs.content} == {2}
    assert usage.prompt_tokens == len(engine.requests[-1].prompt)
    assert usage.completion_tokens == len(reply(ANSWER))


@streamed_or_whole
def test_a_response_has_reasoning_text_logprobs_and_usage(engine, gpt, streamed):
    engine.follow([reply(ANSWER)])
    response = respond(gpt, streamed, input=ASK, top_logprobs=2)
    reasoning, answer = response.output
    assert (reasoning.content[0].text, response.output_text) == ("Tea, then.", ANSWER)
    assert response.status == "completed"
    assert b"".join(bytes(each.bytes) for each in answer.content[0].logprobs) == ANSWER.encode()
    assert response.usage.input_tokens == len(engine.requests[-1].prompt)
    assert response.usage.output_tokens == len(reply(ANSWER))


@streamed_or_whole
def test_a_message_has_thinking_text_and_the_usage_that_was_counted(engine, claude, streamed):
    engine.follow([reply(ANSWER)])
    request = {"messages": ASK, "system": "Be kind.", "thinking": {"type": "adaptive"}}
    answer = message(claude, streamed, **request)
    thinking, text = answer.content
    assert (thinking.thinking, text.text, answer.stop_reason) == ("Tea, then.", ANSWER, "end_turn")
    counted = claude.messages.count_tokens(model="m", **request).input_tokens
    assert answer.usage.input_tokens == counted == len(engine.requests[-1].prompt)
    assert answer.usage.output_tokens == len(reply(ANSWER))


@streamed_or_whole
def test_each_api_says_that_the_limit_cut_a_reply_short(engine, gpt, claude, streamed):
    engine.follow(lambda _: reply("tea " * 50))
    assert chat(gpt, streamed, messages=ASK, max_tokens=20).choices[0].finish_reason == "length"
    assert message(claude, streamed, messages=ASK, max_tokens=20).stop_reason == "max_tokens"
    response = gpt.responses.create(model="m", input=ASK, max_output_tokens=20, stream=streamed)
    response = [*response][-1].response if streamed else response
    assert response.incomplete_details.reason == "max_output_tokens"


@streamed_or_whole
def test_a_tool_round_is_echoed_back_in_chat_completions(engine, gpt, streamed):
    engine.follow([BREWING, reply(ANSWER)])
    tools = [{"type": "function", "function": BREW}]
    [choice] = chat(gpt, streamed, messages=ASK, tools=tools).choices
    [made] = choice.message.tool_calls
    assert (choice.finish_reason, made.function.name) == ("tool_calls", "brew")
    assert json.loads(made.function.arguments) == {"leaf": "Assam"}
    history = [*ASK, choice.message, {"role": "tool", "tool_call_id": made.id, "content": "Done"}]
    assert chat(gpt, streamed, messages=history, tools=tools).choices[0].message.content == ANSWER
    assert_the_round_was_echoed(engine, "Done")


@streamed_or_whole
@pytest.mark.parametrize(
    ("tool", "written", "expected"),
    [
        pytest.param(
            {"type": "function", **BREW},
            call("brew", leaf="Assam"),
            {"type": "function_call", "name": "brew", "arguments": '{"leaf": "Assam"}'},
            id="function",
        ),
        pytest.param(
            {"type": "custom", "name": "note"},
            call("note", input='Steep it\nfor "three" minutes.'),
            {"type": "custom_tool_call", "name": "note", "input": 'Steep it\nfor "three" minutes.'},
            id="custom",
        ),
        pytest.param(
            {
                "type": "namespace",
                "name": "kitchen",
                "description": "Makes drinks.",
                "tools": [{"type": "function", **BREW}],
            },
            call("kitchen__brew", leaf="Assam"),
            {"type": "function_call", "namespace": "kitchen", "name": "brew"},
            id="namespace",
        ),
    ],
)
def test_a_tool_round_is_echoed_back_in_responses(engine, gpt, streamed, tool, written, expected):
    engine.follow([reply(written), reply(ANSWER)])
    reasoning, made = respond(gpt, streamed, input=ASK, tools=[tool]).output
    assert {name: getattr(made, name) for name in expected} == expected
    result = {"type": f"{made.type}_output", "call_id": made.call_id, "output": "Done"}
    history = [*ASK, reasoning, made, result]
    assert respond(gpt, streamed, input=history, tools=[tool]).output_text == ANSWER
    assert_the_round_was_echoed(engine, "Done")


@streamed_or_whole
@pytest.mark.parametrize("display", ["summarized", "omitted"])
def test_a_tool_round_is_echoed_back_in_messages(engine, claude, streamed, display):
    engine.follow([BREWING, reply(ANSWER)])
    request = {"tools": [{"name": "brew", "input_schema": LEAF}]}
    request["thinking"] = {"type": "adaptive", "display": display}
    first = message(claude, streamed, messages=ASK, **request)
    _, made = first.content
    assert (first.stop_reason, made.name, made.input) == ("tool_use", "brew", {"leaf": "Assam"})
    result = {"type": "tool_result", "tool_use_id": made.id, "content": "Done"}
    history = [*ASK, {"role": "assistant", "content": first.content}, *user([result])]
    assert message(claude, streamed, messages=history, **request).content[-1].text == ANSWER
    assert_the_round_was_echoed(engine, "Done")


def test_the_parse_helpers_return_an_object_of_the_callers_class(engine, gpt, claude):
    engine.follow(ordering)
    order = Order(leaf="Assam", cups=2)
    completion = gpt.chat.completions.parse(model="m", messages=ASK, response_format=Order)
    assert completion.choices[0].message.parsed == order
    assert gpt.responses.parse(model="m", input=ASK, text_format=Order).output_parsed == order
    answer = claude.messages.parse(model="m", max_tokens=500, messages=ASK, output_format=Order)
    assert answer.parsed_output == order


def test_the_stream_helpers_return_an_object_of_the_callers_class(engine, gpt, claude):
    engine.follow(ordering)
    order = Order(leaf="Assam", cups=2)
    assert chat(gpt, True, messages=ASK, response_format=Order).choices[0].message.parsed == order
    assert respond(gpt, True, input=ASK, text_format=Order).output_parsed == order
    assert message(claude, True, messages=ASK, output_format=Order).parsed_output == order


@streamed_or_whole
def test_a_prompt_that_is_too_long_raises_the_error_that_agents_act_on(gpt, claude, streamed):
    with pytest.raises(openai.BadRequestError) as in_chat:
        chat(gpt, streamed, messages=TOO_LONG)
    with pytest.raises(openai.BadRequestError) as in_responses:
        respond(gpt, streamed, input=TOO_LONG)
    assert in_chat.value.code == in_responses.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 999"):
        message(claude, streamed, messages=TOO_LONG)


@streamed_or_whole
def test_a_failure_in_the_middle_of_a_reply_raises(engine, gpt, claude, streamed):
    engine.follow(lambda _: FAILING)
    words = "the upstream failed while it was generating"
    with pytest.raises(openai.APIError, match=words):
        chat(gpt, streamed, messages=ASK)
    with pytest.raises(openai.APIError, match=words):
        respond(gpt, streamed, input=ASK)
    with pytest.raises(anthropic.APIStatusError, match=words):
        message(claude, streamed, messages=ASK)


def test_the_events_of_a_failed_response_fit_the_sdks_types(engine, gpt):
    """The SDK raises at the first of the two last events, so a stream alone checks neither."""
    engine.follow([FAILING])
    with gpt.responses.with_streaming_response.create(model="m", input=ASK, stream=True) as raw:
        *_, error, failed = (line[5:] for line in raw.iter_lines() if line.startswith("data:"))
    types = openai.types.responses
    assert types.ResponseErrorEvent.model_validate_json(error).code == "server_error"
    assert types.ResponseFailedEvent.model_validate_json(failed).response.status == "failed"


@streamed_or_whole
@each_agent_api
async def test_an_agent_runs_a_tool_and_answers(engine, address, api, streamed):
    @agents.function_tool
    def brew(leaf: str) -> str:
        """Brew a pot of tea."""
        return f"A pot of {leaf}"

    engine.follow([BREWING, reply(ANSWER)])
    async with openai_client(address, openai.AsyncOpenAI) as client:
        agent = agents.Agent(
            "Host", instructions="Serve tea.", tools=[brew], model=api("m", client)
        )
        run = await run_agent(agent, streamed, "Some tea?")
    assert run.final_output == ANSWER
    prompt = text_of(engine.requests[-1].prompt)
    assert call("brew", leaf="Assam") in prompt
    assert "<tool_response>\nA pot of Assam\n</tool_response>" in prompt
