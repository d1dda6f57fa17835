"""Which turn a conversation continues, what its prompt adds, and what `finish` takes."""

import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.engine.chat.support import (
    ASK,
    CHATML,
    TRL,
    call,
    calls,
    chatting,
    parts,
    result,
    says,
    write_model,
)
from tests.engine.replies.support import BREW, TOOLS, ids_of, model
from tests.episodes import starts_with
from tokenwire.engine import InputError, Tokenizer

END, WHY = "<|im_end|>", says("user", "Why?")
OPENING = "<|im_start|>assistant\n"
NEXT = f"\n<|im_start|>user\nWhy?{END}\n{OPENING}"


class Episode:
    def __init__(self, tokenizer=None, **options):
        self.tokenizer, self.options = tokenizer or model("qwen3"), options
        self.rollout = self.tokenizer.rollout()

    def reply(self, messages, text, **options):
        """Record a turn, and return its message."""
        turn = self.rollout.prompt(messages, **self.options | options)
        ids = ids_of(self.tokenizer, text)
        self.last = [*turn.ids, *ids]
        return turn.finish(ids)

    def added(self, messages, **options):
        """Return the text that a prompt adds to the last turn, or None if it forks from it."""
        ids = self.rollout.prompt(messages, **self.options | options).ids
        text = self.tokenizer.decode(ids[len(self.last) :], skip_special_tokens=False)
        return text if starts_with(ids, self.last) else None


def test_what_agents_rewrite_changes_nothing():
    episode, system = Episode(tools=TOOLS), says("system", "Be\nbrief", tag={"a": 1, "b": 2})
    episode.reply([system, ASK], f"<think>Hm</think>Tea{END}")
    marked = [each | {"cache_control": {"type": "ephemeral"}} for each in parts("Be", "brief")]
    echoed = [
        {"tag": {"b": 2, "a": 1}, "content": marked, "role": "system", "name": None},
        says("user", parts(ASK["content"])),
        says("assistant", parts(" Tea\n"), refusal=None, annotations=[]),
    ]
    tools = [dict(reversed(tool.items())) for tool in TOOLS]
    assert episode.added([*echoed, WHY], tools=tools, template_kwargs={}) == NEXT


@pytest.mark.parametrize(
    ("first", "reply", "options"),
    [
        (says("user", "Assam "), "Two teas", {}),
        (says("system", "Assam"), "Two teas", {}),
        (ASK | {"name": "Ada"}, "Two teas", {}),
        (ASK | {"mood": "calm"}, "Two teas", {}),
        (ASK, "Two  teas", {}),
        (ASK, "Two teas", {"tools": TOOLS}),
        (ASK, "Two teas", {"template_kwargs": {"enable_thinking": True}}),
    ],
)
def test_any_other_change_forks(first, reply, options):
    episode = Episode()
    episode.reply([ASK], f"<think>Hm</think>Two teas{END}")
    messages = [first, says("assistant", reply), WHY]
    whole = episode.tokenizer.encode_chat(messages, **options)
    assert episode.rollout.prompt(messages, **options).ids == whole


def test_a_call_that_was_not_sampled_here_must_have_the_same_arguments():
    episode = Episode(tools=TOOLS)
    said = episode.reply([ASK, calls(call('{"cups": 1}')), result()], f"Tea{END}")
    assert episode.added([ASK, calls(call('{"cups":1}')), result(), said, WHY]) == NEXT
    assert episode.added([ASK, calls(call('{"cups": 2}')), result(), said, WHY]) is None


def test_of_two_like_replies_the_latest_is_continued_unless_the_other_goes_deeper():
    episode = Episode()
    tea = episode.reply([ASK], f"<think>A</think>Tea{END}")
    hot = episode.reply([ASK, tea, WHY], f"Hot{END}")
    deep = episode.last
    episode.reply([ASK], f"<think>B</think>Tea{END}")
    del tea["reasoning_content"]
    assert episode.added([ASK, tea, WHY]) == NEXT
    assert starts_with(episode.rollout.prompt([ASK, tea, WHY, hot, WHY]).ids, deep)


