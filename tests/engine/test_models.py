"""Tests what the random pipelines do not cover: dropout, ties, old merges and CANINE."""

import json
from random import Random

import msgspec
import pytest
import tokenizers
from transformers import CanineTokenizer

from tests.engine.families import family_json
from tests.engine.texts import PROSE, awkward
from tokenwire.engine import InputError, LoadError, Padding, Tokenizer, Truncation, models


@pytest.fixture(scope="module")
def gpt2():
    return Tokenizer.from_json(family_json("gpt2"))


def with_dropout(tokenizer, dropout):
    return tokenizer.replace(model=msgspec.structs.replace(tokenizer.model, dropout=dropout))


def test_dropout_repeats_under_a_seed_and_varies_without(gpt2):
    tokenizer, text = with_dropout(gpt2, 0.3), PROSE[0] * 5
    first, again, other = (tokenizer.encode(text, dropout_seed=seed).ids for seed in (1, 1, 2))
    assert first == again != other
    assert tokenizer.encode(text).ids != tokenizer.encode(text).ids
    assert tokenizer.decode(first) == text


def test_offsets_read_later_belong_to_the_same_draw(gpt2):
    encoding = with_dropout(gpt2, 0.5).encode("extraordinarily" * 9)
    assert [end - start for start, end in encoding.offsets] == list(map(len, encoding.tokens))


def test_dropout_drops_as_many_merges_as_the_reference(gpt2):
    tokenizer, text = with_dropout(gpt2, 0.2), PROSE[-1] * 8
    expected = len(tokenizers.Tokenizer.from_str(tokenizer.to_json()).encode(text))
    assert len(tokenizer.encode(text, dropout_seed=0)) == pytest.approx(expected, rel=0.04)
    assert len(with_dropout(gpt2, 1.0).encode("teapot")) == 6


@pytest.mark.parametrize("merges", [["#version: 0.2", "a b"], [["a", "b"]]])
def test_merges_come_as_strings_or_pairs(merges):
    spec = {"model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": merges}}
    assert Tokenizer.from_json(json.dumps(spec)).encode("ab").tokens == ["ab"]


def test_unigram_breaks_near_ties_as_the_reference_does():
    random = Random(0)
    for _ in range(300):
        vocab = [["=" * size, -random.uniform(5, 14)] for size in range(1, 5)]
        spec = json.dumps({"model": {"type": "Unigram", "vocab": vocab, "unk_id": None}})
        ours, reference = Tokenizer.from_json(spec), tokenizers.Tokenizer.from_str(spec)
        assert ours.encode("=" * 23).ids == reference.encode("=" * 23).ids


def test_text_with_no_token_and_no_unknown_token_is_an_error():
    for model in models.Unigram([("a", -1.0)]), models.WordPiece({"a": 0}):
        with pytest.raises(InputError, match="unknown token"):
            Tokenizer(model).encode("b")


def test_hashed_canine_has_the_published_ids():
    canine = Tokenizer.canine("hashed")
    assert canine.encode("A世界é🍵").ids == [0, 69, 4625, 13178, 1792, 14956, 1]
    assert (canine.token_to_id("世"), canine.id_to_token(4625)) == (4625, None)
    assert canine.decode(canine.encode_ids("[SEP] 世")) == "[SEP] \ufffd"
    assert canine.vocab_size == 16384


@pytest.mark.sweep
def test_code_point_canine_equals_transformers():
    canine, reference, random = Tokenizer.canine("codepoint"), CanineTokenizer(), Random(0)
    for _ in range(100):
        text, pair = ("x" + awkward(random, ["\ue003", "\ue000", "[CLS]"]) for _ in range(2))
        assert canine.encode(text).ids == reference(text).input_ids
        assert canine.encode(text, pair).ids == reference(text, pair).input_ids
    assert canine.decode(canine.encode_ids("茶 🍵")) == "茶 🍵"


def test_canine_downsamples_and_follows_the_common_rules():
    canine = Tokenizer.canine("hashed", downsample_rate=2, cls_id=3, mask_id=0)
    encoding = canine.encode("abcdefghijkl", "茶x", truncation=Truncation(6), padding=Padding(7))
    assert encoding.tokens == ["[CLS]", "a", "c", "[SEP]", "茶", "[SEP]", "[PAD]"]
    assert (encoding.ids[0], encoding.offsets[1:3]) == (3, [(0, 1), (2, 3)])
    assert encoding.type_ids == [0, 0, 0, 0, 1, 1, 0]


@pytest.mark.parametrize("variant", ["hashed", "codepoint"])
def test_canine_is_saved_and_loaded(variant):
    canine = Tokenizer.canine(variant, hash_size=999, downsample_rate=3, sep_id=5)
    loaded = Tokenizer.from_json(canine.to_json())
    assert loaded.encode(PROSE[1]).ids == canine.encode(PROSE[1]).ids


@pytest.mark.parametrize(
    "settings", [{"hash_size": 132}, {"downsample_rate": 0}, {"cls_id": 10**6}]
)
def test_canine_refuses_settings_that_cannot_work(settings):
    with pytest.raises(LoadError):
        Tokenizer.canine("hashed", **settings)
