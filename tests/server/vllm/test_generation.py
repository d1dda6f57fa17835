"""What the render routes do with a request's settings: lengths, refusals and grammars."""

import pytest

from tests.engine.chat.support import ASK, TOOLS
from tests.server.vllm.support import answer, printing, refused_field
from tokenwire.engine.processors import BertProcessing
from tokenwire.server.vllm.jobs import RENDER_CHAT, RENDER_COMPLETIONS, TOKENIZE

CHAT = {"messages": [ASK]}
STRICT = [{"type": "function", "function": {"name": "brew", "strict": True}}]
JSON = {"response_format": {"type": "json_object"}}


def echoing():
    return printing("{{ messages[0].content }}")


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"truncate_prompt_tokens": -1}, "<bos>cdef<eos>"),
        ({"truncate_prompt_tokens": -1, "max_tokens": 6}, "<bos>cdef<eos>"),
        ({"truncate_prompt_tokens": -1, "max_tokens": 0, "echo": True}, "<bos>bcdef<eos>"),
        ({"truncate_prompt_tokens": 3, "truncation_side": "right"}, "<bos>a<eos>"),
        ({"truncate_prompt_tokens": 3, "add_special_tokens": False}, "def"),
        ({"truncate_prompt_tokens": 1}, "<eos>"),
    ],
)
def test_truncation_keeps_the_special_tokens_and_room_for_one_more(settings, text):
    bos, eos = ((token, echoing().token_to_id(token)) for token in ("<bos>", "<eos>"))
    tokenizer = echoing().replace(post_processor=BertProcessing(cls=bos, sep=eos))
    body = {"prompt": "abcdef", "max_tokens": 1} | settings
    (reply,) = answer(RENDER_COMPLETIONS, tokenizer, body, max_model_len=7)
    assert tokenizer.decode(reply["token_ids"], skip_special_tokens=False) == text


def test_a_configured_length_refuses_what_does_not_fit():
    assert len(answer(RENDER_CHAT, echoing(), CHAT, max_model_len=6)["token_ids"]) == 5
    assert refused_field(RENDER_CHAT, CHAT, echoing(), max_model_len=5) == "prompt"
    for name in "max_tokens", "truncate_prompt_tokens":
        assert refused_field(RENDER_CHAT, CHAT | {name: 7}, echoing(), max_model_len=6) == name
    assert answer(TOKENIZE, echoing(), CHAT, max_model_len=2)["count"] == 5


@pytest.mark.parametrize(
    ("settings", "needs_grammar"),
    [
        ({"tools": TOOLS}, False),
        ({"tools": TOOLS, "tool_choice": "required"}, True),
        ({"tools": TOOLS, "tool_choice": {"function": {"name": "brew"}}}, True),
        ({"tools": TOOLS, "parallel_tool_calls": False}, True),
        ({"tools": TOOLS, "parallel_tool_calls": False, **JSON}, False),
        ({"tools": STRICT}, True),
        ({"tools": STRICT, "tool_choice": "none"}, False),
        ({"parallel_tool_calls": False}, False),
    ],
)
def test_there_are_no_sampling_params_where_vllm_would_add_a_grammar(settings, needs_grammar):
    reply = answer(RENDER_CHAT, echoing(), CHAT | settings)
    assert (len(reply["token_ids"]), "sampling_params" not in reply) == (5, needs_grammar)


def test_more_settings_are_passed_on():
    inner = {"stream_interval": 3, "watermarking": False}
    outer = {"return_token_ids": False, "ec_transfer_params": {"a": 1}}
    options = {"structured_outputs": {"disable_any_whitespace": True}}
    reply = answer(RENDER_CHAT, echoing(), CHAT | inner | outer | options | JSON)
    assert reply.items() >= outer.items()
    assert reply["sampling_params"] == inner | {
        "ignore_eos": False,
        "structured_outputs": {"disable_any_whitespace": True, "json_object": True},
    }


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"tools": TOOLS, "tool_choice": "sometimes"}, "tool_choice"),
        ({"tools": TOOLS, "tool_choice": {"function": {"name": "fly"}}}, "tool_choice"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"use_beam_search": True}, "use_beam_search"),
        ({"structured_outputs": {"regex": "a"}, **JSON}, "structured_outputs"),
        ({"structured_outputs": {"regex": "a", "choice": ["b"]}}, "structured_outputs"),
        ({"structured_outputs": {}}, "structured_outputs"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": 1, "min_tokens": 2}, "min_tokens"),
        ({"n": 2, "temperature": 0}, "n"),
        ({"stream_options": {"include_usage": True}}, "stream_options"),
        ({"stream": True, "prompt_logprobs": 1}, "prompt_logprobs"),
        ({"top_logprobs": 1}, "top_logprobs"),
        ({"stop": [""]}, "stop[0]"),
        ({"chat_template_kwargs": {"tokenize": True}}, "chat_template_kwargs"),
    ],
)
def test_a_refusal_names_its_field(settings, field):
    assert refused_field(RENDER_CHAT, CHAT | settings) == field


def test_a_suffix_is_refused():
    assert refused_field(RENDER_COMPLETIONS, {"prompt": "a", "suffix": "b"}) == "suffix"