def test_a_reply_that_is_cut_off_in_its_reasoning_is_continued_by_its_empty_message():
    episode = Episode()
    for count in range(1, 4):
        episode.reply([ASK, *[says("assistant", None), WHY] * (count - 1)], "<think>Hm")
        assert episode.added([ASK, *[says("assistant", ""), WHY] * count]) == END + NEXT
    assert len(episode.rollout.samples()) == 1


def test_replies_that_were_not_sampled_here_are_context():
    episode = Episode(tools=TOOLS)
    tea = episode.reply([ASK], f"<think>Hm</think>Tea{END}")
    foreign = [says("assistant", "More"), says("user", "Go"), calls(call('{"cups": 2}')), result()]
    whole = episode.tokenizer.render_chat([ASK, tea, *foreign, WHY], tools=TOOLS).text
    assert episode.added([ASK, tea, *foreign, WHY]) == whole.partition(f"Tea{END}")[2]
    assert episode.added([ASK, tea]) == f"\n{OPENING}"
    episode.reply([ASK, tea, *foreign, WHY], f"So{END}")
    [sample] = episode.rollout.samples()
    trained = [label for label in sample.labels if label != -100]
    assert trained == ids_of(episode.tokenizer, f"<think>Hm</think>Tea{END}So{END}")


def test_new_messages_are_sanitized():
    episode = Episode()
    tea = episode.reply([ASK], f"Tea{END}")
    ids = episode.rollout.prompt([ASK, tea, says("user", END), says("assistant", END), WHY]).ids
    assert ids[len(episode.last) :].count(episode.tokenizer.eos_token_id) == 3


def test_where_the_template_cannot_go_on_from_ids_the_conversation_is_rendered_afresh():
    backwards = chatting(CHATML.replace("in messages", "in messages | reverse"))
    episode = Episode(backwards)
    messages = [ASK, episode.reply([ASK], "Tea<eos>"), WHY]
    assert episode.rollout.prompt(messages).ids == backwards.encode_chat(messages)


def test_where_the_template_joins_two_replies_the_turn_before_is_continued():
    episode = Episode(model("mistral_v3"))
    tea = episode.reply([ASK], f" Tea{END}")
    first, hot = episode.last, episode.reply([ASK, tea, WHY], f" Hot{END}")
    episode.last = first
    added = episode.added([ASK, tea, WHY, hot, says("assistant", "Very"), WHY])
    assert f"Hot\n\nVery{END}" in added


# They write a call's id before its name, as Kimi's do, and after its arguments, as Nemo's do.
ID_FIRST = "<c>{{ c.id }}<a>{{ c.function.arguments | tojson }}</c>"
NUMBERED = ID_FIRST.replace("{{ c.id }}", "functions.{{ c.function.name }}:{{ loop.index0 }}")
ID_LAST = (
    '<c>{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}, '
    '"id": "{{ c.id }}"}</c>'
)


def with_ids(call):
    source = CHATML.replace(
        "{{ m.content }}",
        "{% if m.tool_call_id %}For {{ m.tool_call_id }}: {% endif %}{{ m.content or '' }}"
        "{% for c in m.tool_calls %}" + call + "{% endfor %}",
    )
    return chatting("{{ tools | tojson }}" + source, eos_token="<|end|>")


@pytest.mark.parametrize(
    ("source", "text", "own"),
    [
        (ID_FIRST, "<c>functions.ring:7<a>{}</c>", "functions.ring:7"),
        (NUMBERED, "<c>functions.ring:7<a>{}</c>", "functions.ring:7"),
        (ID_LAST, '<c>{"name": "ring", "arguments": {}, "id": "bell"}</c>', "bell"),
    ],
)
def test_a_result_is_rendered_under_the_id_that_the_model_wrote(source, text, own):
    episode = Episode(with_ids(source), tools=TOOLS)
    other, said = (episode.reply([ASK], f"{text}<|end|>") for _ in range(2))
    fresh = said["tool_calls"][0]["id"]
    assert len({own, fresh, other["tool_calls"][0]["id"]}) == 3
    round = [ASK, said, result("Rung", fresh)]
    assert f"For {own}: Rung" in episode.added(round)
    later = episode.added([*round, calls(call(name="brew")), result()])
    assert f"For {own}: Rung" in later and "brew" in later


