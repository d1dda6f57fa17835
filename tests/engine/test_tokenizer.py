"""A tokenizer as a value: adding to it, copying it and saving it."""

import json
import os
import pickle
import stat

import pytest
import tokenizers

from tests.engine.families import family_json
from tests.engine.paths import fields
from tokenwire.engine import AddedToken, LoadError, Padding, Tokenizer, Truncation, normalizers


@pytest.fixture(scope="module")
def bert():
    return Tokenizer.from_json(family_json("bert"))


@pytest.fixture(scope="module")
def gpt2():
    return Tokenizer.from_json(family_json("gpt2"))


def test_adding_tokens_makes_a_new_tokenizer_with_the_references_ids(bert):
    reference = tokenizers.Tokenizer.from_str(family_json("bert"))
    reference.add_tokens(["+++", "tea", "Matcha"])
    reference.add_tokens(["+++", tokenizers.AddedToken("<y>", lstrip=True)])
    larger = bert.add_tokens(["+++", "tea", "Matcha"])
    larger = larger.add_tokens(["+++", AddedToken("<y>", lstrip=True)])
    text = "Teapot +++ MATCHA  <y>"
    assert fields(larger.encode(text)) == fields(reference.encode(text))
    assert larger.vocab_size == reference.get_vocab_size() == bert.vocab_size + 3
    assert bert.token_to_id("+++") is None


def test_a_files_added_ids_are_renumbered_as_the_reference_does():
    spec = {"model": {"vocab": {"a": 0}}, "added_tokens": [{"id": 50, "content": "<q>"}]}
    assert Tokenizer.from_json(json.dumps(spec)).encode("<q>").ids == [1]


def test_special_text_can_be_encoded_as_plain_text(gpt2):
    assert gpt2.encode("<|endoftext|>").ids == [50256]
    plain = gpt2.encode("<|endoftext|>", split_special_tokens=True)
    assert plain.tokens == ["<", "|", "end", "of", "text", "|", ">"]


def test_a_normalized_special_token_is_skipped_on_decode(bert):
    tokenizer = bert.add_tokens([AddedToken("<END>", special=True, normalized=True)])
    ids = tokenizer.encode_ids("tea <END>", add_special_tokens=False)
    assert tokenizer.decode(ids) == "tea"
    assert tokenizer.decode(ids, skip_special_tokens=False) == "tea <end>"


def test_added_tokens_decode_as_text_unless_they_are_the_models_own_bytes(gpt2):
    tokenizer = gpt2.add_tokens(["čaj", "Öl", "é"])
    assert tokenizer.decode(tokenizer.encode_ids("čaj Öl 长")) == "čaj Öl 长"


def test_replacing_a_stage_leaves_the_original_alone(bert):
    cased = bert.replace(normalizer=normalizers.NFC())
    assert (cased.normalize("Té"), bert.normalize("Té")) == ("Té", "te")
    assert cased.fingerprint != bert.fingerprint
    with pytest.raises(AttributeError):
        bert.normalizer = None


@pytest.mark.parametrize("name", ["gpt2", "minilm", "t5"])
def test_a_pickled_tokenizer_is_the_same_tokenizer(name):
    tokenizer = Tokenizer.from_json(family_json(name))
    copy = pickle.loads(pickle.dumps(tokenizer))
    assert fields(copy.encode("Green tea 茶")) == fields(tokenizer.encode("Green tea 茶"))
    assert (copy.fingerprint, copy.compiled) == (tokenizer.fingerprint, True)


def test_stages_older_than_the_type_field_are_recognised(bert):
    spec = json.loads(family_json("bert"))
    for key in "normalizer", "post_processor", "decoder":
        del spec[key]["type"]
    assert Tokenizer.from_json(json.dumps(spec)).to_json() == bert.to_json()


def test_settings_made_in_code_are_saved(bert, tmp_path):
    settings = {"truncation": Truncation(6, 1, "only_first", "left"), "padding": Padding(None, 8)}
    bert.replace(**settings).save(tmp_path / "t.json")
    expected = tokenizers.Tokenizer.from_file(str(tmp_path / "t.json")).encode("a b c d e f")
    assert expected.tokens == ["[CLS]", *"cdef", "[SEP]", "[PAD]", "[PAD]"]
    again = Tokenizer.from_file(tmp_path / "t.json")
    assert fields(again.encode("a b c d e f", use_file_settings=True)) == fields(expected)


def test_saving_keeps_the_permissions_of_the_file(bert, tmp_path):
    path = tmp_path / "t.json"
    path.touch()
    path.chmod(0o640)
    bert.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert path.read_text() == bert.to_json()


def test_a_failed_save_leaves_the_old_file_and_nothing_else(bert, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "t.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(LoadError, match="No space left"):
        bert.save(path)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "old")]
