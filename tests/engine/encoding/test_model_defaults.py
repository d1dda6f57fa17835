"""A model's config gives the same defaults as it does in `transformers`."""

import json
import pickle

import pytest
import tokenizers
from transformers import AutoTokenizer

from tests.engine.formats.samples import tiktoken_file
from tests.server.support import END, byte_model
from tokenwire.engine import AddedToken, LoadError, Padding, Tokenizer, Truncation
from tokenwire.engine.trainers import BpeTrainer

TEXTS = ["x", "x y z w"]
SPELT = [*b"<end>"]


def configured(folder, stored_side=None, **settings):
    path = byte_model(folder) / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"pad_token": "<pad>"} | settings))
    if stored_side:
        stored = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        stored.enable_truncation(2, direction=stored_side)
        stored.enable_padding(direction=stored_side, pad_id=END + 1, pad_token="<pad>")
        stored.save(str(folder / "tokenizer.json"))
    return Tokenizer.from_pretrained(folder)


@pytest.mark.parametrize("stored_side", [None, "left", "right"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"padding_side": "left"}, {"padding_side": "right", "truncation_side": "left"}],
    ids=str,
)
def test_the_sides_are_those_of_transformers(tmp_path, stored_side, settings):
    ours = configured(tmp_path, stored_side, **settings)
    ours.save_pretrained(tmp_path / "saved")
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    expected = theirs(TEXTS, padding=True, truncation=True, max_length=3)["input_ids"]
    for each in (
        ours,
        Tokenizer.from_pretrained(tmp_path / "saved"),
        pickle.loads(pickle.dumps(ours)),
    ):
        assert each.encode_padded(TEXTS, truncation=Truncation(3)).ids.tolist() == expected


@pytest.mark.parametrize("stored_side", [None, "right"])
@pytest.mark.parametrize(
    "kind", ["CohereTokenizer", "GemmaTokenizer", "Qwen2Tokenizer", "PreTrainedTokenizerFast"]
)
def test_a_class_may_imply_the_side_for_padding(tmp_path, kind, stored_side):
    mask = configured(tmp_path, stored_side, tokenizer_class=kind).encode_padded(TEXTS)[1]
    assert ("right", "left")[mask[0, -1]] == AutoTokenizer.from_pretrained(tmp_path).padding_side


@pytest.mark.parametrize("model_type", ["gemma3n", "cohere2", "qwen2"])
def test_a_model_type_may_imply_the_side_for_padding(tmp_path, model_type):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    mask = configured(tmp_path).encode_padded(TEXTS)[1]
    assert ("right", "left")[mask[0, -1]] == AutoTokenizer.from_pretrained(tmp_path).padding_side


def test_the_callers_side_comes_first(tmp_path):
    ours = configured(tmp_path, padding_side="left", truncation_side="left")
    cut, fill = Truncation(2, direction="right"), Padding(direction="right")
    rows = ours.encode_padded(TEXTS, truncation=cut, padding=fill).ids.tolist()
    assert rows == [[*b"x", END + 1], [*b"x "]]


@pytest.mark.parametrize("key", ["padding_side", "truncation_side", "split_special_tokens"])
def test_a_wrong_setting_is_named(tmp_path, key):
    with pytest.raises(LoadError, match=rf"tokenizer_config\.json.*\$\.{key}"):
        configured(tmp_path, **{key: "up"})


@pytest.mark.parametrize("asked", [None, False, True])
@pytest.mark.parametrize("setting", [False, True])
def test_every_method_splits_special_tokens_as_transformers_does(tmp_path, setting, asked):
    ours = configured(tmp_path, split_special_tokens=setting)
    option = {} if asked is None else {"split_special_tokens": asked}
    ids = AutoTokenizer.from_pretrained(tmp_path)("<end>", **option)["input_ids"]
    assert ids == (SPELT if option.get("split_special_tokens", setting) else [END])

    assert ours.encode("<end>", **option).ids == list(ours.encode_ids("<end>", **option)) == ids
    assert ours.encode(["<end>"], ["<end>"], **option).ids == ids * 2
    assert ours.encode_batch([("<end>", "<end>")], **option)[0].ids == ids * 2
    assert list(ours.encode_flat(["<end>"], **option)[0]) == ids
    assert ours.encode_padded(["<end>"], **option).ids.tolist() == [ids]
    assert ours.count_tokens(["<end>"], **option) == [len(ids)]
    chunks = ours.chunk("<end> <end>", 5, **option)
    assert [each.token_count for each in chunks] == ([5, 5] if ids == SPELT else [3])
    # Unlike in `transformers`, the template's own token stays a token.
    chat, prompt = [{"role": "user", "content": "<end>"}], [*b"user:", *ids, END, *b"bot:"]
    option["sanitize_control_tokens"] = False
    assert list(ours.encode_chat(chat, **option)) == prompt
    assert list(ours.render_chat(chat, **option).ids) == prompt


def test_a_changed_tokenizer_keeps_the_settings_and_its_fingerprint_shows_them(tmp_path):
    plain, splitting = (
        configured(tmp_path, split_special_tokens=on).add_tokens(["<new>"]) for on in (False, True)
    )
    assert (plain.encode("<end>").ids, splitting.encode("<end>").ids) == ([END], SPELT)
    assert plain.fingerprint != splitting.fingerprint


def test_a_special_token_that_the_user_adds_is_found_unless_a_config_splits_it(tmp_path):
    (tmp_path / "ranks.tiktoken").write_bytes(tiktoken_file())
    lone = Tokenizer.from_file(
        tmp_path / "ranks.tiktoken", pattern=r" ?\S+", special_tokens={"<end>": 261}
    )
    cup = AddedToken("<cup>", special=True)
    for same in lone, lone.add_tokens(["<cup>"]), lone.replace(added_tokens=lone.added_tokens):
        assert same.encode("<end>").tokens == [*"<end>"]
    trained = lone.train(BpeTrainer(vocab_size=300, special_tokens=["<cup>"]), ["tea"])
    for changed in lone.add_tokens([cup]), trained:
        changed.save_pretrained(tmp_path / "saved")
        for each in changed, Tokenizer.from_pretrained(tmp_path / "saved"):
            assert each.encode("<cup>").tokens == ["<cup>"]

    splitting = configured(tmp_path / "model", split_special_tokens=True)
    assert splitting.add_tokens([cup]).encode("<cup>").tokens == [*"<cup>"]
