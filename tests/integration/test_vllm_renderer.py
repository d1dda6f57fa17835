"""The render routes beside vLLM's own Rust renderer, on real templates."""

from itertools import product
from random import Random

import pytest
import transformers

from tests.coded_models import agent_chat
from tests.engine.chat.support import TRL, says, write_model
from tests.other_apis import as_messages, as_responses
from tests.serving import serving
from tests.vllm_renderer import as_model, rendering
from tests.web import MESSAGES, RENDER, RESPONSES, ask

TEMPLATES = "qwen2_5", "qwen3", "qwen3_vl", "llama3_1", "glm4moe", "gemma3", "phi3"
ASK = says("user", "A pot of Assam 🍵")
PARTS = [{"type": "text", "text": "Assam"}, {"type": "text", "text": "Ceylon"}]
LEAF = {"type": "object", "properties": {"leaf": {"type": "string"}}}
TOOLS = [{"function": {"parameters": LEAF, "name": "brew", "other": 1}, "type": "function"}]


def round_of(arguments):
    call = {"id": "c1", "type": "function", "function": {"name": "brew", "arguments": arguments}}
    turn = says("assistant", None, tool_calls=[call], reasoning="Boil first.")
    return {"messages": [ASK, turn, says("tool", PARTS, tool_call_id="c1")], "tools": TOOLS}


CHATS = [
    {"messages": [says("system", "Be brief."), ASK, says("assistant", "Yes."), ASK]},
    {"messages": [says("system", PARTS), ASK]},
    {"messages": [says("developer", "Be brief."), says("user", PARTS)]},
    {"messages": [ASK], "reasoning_effort": "none", "add_special_tokens": True},
    {"messages": [ASK], "chat_template_kwargs": {"enable_thinking": False}},
    {"messages": [ASK], "truncate_prompt_tokens": 9},
    {
        "messages": [ASK, says("assistant", "So")],
        "continue_final_message": True,
        "add_generation_prompt": False,
    },
    round_of('{"leaf": "茶"}'),
    round_of('{"leaf":'),
    round_of("{}") | {"chat_template_kwargs": {"tools": None}},
]
SETTINGS = [
    {"temperature": 0.5, "top_p": 0.5, "top_k": 3, "min_p": 0.5, "seed": 4, "n": 1, "stop": "x"},
    {"max_tokens": 9, "min_tokens": 2, "ignore_eos": True, "stop_token_ids": [5], "priority": 3},
    {"frequency_penalty": 0.5, "presence_penalty": 0.5, "repetition_penalty": 1.5, "stream": True},
    {"logit_bias": {"5": 1}, "bad_words": ["a"], "allowed_token_ids": [1], "vllm_xargs": {"a": 1}},
    {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": LEAF}}},
    {"structured_outputs": {"regex": "a"}, "prompt_logprobs": 1, "cache_salt": "s"},
    {"stream_interval": 2, "watermarking": True, "return_token_ids": True},
    {"kv_transfer_params": {"a": 1}, "ec_transfer_params": {"b": 2}},
]
# Under a length of 64. vLLM refuses most of these.
DOUBTFUL = [
    *({"messages": [says("user", "a" * size)]} for size in range(55, 65)),
    {"messages": [says("user", "a" * 99)], "truncate_prompt_tokens": -1, "max_tokens": 30},
    *({name: size} for name in ("max_tokens", "truncate_prompt_tokens") for size in (0, 64, 65)),
    *({"tool_choice": choice} for choice in ("auto", "none", "required", "sometimes")),
    {"use_beam_search": True},
    {"max_tokens": 1, "min_tokens": 2},
    {"stream_options": {"include_usage": True}},
    {"stream": True, "prompt_logprobs": 1},
    {"top_logprobs": 1},
    {"logprob_token_ids": [1]},
    {"stop": [""]},
    {"bad_words": [""]},
    {"cache_salt": ""},
    {"structured_outputs": {}},
    {"structured_outputs": {"regex": "a"}, "response_format": {"type": "json_object"}},
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    def written(name):
        folder = write_model(tmp_path_factory.mktemp(name), TRL[name].read_text("utf-8"))
        # As transformers saves a model: every token in tokenizer.json, and the template apart.
        transformers.PreTrainedTokenizerFast.from_pretrained(folder).save_pretrained(folder)
        return as_model(folder)

    return {name: written(name) for name in TEMPLATES}


@pytest.fixture(scope="module")
def ours(models):
    flags = [each for name, path in models.items() for each in ("--tokenizer", f"{name}={path}")]
    with serving(*flags, http=True) as server:
        yield server.address


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_chat_gets_vllms_ids(ours, models, name):
    with rendering(models[name]) as (theirs, _):
        replies = [ask(theirs, RENDER, chat) for chat in CHATS]
    assert sum(reply.status == 200 for reply in replies) >= 6
    for chat, expected in zip(CHATS, replies, strict=True):
        reply = ask(ours, RENDER, chat | {"model": name})
        assert reply.status == expected.status, chat
        assert reply.body.get("token_ids") == expected.body.get("token_ids"), chat


def test_settings_are_passed_on_as_vllm_does(ours, models):
    requests = [(RENDER, {"messages": [ASK]} | each) for each in SETTINGS]
    requests += [(RENDER, {"messages": [ASK], "logprobs": True, "top_logprobs": 2, "echo": True})]
    requests += [("/v1/completions/render", {"prompt": "a"} | each) for each in SETTINGS]
    requests += [("/v1/completions/render", {"prompt": [[1], [2]], "logprobs": 2, "echo": True})]
    with rendering(models[TEMPLATES[0]]) as (theirs, _):
        for path, request in requests:
            replies = (
                ask(each, path, request | {"request_id": "r"}).body for each in (ours, theirs)
            )
            for got, expected in zip(*([r] if path == RENDER else r for r in replies), strict=True):
                del expected["model"]
                assert got["sampling_params"].items() >= expected.pop("sampling_params").items()
                assert got.items() >= expected.items()


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "glm4moe"])
def test_the_other_apis_get_vllms_ids(ours, models, name):
    random, answered = Random(name), 0
    with rendering(models[name]) as (theirs, _):
        for _ in range(40):
            chat = agent_chat(random) | random.choice([{}, {"reasoning_effort": "high"}])
            for path, body in (MESSAGES, as_messages(chat)), (RESPONSES, as_responses(chat)):
                expected = ask(theirs, path, body | {"model": "m"}).body.get("token_ids")
                assert ask(ours, path, body | {"model": name}).body.get("token_ids") == expected
                answered += bool(expected)
    assert answered > 30


