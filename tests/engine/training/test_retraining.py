"""What a trained tokenizer keeps of the one that it came from."""

import pytest
import tokenizers

from tests.engine.training.samples import LINES, split_on_spaces
from tests.hub import tokenizer_file
from tokenwire.engine import (
    AddedToken,
    Padding,
    Tokenizer,
    TrainingError,
    Truncation,
    models,
    processors,
)
from tokenwire.engine.trainers import BpeTrainer, UnigramTrainer, WordLevelTrainer, WordPieceTrainer

TEMPLATE = processors.TemplateProcessing.parse("<s> $A", "<s> $A <s> $B", {"<s>": 1})


def old(**stages):
    return split_on_spaces(models.WordLevel({"?": 0, "<s>": 1, "<pad>": 2}, "?"), **stages)


@pytest.mark.parametrize(
    ("trainer", "model"),
    [
        (BpeTrainer, models.BPE),
        (WordPieceTrainer, models.WordPiece),
        (WordLevelTrainer, models.WordLevel),
        (UnigramTrainer, models.Unigram),
    ],
)
def test_a_trainer_sets_the_kind_of_model_and_the_unknown_token_carries_over(trainer, model):
    trained = old().train(trainer(), ["tea tea tea"])
    assert type(trained.model) is model
    assert trained.encode("tea x").ids == [trained.token_to_id("tea"), trained.token_to_id("?")]


def test_a_model_of_the_same_kind_keeps_its_settings():
    bpe = split_on_spaces(models.BPE(dropout=0.5, ignore_merges=True)).train(BpeTrainer(), ["a"])
    wordpiece = split_on_spaces(models.WordPiece(max_input_chars_per_word=7))
    assert (bpe.model.dropout, bpe.model.ignore_merges) == (0.5, True)
    assert wordpiece.train(WordPieceTrainer(), ["a"]).model.max_input_chars_per_word == 7


@pytest.mark.parametrize("trainer", [BpeTrainer, UnigramTrainer])
def test_byte_fallback_still_has_its_bytes(trainer):
    base = split_on_spaces(models.BPE(unk_token="<unk>", byte_fallback=True))
    trained = base.train(trainer(), ["tea"])
    assert trained.encode("é").tokens == ["<0xC3>", "<0xA9>"]
    assert trained.special_tokens == {}


def test_added_tokens_keep_their_options_under_new_ids():
    base = old(added_tokens=[AddedToken("<s>", lstrip=True), AddedToken("chai", single_word=True)])
    trainer = BpeTrainer(special_tokens=["?", AddedToken("<m>", rstrip=True), "<s>"])
    trained = base.train(trainer, ["ab"])
    assert trained.added_tokens == (
        AddedToken("?", special=True),
        AddedToken("<m>", special=True, rstrip=True, normalized=True),
        AddedToken("<s>", special=True, lstrip=True, normalized=True),
        AddedToken("chai", single_word=True),
    )
    assert trained.encode("<s> ab chai").ids == [2, 5, 6]


def test_the_post_processor_and_padding_are_rebound_by_token_text():
    base = old(post_processor=TEMPLATE, padding=Padding(4, pad_id=2), truncation=Truncation(9))
    trained = base.train(WordLevelTrainer(special_tokens=["<pad>", "?", "<s>"]), ["tea"])
    assert trained.encode("tea", use_file_settings=True).ids == [2, 3, 0, 0]
    assert trained.truncation == Truncation(9, direction="right")


@pytest.mark.parametrize(
    ("stages", "named"),
    [
        ({"post_processor": TEMPLATE}, "'<s>'"),
        ({"padding": Padding(pad_id=2)}, "'<pad>'"),
        ({"padding": Padding(pad_id=77)}, "77"),
    ],
)
def test_a_missing_token_is_named_and_nothing_changes(stages, named):
    base = old(**stages)
    before = base.to_json()
    with pytest.raises(TrainingError, match=named):
        base.train(WordLevelTrainer(), ["tea"])
    assert base.to_json() == before


@pytest.mark.parametrize(
    ("name", "trainer"),
    [("roberta", BpeTrainer), ("minilm", WordPieceTrainer), ("t5", UnigramTrainer)],
)
def test_a_retrained_real_tokenizer_gives_the_same_ids_in_the_reference(name, trainer):
    base = Tokenizer.from_file(tokenizer_file(name))
    trained = base.train(trainer(vocab_size=300), LINES[:200])
    loaded = tokenizers.Tokenizer.from_str(trained.to_json())
    assert trained.special_tokens.keys() == base.special_tokens.keys()
    for pair in zip(LINES[200:240], LINES[240:280], strict=True):
        ours, theirs = trained.encode(*pair, use_file_settings=True), loaded.encode(*pair)
        assert ours.ids == theirs.ids
        last = base.encode(*pair, use_file_settings=True).ids[-1]
        assert trained.id_to_token(ours.ids[-1]) == base.id_to_token(last)
