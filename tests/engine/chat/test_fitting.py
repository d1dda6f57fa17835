"""Dropping the oldest turns to fit in `max_tokens`."""

import math
from random import Random

import pytest

from tests.engine.chat.support import ASK, CHATML, calls, chatting, real, result, says
from tests.sweeps import seeds
from tokenwire.engine import InputError
from tokenwire.engine._chat.drafting import Drafter

LEADING = [says("system", "Be brief"), says("developer", "And kind")]


def turn(random, most=200):
    user, answer = (says(role, "x" * random.randrange(1, most)) for role in ("user", "assistant"))
    return [user, *[calls(), result()] * random.randrange(3), answer]


@pytest.mark.parametrize("seed", range(8))
def test_the_fewest_whole_turns_go(seed):
    random, tokenizer = Random(seed), real("qwen3")
    turns = [[says("assistant", "Hello!")], *(turn(random) for _ in range(seed * 3)), [ASK]]
    chats = [sum(turns[n:], LEADING) for n in range(len(turns))]
    for chat, shorter in zip(chats, [*chats[1:], None], strict=True):
        ids = tokenizer.encode_chat(chat)
        prompt = tokenizer.render_chat(chats[0], max_tokens=len(ids))
        assert (prompt.ids, prompt.dropped) == (ids, len(chats[0]) - len(chat))
        if shorter:
            ids = tokenizer.encode_chat(chats[0], max_tokens=len(ids) - 1)
            assert ids == tokenizer.encode_chat(shorter)


@pytest.mark.parametrize("earlier", [[], [ASK, says("assistant", "Bancha")]])
def test_what_must_stay_says_how_much_it_needs(earlier):
    tokenizer, last = real("qwen3"), [ASK, calls(), result()]
    needed = len(tokenizer.encode_chat([*LEADING, *last]))
    with pytest.raises(InputError, match=f"need {needed} tokens, and max_tokens is {needed - 1}$"):
        tokenizer.encode_chat([*LEADING, *earlier, *last], max_tokens=needed - 1)


def test_places_count_among_the_messages_sent_and_a_dropped_one_is_no_omission():
    broken = calls({"function": {"name": "f", "arguments": "{"}})
    messages = [LEADING[0], ASK, broken, says("narrator", "a"), ASK, says("narrator", "b")]
    tokenizer = real("qwen3")
    room = len(tokenizer.encode_chat([LEADING[0], ASK]))
    prompt = tokenizer.render_chat(messages, max_tokens=room, return_spans=True, strict=False)
    assert (prompt.dropped, prompt.omitted) == (3, ["messages[5]"])
    assert [end - start for start, end in prompt.spans] == [8, 0, 0, 0, 5, 0]


@pytest.mark.parametrize("seed", seeds(5, quick=1))
def test_a_thousand_turns_take_a_few_attempts(seed, monkeypatch):
    random, tokenizer, attempts = Random(seed), chatting(CHATML), []
    messages = [message for _ in range(1000) for message in turn(random)]
    whole, draft = len(tokenizer.encode_chat(messages, strict=False)), Drafter.draft
    monkeypatch.setattr(Drafter, "draft", lambda *given: attempts.append(1) or draft(*given))
    room = random.randrange(1000, whole)
    assert room - 1000 < len(tokenizer.encode_chat(messages, max_tokens=room, strict=False)) <= room
    assert len(attempts) <= 8


@pytest.mark.parametrize("letters", ["x茶", "茶x"])
def test_attempts_are_bounded_when_the_language_changes(letters, monkeypatch):
    tokenizer, attempts, draft = chatting(CHATML), [], Drafter.draft
    messages = [says("user", letter * 100) for letter in letters for _ in range(128)]
    whole = len(tokenizer.encode_chat(messages))
    monkeypatch.setattr(Drafter, "draft", lambda *given: attempts.append(1) or draft(*given))
    for room in range(1000, whole, 2000):
        attempts.clear()
        # A message has at most 300 bytes and 8 ids around them, so one more would not have fitted.
        assert room - 308 < len(tokenizer.encode_chat(messages, max_tokens=room)) <= room
        assert len(attempts) <= 5 + 2 * math.ceil(math.log2(len(messages)))
