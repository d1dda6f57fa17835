"""Random agents on real templates, with ids that are not the encoding of their text."""

import pickle
from functools import cache
from random import Random

import pytest

from tests.engine.chat.support import ASK, call, calls, says
from tests.engine.replies.support import EOS, TOOLS, ids_of, model
from tests.episodes import Sampled, audit, random_episode
from tests.sweeps import sampled, seeds


@cache
def with_a_word(name):
    return model(name).add_tokens(["Tea"])


def written(tokenizer, message):
    """Return the ids of a reply up to its end token, with "Tea" spelt letter by letter."""
    prompt = tokenizer.render_chat([ASK], tools=TOOLS).text
    whole = tokenizer.render_chat([ASK, message], tools=TOOLS, add_generation_prompt=False).text
    word, letters = ids_of(tokenizer, "Tea"), [*map(tokenizer.token_to_id, "Tea")]
    ids = ids_of(tokenizer, whole.removeprefix(prompt).rstrip())
    return [each for id in ids for each in (letters if [id] == word else [id])]


# DeepSeek V3's template shows no tools.
@pytest.mark.parametrize("name", sampled(sorted(EOS.keys() - {"deepseekv3_v2"}), every=3))
@pytest.mark.parametrize("seed", seeds(8, quick=2))
def test_every_prompt_starts_a_sample_and_every_sampled_id_is_trained_once(name, seed):
    tokenizer, random = with_a_word(name), Random(seed)
    rollout = tokenizer.rollout()

    def ask(messages, number):
        if random.random() < 0.2:
            rollout.prompt(messages, tools=TOOLS)  # It is never finished.
        turn, thought = rollout.prompt(messages, tools=TOOLS), {"reasoning_content": "Tea?"}
        brewing = calls(call(f'{{"leaf": "Tea {number}"}}'), content="", **thought)
        reply = random.choice([brewing, says("assistant", f"Tea {number}.", **thought)])
        ids = written(tokenizer, reply)
        assert ids != ids_of(tokenizer, tokenizer.decode(ids, skip_special_tokens=False))
        logprobs = [random.choice([None, -random.random()]) for _ in ids]
        return Sampled([*turn.ids], ids, logprobs), turn.finish(ids, logprobs=logprobs)

    generations = random_episode(random, ask)
    audit([*map(vars, rollout.samples())], generations)
    assert pickle.loads(pickle.dumps(rollout)).samples() == rollout.samples()
