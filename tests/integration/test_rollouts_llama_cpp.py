"""Rollouts hold what a real llama-server sampled, and the examples of docs/rollouts.md run."""

import json
import re
import shlex
from itertools import pairwise
from uuid import uuid4

import pytest

from tests.integration.frontend import (
    END,
    SMOLLM2,
    chat,
    following,
    ids_of,
    only_sample,
    openai_client,
    recording,
    streamed_or_whole,
    text_of,
    user,
)
from tests.integration.llama import assert_a_hang_up_stops_it, direct
from tests.serving import free_address, serving
from tests.test_docs import PAGES, assert_examples_print_what_it_says, replacing
from tests.web import ask

FRANCE, ITALY = user("What is the capital of France?"), user("And of Italy?")
# SmolLM2's ids for the end of a turn and of a text, for the bytes E3 80, and for the byte 80.
END_ID, END_OF_TEXT, E3_80, BYTE_80 = 2, 0, 12109, 218


@pytest.fixture(scope="module")
def address(llama):
    with recording(SMOLLM2, f"http://{llama}", "llama.cpp") as server:
        yield server.address


@pytest.fixture
def rollout_id():
    return uuid4().hex


@pytest.fixture
def client(address, rollout_id):
    with openai_client(address, rollout_id=rollout_id) as client:
        yield client


@pytest.fixture
def recorded(address, rollout_id):
    """Give a function that returns the prompt, the sampled ids and their logprobs of each turn."""

    def read():
        sample, turns = only_sample(address, rollout_id)
        ids, found, mask = sample["input_ids"], [], []
        for turn in turns:
            start, count = turn["prompt_tokens"], turn["completion_tokens"]
            mask += [0] * (start - len(mask)) + [1] * count
            found.append((ids[:start], ids[start:][:count], sample["logprobs"][start:][:count]))
        assert (sample["loss_mask"], len(ids)) == (mask, len(mask))
        return found

    return read


def greedy(client, streamed=False, messages=FRANCE, **request):
    request = {"temperature": 0, "max_tokens": 20} | request
    return chat(client, streamed, messages=messages, **request).choices[0]


def follow_up(client, choice, streamed=False, max_tokens=1):
    messages = [*FRANCE, {"role": "assistant", "content": choice.message.content}, *ITALY]
    return greedy(client, streamed, messages, max_tokens=max_tokens)


def llama_servers_own(llama, prompt, n_predict=20, **body):
    """Return the ids that llama-server itself samples, and for each its logprob or None.

    The server under test has to work out which ids of a whole reply the logprobs belong to. Here
    they come from a stream, in which each event says how many ids there have been.
    """
    body |= {"prompt": prompt, "n_predict": n_predict, "temperature": 0, "return_tokens": True}
    ids = direct(llama, "/completion", body)["tokens"]
    logprobs = [None] * len(ids)
    stream = ask(llama, "/completion", body | {"stream": True, "n_probs": 1}).body
    for event in map(json.loads, re.findall(rb"(?m)^data: (.*)", stream)):
        for entry in event.get("completion_probabilities", ()):
            position = event["tokens_predicted"] - 1
            assert entry["id"] == ids[position]
            logprobs[position] = entry["logprob"]
    return ids, logprobs


def assert_it_goes_on(first, second, closing):
    """The second prompt must be all of the first turn, what closes that turn, and the question."""
    question = f"\n<|im_start|>user\nAnd of Italy?{END}\n<|im_start|>assistant\n"
    assert second[0] == first[0] + first[1] + ids_of(closing + question)


@streamed_or_whole
def test_a_chat_is_one_sample_of_llama_servers_own_ids(llama, client, recorded, streamed):
    answer = greedy(client, streamed)
    last_answer = follow_up(client, answer, streamed, max_tokens=20)
    assert "Paris" in answer.message.content
    assert "Rome" in last_answer.message.content
    first, second = turns = recorded()
    assert text_of(first[0]) == direct(llama, "/apply-template", {"messages": FRANCE})["prompt"]
    assert text_of(first[1]) == answer.message.content + END
    assert_it_goes_on(first, second, closing="")
    for prompt, ids, logprobs in turns:
        assert (ids, logprobs) == llama_servers_own(llama, prompt)
        assert None not in logprobs


