"""Tests what each trainer learns, on small examples and in comparison with `tokenizers`."""

import json
import math
import random

import pytest
import tokenizers

from tests.engine.training.samples import LINES, UNSEEN, split_on_spaces
from tests.sweeps import sampled
from tokenwire.engine import InputError, Tokenizer, TrainingError, models, pre_tokenizers, trainers
from tokenwire.engine._training.lattice import LONGEST_WORD, Lattice
from tokenwire.engine.trainers import BpeTrainer, UnigramTrainer, WordLevelTrainer, WordPieceTrainer

TRAINERS = [BpeTrainer, WordPieceTrainer, WordLevelTrainer, UnigramTrainer]


def train_both(base, name, texts, **options):
    theirs = tokenizers.Tokenizer.from_str(base.to_json())
    trainer = getattr(tokenizers.trainers, name)(show_progress=False, **options)
    theirs.train_from_iterator(texts, trainer)
    return base.train(getattr(trainers, name)(**options), texts), theirs


def learnt(trainer, *texts):
    return list(split_on_spaces().train(trainer, texts).model.vocab)


@pytest.mark.parametrize("seed", range(30))
def test_bpe_learns_the_references_merges_through_overlaps_and_ties(seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices("aab世", k=rng.randint(1, 14))) for _ in range(rng.randint(1, 40))]
    ours, theirs = train_both(
        split_on_spaces(),
        "BpeTrainer",
        rng.choices(words, k=80),
        vocab_size=rng.randint(6, 80),
        min_frequency=rng.randint(0, 5),
        special_tokens=["<s>"],
        initial_alphabet=["z"],
    )
    assert ours.get_vocab() == theirs.get_vocab()
    assert json.loads(ours.to_json())["model"] == json.loads(theirs.to_str())["model"]


def test_wordlevel_learns_the_references_words():
    ours, theirs = train_both(
        split_on_spaces(models.WordLevel()),
        "WordLevelTrainer",
        LINES,
        vocab_size=900,
        min_frequency=3,
        special_tokens=["[UNK]"],
    )
    assert ours.get_vocab() == theirs.get_vocab()


@pytest.mark.parametrize(
    ("model", "name", "options"),
    sampled(
        [
            (models.BPE(unk_token="[UNK]"), "BpeTrainer", {"end_of_word_suffix": "</w>"}),
            (models.WordPiece(), "WordPieceTrainer", {}),
            (models.Unigram([("[UNK]", 0.0)], 0), "UnigramTrainer", {"unk_token": "[UNK]"}),
        ],
        every=3,
    ),
)
def test_unseen_text_takes_as_few_tokens_and_the_reference_gives_our_ids(model, name, options):
    base = Tokenizer(model, pre_tokenizer=pre_tokenizers.Metaspace())
    ours, theirs = train_both(
        base, name, LINES, vocab_size=600, special_tokens=["[UNK]"], **options
    )
    ids = [ours.encode(line).ids for line in UNSEEN]
    loaded = tokenizers.Tokenizer.from_str(ours.to_json())
    assert ours.vocab_size == 600
    assert ids == [encoding.ids for encoding in loaded.encode_batch(UNSEEN)]
    assert sum(map(len, ids)) <= 1.01 * sum(map(len, theirs.encode_batch(UNSEEN)))


@pytest.mark.parametrize(("lines", "size"), sampled([(300, 500), (1500, 1000)], every=2))
def test_unigram_keeps_short_pieces_when_most_words_would_fit_whole(lines, size):
    base = Tokenizer(models.Unigram(), pre_tokenizer=pre_tokenizers.Metaspace())
    ours, theirs = train_both(
        base, "UnigramTrainer", LINES[:lines], vocab_size=size, unk_token="?!"
    )
    assert sum(map(len, ours.encode_batch(UNSEEN))) <= 1.01 * sum(
        map(len, theirs.encode_batch(UNSEEN))
    )


def test_affixes_mark_where_in_its_word_a_token_stands():
    trainer = BpeTrainer(continuing_subword_prefix="@", end_of_word_suffix="$")
    trained = split_on_spaces().train(trainer, ["abc abc abd a"])
    assert trained.model.merges == [("a", "@b"), ("ab", "@c$"), ("ab", "@d$")]
    assert trained.encode("abc a").tokens == ["abc$", "a$"]


