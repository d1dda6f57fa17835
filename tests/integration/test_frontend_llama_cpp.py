"""The front end with llama-server as its upstream, which runs SmolLM2 with its real weights."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.integration.frontend import (
    SMOLLM2,
    anthropic_client,
    chat,
    following,
    front_end,
    openai_client,
    streamed_or_whole,
    user,
)
from tests.integration.llama import (
    SLOT_LENGTH,
    SLOTS,
    assert_a_hang_up_stops_it,
    direct,
)

CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Germany": "Berlin"}
FRANCE = user("What is the capital of France?")


@pytest.fixture(scope="module")
def address(llama):
    with front_end(SMOLLM2, f"http://{llama}", "llama.cpp") as server:
        yield server.address


@pytest.fixture
def client(address):
    with openai_client(address) as client:
        yield client


def greedy(client, streamed, messages=FRANCE, **request):
    request = {"temperature": 0, "max_tokens": 60} | request
    return chat(client, streamed, messages=messages, **request)


def test_the_answer_is_alike_streamed_and_whole_and_is_llama_servers_own(llama, client):
    theirs = direct(llama, "/v1/chat/completions", {"messages": FRANCE, "temperature": 0})
    assert "Paris" in (text := theirs["choices"][0]["message"]["content"])
    for streamed in False, True:
        ours = greedy(client, streamed)
        assert (ours.choices[0].message.content, ours.choices[0].finish_reason) == (text, "stop")
        assert ours.usage.prompt_tokens == theirs["usage"]["prompt_tokens"]
        assert ours.usage.completion_tokens == theirs["usage"]["completion_tokens"]


def test_responses_and_messages_answer_too(address, client):
    assert "Paris" in client.responses.create(model="m", input=FRANCE, temperature=0).output_text
    request = {"model": "m", "messages": FRANCE, "extra_body": {"temperature": 0}}
    with anthropic_client(address) as claude:
        assert "Paris" in claude.messages.create(max_tokens=60, **request).content[0].text


@pytest.mark.parametrize("text", ["🍵", "Tea 🍵🫖 at 茶屋!"])
def test_a_character_of_several_ids_streams_whole_and_is_counted(llama, client, text):
    request = {"messages": FRANCE, "temperature": 0, "response_format": following({"const": text})}
    with client.chat.completions.stream(
        model="m", logprobs=True, stream_options={"include_usage": True}, **request
    ) as stream:
        pieces = [event.delta for event in stream if event.type == "content.delta"]
        completion = stream.get_final_completion()
    assert json.loads(content := "".join(pieces)) == text
    entries = completion.choices[0].logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries) == content.encode()

    # A reply that is not streamed has all of its ids.
    prompt = direct(llama, "/apply-template", {"messages": FRANCE})["prompt"]
    body = {"prompt": prompt, "temperature": 0, "json_schema": {"const": text}}
    theirs = direct(llama, "/completion", body | {"return_tokens": True})
    assert theirs["content"] == content
    assert completion.usage.completion_tokens == len(theirs["tokens"]) > len(entries) + 1


@streamed_or_whole
def test_a_response_format_gives_json_that_follows_the_schema(client, streamed):
    properties = {"city": {"enum": [*CAPITALS.values()]}, "is_large": {"type": "boolean"}}
    schema = {"type": "object", "properties": properties, "required": [*properties]}
    format = following(schema | {"additionalProperties": False})
    [choice] = greedy(client, streamed, response_format=format).choices
    answer = json.loads(choice.message.content)
    assert (answer.keys(), choice.finish_reason) == (properties.keys(), "stop")
    assert answer["city"] in CAPITALS.values()
    assert isinstance(answer["is_large"], bool)


@streamed_or_whole
def test_a_stop_string_or_a_limit_ends_the_reply_early(client, streamed):
    text = greedy(client, streamed).choices[0].message.content
    [stopped] = greedy(client, streamed, stop="ance is").choices
    assert (stopped.message.content, stopped.finish_reason) == (
        text[: text.index("ance is")],
        "stop",
    )
    limited = greedy(client, streamed, max_tokens=3)
    assert limited.choices[0].message.content == " ".join(text.split()[:3])
    assert (limited.choices[0].finish_reason, limited.usage.completion_tokens) == ("length", 3)


@pytest.mark.parametrize("limit", [2, 3, 4, 5])
def test_a_limit_inside_a_character_is_counted_and_is_no_error(client, limit):
    cut = greedy(client, True, response_format=following({"const": "🍵🫖🍵"}), max_tokens=limit)
    assert (cut.choices[0].finish_reason, cut.usage.completion_tokens) == ("length", limit)
    assert '"🍵🫖🍵"'.startswith(cut.choices[0].message.content.rstrip("\ufffd"))


@streamed_or_whole
def test_a_prompt_is_too_long_when_llama_server_says_so(client, streamed):
    with pytest.raises(openai.BadRequestError, match="the upstream said") as raised:
        greedy(client, streamed, user("tea " * SLOT_LENGTH))
    assert raised.value.code == "context_length_exceeded"


@pytest.mark.parametrize("at_once", [1, 2 * SLOTS])
def test_requests_in_a_row_and_at_once_each_get_their_own_answer(client, at_once):
    def answer(country):
        question = user(f"What is the capital of {country}?")
        return greedy(client, True, question, max_tokens=10).choices[0].message.content

    with ThreadPoolExecutor(at_once) as threads:
        for text, capital in zip(threads.map(answer, CAPITALS), CAPITALS.values(), strict=True):
            assert capital in text


@streamed_or_whole
async def test_a_hang_up_frees_its_slot(llama, client, streamed):
    await assert_a_hang_up_stops_it(llama, client, streamed)