@pytest.mark.parametrize(
    ("text", "streamed", "twice"),
    [("Tea 🍵茶", False, None), ("\u3000a\u3000", False, BYTE_80), ("\u3000", True, BYTE_80)],
    ids=["different ids", "an id twice", "an id twice, streamed"],
)
def test_only_the_last_id_of_a_character_has_a_logprob(
    llama, client, recorded, text, streamed, twice
):
    # The reply ends as soon as the schema lets it, and must spell U+3000 as E3, 80 and 80.
    bias, schema = {str(END_ID): 100, str(E3_80): -100}, {"const": text}
    answer = greedy(client, streamed, response_format=following(schema), logit_bias=bias)
    assert json.loads(answer.message.content) == text
    follow_up(client, answer)
    first, second = recorded()
    prompt, ids, logprobs = first
    assert (ids, logprobs) == llama_servers_own(llama, prompt, json_schema=schema, logit_bias=bias)
    assert ids != ids_of(text_of(ids))
    assert twice is None or (twice, twice) in pairwise(ids)
    is_inside = [text_of(ids[: n + 1]).endswith("\ufffd") for n in range(len(ids))]
    assert [logprob is None for logprob in logprobs] == is_inside
    assert any(is_inside)
    assert_it_goes_on(first, second, closing="")


@streamed_or_whole
@pytest.mark.parametrize("limit", [3, 5])
def test_a_limit_inside_a_character_keeps_its_ids(llama, client, recorded, limit, streamed):
    schema = {"const": "🍵🫖"}
    answer = greedy(client, streamed, response_format=following(schema), max_tokens=limit)
    assert answer.finish_reason == "length"
    follow_up(client, answer)
    first, second = recorded()
    prompt, ids, logprobs = first
    assert (ids, logprobs) == llama_servers_own(llama, prompt, limit, json_schema=schema)
    assert (len(ids), text_of(ids)[-1], logprobs[-1]) == (limit, "\ufffd", None)
    assert_it_goes_on(first, second, closing=END)


@streamed_or_whole
def test_the_ids_of_a_stop_string_are_recorded_and_no_later_ones(llama, client, recorded, streamed):
    answer = greedy(client, streamed, stop="ance i")
    assert (answer.message.content, answer.finish_reason) == ("The capital of Fr", "stop")
    follow_up(client, answer)
    first, second = recorded()
    prompt, ids, logprobs = first
    assert text_of(ids) == "The capital of France is"
    assert (ids, logprobs) == llama_servers_own(llama, prompt, len(ids))
    assert_it_goes_on(first, second, closing=END)


def test_an_end_id_that_only_llama_server_knows_is_recorded(client, recorded):
    answer = greedy(client, logit_bias={str(END_OF_TEXT): 100})
    assert answer.finish_reason == "stop"
    follow_up(client, answer)
    first, second = recorded()
    assert first[1] == [END_OF_TEXT]
    assert_it_goes_on(first, second, closing=END)


@streamed_or_whole
async def test_a_hang_up_stops_a_quiet_llama_server_and_records_nothing(
    llama, address, rollout_id, client, recorded, streamed
):
    # During a whole reply, it looks for a hang-up only after a second with no result for anyone.
    await assert_a_hang_up_stops_it(llama, client, streamed, pause=2)
    assert ask(address, f"/rollouts/{rollout_id}").status == 404
    # Turns are stored in order, so one that was still on its way would be found before this one.
    greedy(client, max_tokens=1)
    assert [text_of(ids) for _, ids, _ in recorded()] == ["The"]


def test_the_manuals_examples_print_what_it_says(llama, tmp_path, monkeypatch):
    page = "docs/rollouts.md"
    addressed = replacing({"127.0.0.1:8000": free_address(), "127.0.0.1:8080": llama})
    [flags] = re.findall(r"(?ms)^```sh\ntokenwire serve (.*?)^```", PAGES[page])
    monkeypatch.chdir(tmp_path)
    with serving(*shlex.split(addressed(flags).replace("\\\n", "")), http=False):
        assert_examples_print_what_it_says(page, addressed, tmp_path)
