"""Whole tokenizers against tokenizers 0.23.3, on both paths."""

import json
from functools import partial
from random import Random

import pytest
import tokenizers

from tests.engine.families import (
    FAMILIES,
    family_json,
    is_left_to_sweeps,
    loaded,
    loaded_in_reference,
    loaded_on_general_path,
)
from tests.engine.paths import fields, on_general_path
from tests.engine.random_specs import ADDED, random_spec
from tests.engine.texts import PROSE, awkward
from tests.sweeps import sampled, seeds, sweeping
from tokenwire.engine import Tokenizer


@pytest.mark.parametrize("load", [loaded, loaded_on_general_path])
@pytest.mark.parametrize("name", sweeping(FAMILIES, when=is_left_to_sweeps))
def test_real_tokenizers_give_every_field_of_the_reference(name, load):
    ours, reference = load(name), loaded_in_reference(name)
    random, encode = Random(name), partial(ours.encode, use_file_settings=True)
    added = [token.content for token in ours.added_tokens[:5]]
    texts = [*PROSE, *(awkward(random, added) for _ in range(120))]
    for text, pair in [
        *((text, None) for text in texts),
        *zip(texts[:20], texts[20:], strict=False),
    ]:
        expected = reference.encode(text, pair)
        assert fields(encode(text, pair)) == fields(expected), (text, pair)
        # The reference fails to skip special tokens that are normalized, as Llama 2's are.
        for skip in False, name != "llama2-style":
            decoded = reference.decode(expected.ids, skip_special_tokens=skip)
            assert ours.decode(expected.ids, skip_special_tokens=skip) == decoded
    words = texts[5:15]
    assert fields(encode(words)) == fields(reference.encode(words, is_pretokenized=True))
    assert ours.get_vocab() == reference.get_vocab()
    assert ours.vocab_size == reference.get_vocab_size()


@pytest.mark.parametrize("name", sampled(FAMILIES, every=4))
def test_the_reference_loads_what_we_save(name):
    ours = loaded(name)
    saved = ours.to_json()
    reference = tokenizers.Tokenizer.from_str(saved)
    for text in PROSE:
        assert fields(reference.encode(text)) == fields(ours.encode(text, use_file_settings=True))
    assert reference.to_str() == loaded_in_reference(name).to_str()


def is_ambiguous(tokenizer):
    """The reference picks at random among added tokens that normalize alike, and trips on none."""
    texts = [tokenizer.normalize(t.content) for t in tokenizer.added_tokens if t.normalized]
    return len(set(texts)) < len(texts) or not all(text.strip() for text in texts)


@pytest.mark.parametrize("seed", seeds(150, quick=25))
def test_random_pipelines_equal_the_reference(seed):
    random = Random(seed)
    while is_ambiguous(general := on_general_path(spec := json.dumps(random_spec(random)))):
        pass
    best, reference = Tokenizer.from_json(spec), tokenizers.Tokenizer.from_str(spec)
    for _ in range(25):
        text, pair = awkward(random, ADDED), random.choice([None, None, awkward(random, ADDED)])
        add, reference.encode_special_tokens = random.random() < 0.7, random.random() < 0.2
        expected = reference.encode(text, pair, add_special_tokens=add)
        options = {
            "add_special_tokens": add,
            "split_special_tokens": reference.encode_special_tokens,
        }
        for ours in general, best:
            assert fields(ours.encode(text, pair, **options)) == fields(expected), (text, pair)
        decoded = reference.decode(expected.ids, skip_special_tokens=False)
        assert best.decode(expected.ids, skip_special_tokens=False) == decoded


@pytest.mark.parametrize(
    "load",
    sweeping([Tokenizer.from_json, on_general_path], when=lambda load: load is on_general_path),
)
def test_stripping_a_long_text_with_a_long_gap(load):
    """Trying each space of the gap as the start of the text's tail would take hours."""
    spec = json.loads(family_json("bert"))
    spec["normalizer"] = {"type": "Strip", "strip_left": True, "strip_right": True}
    ours, text = load(json.dumps(spec)), " a" + " " * 500_000 + "b \n"
    assert ours.compiled == load(family_json("bert")).compiled
    assert ours.normalize(text) == text.strip()
    assert ours.encode(text).offsets[1:3] == [(1, 2), (500_002, 500_003)]


def test_a_token_that_strips_its_own_kind_walks_a_run_once():
    token = {"id": 1, "content": "\n", "lstrip": True, "rstrip": True}
    ours = on_general_path(json.dumps({"model": {"vocab": {"a": 0}}, "added_tokens": [token]}))
    assert ours.encode("a" + "\n" * 50_000 + "a").offsets == [(0, 1), (1, 50_001), (50_001, 50_002)]