def test_text_that_looks_like_the_prefix_is_learnt_like_any_other():
    words = ["#" * length + tail for length in range(1, 7) for tail in ("", "a")]
    trained = split_on_spaces().train(WordPieceTrainer(), words)
    assert [trained.encode(word).tokens for word in words] == [[word] for word in words]


def test_the_alphabet_keeps_its_initial_characters_and_then_the_commonest():
    trainer = BpeTrainer(limit_alphabet=3, initial_alphabet="z")
    assert learnt(trainer, "c c c b b a") == ["b", "c", "z"]


@pytest.mark.parametrize("limit", [1, 2, 3, 5])
def test_no_token_covers_more_than_the_longest_allowed(limit):
    merged = learnt(WordPieceTrainer(max_token_length=limit), *LINES[:99])
    pieces = learnt(UnigramTrainer(max_piece_length=limit), *LINES[:99])
    assert max(len(token.removeprefix("##")) for token in merged if token != "[UNK]") == limit
    assert max(len(piece) for piece, _ in pieces) == limit


def test_unigram_keeps_every_character_and_finds_the_parts_of_words():
    texts = [stem + end for stem in ("walk", "jump", "climb", "pour") for end in ("ing", "ed", "")]
    trainer = UnigramTrainer(vocab_size=23, initial_alphabet="é")
    trained = split_on_spaces().train(trainer, texts)
    assert set(trained.get_vocab()) == {
        *"".join(texts),
        *("é", "walk", "jump", "climb", "pour", "ing"),
    }


def test_a_lattice_shares_a_word_among_its_paths_by_their_probability():
    expected = [0.0] * 3
    scores = [math.log(0.5), math.log(0.2), math.log(0.3)]
    Lattice("ab", {"a": 0, "b": 1, "ab": 2}, 2).add_expected(scores, 8, expected)
    assert expected == pytest.approx([2, 2, 6])


def test_a_long_unlikely_word_does_not_underflow():
    expected = [0.0, 0.0]
    Lattice("a" * LONGEST_WORD, {"a": 0, "aa": 1}, 2).add_expected([-30, -60], 1, expected)
    assert expected[0] + 2 * expected[1] == pytest.approx(LONGEST_WORD)


def test_one_huge_word_is_merged_by_halves():
    assert learnt(BpeTrainer(), "=" * 2**17) == ["=" * 2**power for power in range(18)]


def test_unigram_learns_from_one_huge_word():
    pieces = learnt(UnigramTrainer(vocab_size=2), "=" * 2**17)
    assert [piece[:2] for piece, _ in pieces] == ["==", "="]


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_special_token_in_the_corpus_has_one_id(trainer):
    options = trainer(special_tokens=["<unk>", "x", "<unk>"])
    trained = split_on_spaces().train(options, ["<unk> x <unk> y"])
    assert trained.special_tokens == {"<unk>": 0, "x": 1}
    assert sorted(trained.get_vocab().values()) == list(range(len(trained.model.vocab)))


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_vocabulary_too_small_for_what_it_must_hold_is_refused(trainer):
    with pytest.raises(TrainingError, match="a vocabulary of 1 is too small"):
        learnt(trainer(vocab_size=1, special_tokens=["<s>", "</s>"]), "abc")


@pytest.mark.parametrize(
    ("trainer", "name", "value"),
    [
        (BpeTrainer, "vocab_size", 0),
        (BpeTrainer, "special_tokens", "<s>"),
        (BpeTrainer, "special_tokens", {"<s>", "</s>"}),
        (BpeTrainer, "special_tokens", [""]),
        (BpeTrainer, "initial_alphabet", ["ab"]),
        (BpeTrainer, "limit_alphabet", -1),
        (WordPieceTrainer, "max_token_length", 0),
        (WordLevelTrainer, "min_frequency", "2"),
        (UnigramTrainer, "shrinking_factor", 1.0),
        (UnigramTrainer, "n_sub_iterations", 0),
    ],
)
def test_a_bad_option_is_named(trainer, name, value):
    with pytest.raises(InputError, match=name):
        trainer(**{name: value})