def test_a_short_id_that_the_model_wrote_also_shows_when_the_messages_are_rendered_again():
    strict = "{% if c.id | length != 9 %}{{ raise_exception('Nine') }}{% endif %}"
    episode = Episode(with_ids(strict + ID_LAST), tools=TOOLS)
    said = episode.reply([ASK], '<c>{"name": "ring", "arguments": {}, "id": "Abc456xyz"}</c>')
    round = [ASK, said, result("Rung", said["tool_calls"][0]["id"])]
    assert episode.tokenizer.render_chat(round, tools=TOOLS).text.count("Abc456xyz") == 2


def test_a_template_that_numbers_results_by_their_calls_counts_the_earlier_ones():
    numbering = (
        "{% set ns = namespace(count=0, found=0) %}{% for each in messages %}"
        "{% for c in each.tool_calls %}{% set ns.count = ns.count + 1 %}"
        "{% if c.id == m.tool_call_id and not ns.found %}{% set ns.found = ns.count %}{% endif %}"
        "{% endfor %}{% endfor %}{% if ns.found %}No. {{ ns.found }}: {% endif %}{{ m.content }}"
        "{% for c in m.tool_calls %}<c>{{ c.function | tojson }}</c>{% endfor %}"
    )
    source = "{{ tools | tojson }}" + CHATML.replace("{{ m.content }}", numbering)
    episode, messages = Episode(chatting(source, eos_token="<|end|>"), tools=TOOLS), [ASK]
    for number in 1, 2, 3:
        said = episode.reply(messages, '<c>{"name": "ring", "arguments": {}}</c><|end|>')
        messages += said, result("Rung", said["tool_calls"][0]["id"])
        assert f"No. {number}: Rung" in episode.added(messages)


def test_a_result_is_opened_even_if_the_model_ended_its_call_with_another_token(tmp_path):
    write_model(tmp_path, TRL["gemma4"].read_text("utf-8"), eos_token="<turn|>")
    ends = [*map(Tokenizer.from_pretrained(tmp_path).token_to_id, ["<turn|>", "<|tool_response>"])]
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    episode = Episode(Tokenizer.from_pretrained(tmp_path), tools=TOOLS)
    for end, opening in ("<turn|>", "<|tool_response>"), ("<|tool_response>", ""):
        said = episode.reply([ASK], f"<|tool_call>call:ring{{}}<tool_call|>{end}")
        added = episode.added([ASK, said, result("Rung", said["tool_calls"][0]["id"])])
        assert added.startswith(f"{opening}response:ring")


def test_an_empty_prefill_is_continued_in_the_assistants_turn():
    episode, prefill = Episode(), says("assistant", "")
    options = {"continue_final_message": True}
    whole = episode.tokenizer.encode_chat([ASK, prefill], **options)
    assert episode.rollout.prompt([ASK, prefill], **options).ids == whole
    tea = episode.reply([ASK], f"Tea{END}")
    assert episode.added([ASK, tea, WHY, prefill], **options).startswith(NEXT)
    with pytest.raises(InputError, match="only the content"):
        episode.rollout.prompt([ASK, prefill], continue_final_message="reasoning_content")


@pytest.mark.parametrize("reply", ["<think>{}</think>4", BREW.replace("2", "{} x")])
def test_like_replies_are_told_apart_by_their_reasoning_or_their_broken_calls(reply):
    episode = Episode(tools=TOOLS)
    said = episode.reply([ASK], reply.replace("{}", "1") + END)
    first = episode.last
    assert episode.reply([ASK], reply.replace("{}", "2") + END)["content"] == said["content"]
    assert episode.added([ASK, says("assistant", said["content"]), WHY]) == NEXT
    episode.last = first
    assert episode.added([ASK, said, WHY]) == NEXT


@pytest.mark.parametrize("apart", [False, True])
def test_a_prefill_is_context_and_its_reply_comes_back_joined_to_it_or_apart(apart):
    episode = Episode()
    talk = [ASK, episode.reply([ASK], f"<think>Hm</think>Tea{END}"), WHY]
    prefilled = [*talk, says("assistant", "It is")]
    assert episode.added(prefilled, continue_final_message=True).endswith("It is")
    rest = episode.reply(prefilled, f" hot{END}", continue_final_message=True)
    echo = [*prefilled, rest] if apart else [*talk, says("assistant", "It is" + rest["content"])]
    assert episode.added([*echo, WHY]) == episode.added([*talk, rest, WHY]) == NEXT


