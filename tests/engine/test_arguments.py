"""What callers hand the library: NumPy's values work, and a wrong one is named."""

import numpy as np
import pytest
import tokenizers

from tests.engine.families import family_json
from tests.engine.paths import fields
from tokenwire.engine import (
    AddedToken,
    InputError,
    LoadError,
    Padding,
    Tokenizer,
    Truncation,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)


@pytest.fixture(scope="module")
def tiny():
    model = models.BPE({"a": 0, "b": 1, "ab": 2}, [("a", "b")], dropout=0.5)
    return Tokenizer(model, truncation=Truncation(4))


def test_numpy_integers_do_what_ints_do(tiny):
    def run(number):
        truncation = Truncation(number(5), number(1))
        padding = Padding(number(6), number(4), pad_id=number(1), pad_type_id=number(2))
        tokenizer = tiny.replace(truncation=truncation, padding=padding)
        ids = {"bos_id": number(7), "eos_id": number(8), "dropout_seed": number(3)}
        trained = tiny.train(trainers.BpeTrainer(vocab_size=number(3)), ["abba"])
        canine = Tokenizer.canine(hash_size=number(200))
        saved = [each.to_json() for each in (tokenizer, trained, canine)]
        return fields(tokenizer.encode("ab" * 9, **ids)), tiny.id_to_token(number(2)), saved

    assert run(np.uint8) == run(int)


def test_a_vocabulary_made_with_numpy_is_used_and_saved():
    pieces, scores = np.array(["a", "b", "ab"]), np.array([-1, -1, -2.5], np.float32)
    tokenizer = Tokenizer(models.Unigram(list(zip(pieces, scores, strict=True))))
    tokenizer = tokenizer.add_tokens(np.array(["<x>"]))
    reference = tokenizers.Tokenizer.from_str(tokenizer.to_json())
    assert tokenizer.encode("ab<x>").ids == reference.encode("ab<x>").ids == [0, 1, 3]


def test_changing_the_callers_vocabulary_leaves_the_tokenizer_alone():
    vocab = {"tea": 0}
    tokenizer = Tokenizer(models.WordLevel(vocab))
    vocab["tea"] = 5
    assert tokenizer.token_to_id("tea") == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.encode("a", truncation=True), "truncation must be a Truncation"),
        (lambda t: t.encode("a", truncation=False), "truncation must be a Truncation"),
        (lambda t: t.encode("a", padding="longest"), "padding must be a Padding"),
        (lambda t: t.encode("a", dropout_seed=0.5), "dropout_seed must be an integer"),
        (lambda t: t.encode("a", padding=Padding(pad_token=0)), "pad_token must be a str"),
        (lambda t: t.encode_batch([("a", "b", "a")]), r"inputs\[0\]: a tuple is a pair"),
        (lambda t: t.id_to_token("a"), "id must be an integer"),
    ],
)
def test_a_wrong_option_is_named(tiny, call, message):
    with pytest.raises(InputError, match=message):
        call(tiny)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ({"model": "gpt2"}, "model cannot take"),
        ({"normaliser": None}, "no 'normaliser'"),
        ({"normalizer": tokenizers.normalizers.NFC()}, "cannot take a tokenizers.normalizers.NFC"),
        ({"decoder": pre_tokenizers.ByteLevel()}, "decoder cannot take"),
        ({"pre_tokenizer": pre_tokenizers.Sequence([normalizers.NFC()])}, r"pretokenizers\[0\]"),
        ({"post_processor": processors.BertProcessing(("a", None), ("b", 1))}, r"sep\[1\]"),
        ({"model": models.Unigram([("a", -1.0)], -1)}, "unk_id"),
        ({"added_tokens": [tokenizers.AddedToken("<x>")]}, "cannot take a tokenizers.AddedToken"),
        ({"added_tokens": [AddedToken("\ud800", special=True)]}, "surrogates"),
    ],
)
def test_a_stage_built_in_code_is_checked_as_one_in_a_file_is(tiny, stages, message):
    with pytest.raises(LoadError, match=message):
        tiny.replace(**stages)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: normalizers.Replace("a", "b"), '{"String": text}'),
        (lambda: models.BPE("vocab.json", "merges.txt"), "must map tokens to ids"),
        (lambda: processors.TemplateProcessing("$A", "$A $B", []), "TemplateProcessing.parse"),
        (lambda: Tokenizer.from_json({}), "str or bytes"),
    ],
)
def test_the_references_way_of_building_is_answered_with_ours(build, message):
    with pytest.raises(LoadError, match=message):
        build()


def test_an_empty_token_is_not_taken_for_one_that_the_files_do_not_name():
    whisper = Tokenizer.from_json(family_json("whisper"))
    assert whisper.token_to_id("") is not None
    assert whisper.eos_ids == []
    with pytest.raises(InputError, match="no padding token"):
        whisper.encode("tea", padding=Padding(8))
