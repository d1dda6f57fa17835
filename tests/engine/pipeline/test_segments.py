"""The kernel's cache of the text between added tokens never changes an id."""

import json
from random import Random

import pytest

from tests.engine.families import loaded
from tests.engine.random_specs import ADDED, random_spec
from tests.engine.texts import awkward
from tests.sweeps import seeds
from tokenwire.engine import AddedToken, Tokenizer, TokenwireError
from tokenwire.engine._pipeline.general import ALL_PLAIN
from tokenwire.engine.unstable import Budget, cache_prompts

SEPARATOR = AddedToken("<|x|>", special=True, normalized=False)


def outcome(encode, *arguments):
    try:
        return encode(*arguments)
    except TokenwireError as error:
        return str(error)


@pytest.mark.parametrize("seed", seeds(200, quick=40))
def test_a_prompt_gets_the_same_ids_each_time_under_any_pipeline(seed):
    random = Random(seed)
    tokenizer = Tokenizer.from_json(json.dumps(random_spec(random))).add_tokens([SEPARATOR])
    # The smaller ring buffers wrap around many times, and have too few slots.
    cache_prompts(tokenizer, random.choice([1, 5000, 20_000, 2**20]))
    words = [awkward(random) for _ in range(20)]
    segments = ["".join(random.choices(words, k=random.randint(0, 30))) for _ in range(6)]
    segments += [f"{each} {random.choice(ADDED)} {each}" for each in segments[:2]]
    for _ in range(12):
        text = "<|x|>".join(random.choices(segments, k=5))
        start = random.randrange(len(text))
        plain = random.choice([(), (), ALL_PLAIN, [(start, start + random.randint(1, 999))]])
        pipeline = tokenizer._pipeline
        assert outcome(pipeline.prompt_ids, text, plain) == outcome(pipeline.ids, text, plain)


@pytest.mark.parametrize(("size", "is_spared"), [(2**20, True), (0, False)])
def test_a_segment_is_not_encoded_a_third_time_unless_the_cache_is_off(size, is_spared):
    tokenizer = loaded("gpt2").add_tokens([SEPARATOR])
    cache_prompts(tokenizer, size)
    message = "Tea, 茶, and chai with cardamom. " * 100
    text, costs = "".join(f"<|x|>{n} {message}" for n in range(80)), []
    for _ in range(3):
        budget = Budget(1e9)
        with budget:
            tokenizer._pipeline.prompt_ids(text)
        costs.append(1e9 - budget.left)
    assert (costs[2] < costs[1] / 4) == is_spared