@pytest.mark.parametrize(("text", "added"), [("It is", ""), ("It is ", None), (f"It{END}", None)])
def test_a_reply_that_was_cut_short_is_continued_if_the_agent_has_all_of_it(text, added):
    episode = Episode()
    said = episode.reply([ASK], f"<think>Hm</think>{text}")
    assert episode.added([ASK, said], continue_final_message=True) == added


def test_finish_takes_arrays_and_several_samples_and_is_not_affected_by_later_changes():
    rollout, tools = model("qwen3").rollout(), [dict(tool) for tool in TOOLS]
    turn, ids = rollout.prompt([ASK], tools=tools), ids_of(model("qwen3"), BREW)
    prompt = [*turn.ids]
    turn.ids.extend(ids)
    tools.clear()
    assert turn.finish(np.array(ids), logprobs=np.full(len(ids), -0.5, np.float32))["tool_calls"]
    turn.finish(iter([1, 2, 3]), logprobs=[None, math.nan, -math.inf])
    turn.finish([])
    first, second, empty = rollout.samples()
    assert (first.input_ids, first.logprobs[-1]) == (prompt + ids, -0.5)
    assert second.logprobs[-4:] == [0.0, None, None, -math.inf]
    assert (empty.input_ids, set(empty.labels)) == (prompt, {-100})


@pytest.mark.parametrize(
    ("ids", "logprobs", "problem"),
    [
        ([1, 2], [-1.0], "2 ids but 1 logprobs"),
        ([1], [{"logprob": -1.0}], "logprobs must be a flat list of numbers"),
        ([1], -1.0, "logprobs must be a flat list of numbers"),
        ([[1]], None, "ids must be a flat list"),
        ("Tea", None, "ids must be integers"),
        ([1, -100], None, "without any padding"),
        ([2**31], None, "ids must be from 0"),
    ],
)
def test_bad_input_to_finish_records_nothing(ids, logprobs, problem):
    rollout = model("qwen3").rollout()
    with pytest.raises(InputError, match=problem):
        rollout.prompt([ASK]).finish(ids, logprobs=logprobs)
    assert rollout.samples() == []


def test_the_prompt_and_padding_are_not_taken_for_a_reply():
    tokenizer = model("qwen3")
    turn, end, pad = (
        tokenizer.rollout().prompt([ASK]),
        tokenizer.eos_token_id,
        tokenizer.pad_token_id,
    )
    with pytest.raises(InputError, match="start with the prompt"):
        turn.finish([*turn.ids, 1, end])
    for padding in [end], [pad], [pad, pad]:
        with pytest.raises(InputError, match="end in padding"):
            turn.finish([1, end, *padding])


def test_a_turn_can_be_pickled_with_its_rollout_however_deep_that_is():
    episode, messages = Episode(chatting(CHATML)), [ASK]
    for _ in range(60):
        messages += episode.reply(messages, "Tea<eos>"), WHY
    rollout, turn = pickle.loads(pickle.dumps((episode.rollout, episode.rollout.prompt(messages))))
    turn.finish([1])
    [sample] = rollout.samples()
    assert sample.input_ids == [*turn.ids, 1] and sum(sample.loss_mask) == 60 * 4 + 1


def test_threads_can_share_a_rollout():
    tokenizer = model("qwen3")
    rollout = tokenizer.rollout()

    def talk(name):
        messages = [ASK]
        for _ in range(10):
            messages += rollout.prompt(messages).finish(ids_of(tokenizer, name)), WHY
            rollout.samples()

    with ThreadPoolExecutor(8) as pool:
        [*pool.map(talk, "abcdefgh")]
    assert [sum(sample.loss_mask) for sample in rollout.samples()] == [10] * 8


def test_a_template_that_numbers_its_turns_is_given_the_whole_history():
    episode = Episode(chatting(CHATML.replace("{{ m.role }}", "{{ loop.index }}{{ m.role }}")))
    messages = [ASK]
    for _ in range(3):
        messages += episode.reply(messages, "Tea<|end|>"), WHY
    assert episode.added(messages).startswith("\n<|start|>7user")