def test_a_request_is_refused_where_vllm_refuses_it(models, tmp_path):
    folder, config = models["phi3"], tmp_path / "tokenwire.toml"
    config.write_text(f'[tokenizers.m]\nsource = "{folder}"\nmax_model_len = 64')
    with (
        serving("--config", config, http=True) as (ours, *_),
        rendering(folder, "--max-model-len", "64") as (theirs, _),
    ):
        for settings in DOUBTFUL:
            body = {"messages": [says("user", "a")]} | settings
            got, expected = (ask(each, RENDER, body) for each in (ours, theirs))
            assert got.status == expected.status, (settings, expected.body)
            assert got.body.get("token_ids") == expected.body.get("token_ids"), settings


def test_a_grammar_is_left_to_vllm_in_just_the_requests_where_it_adds_one(ours, models):
    strict = [{"type": "function", "function": TOOLS[0]["function"] | {"strict": True}}]
    choices = "auto", "none", "required", {"type": "function", "function": {"name": "brew"}}
    with rendering(models[TEMPLATES[0]]) as (theirs, _):
        for tools, choice, is_parallel in product((TOOLS, strict), choices, (False, True)):
            body = {"messages": [ASK], "tools": tools, "tool_choice": choice}
            body["parallel_tool_calls"] = is_parallel
            has_grammar = "structured_outputs" in ask(theirs, RENDER, body).body["sampling_params"]
            assert ("sampling_params" not in ask(ours, RENDER, body).body) == has_grammar, body
