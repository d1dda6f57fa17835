from itertools import pairwise
from random import Random

import pytest

from tests.engine.families import (
    is_left_to_sweeps,
    loaded,
    loaded_in_reference,
    loaded_on_general_path,
)
from tests.engine.texts import PROSE, awkward
from tests.sweeps import sampled, seeds, sweeping
from tokenwire.engine import Chunk, InputError, Tokenizer


def pieces(text, most, tokenizer=None, **options):
    """CANINE has a token for each character, and two special ones."""
    found = (tokenizer or Tokenizer.canine()).chunk(text, most + 2 * (not tokenizer), **options)
    return [text[start:end] for start, end, _ in found]


@pytest.mark.parametrize("seed", seeds(20, quick=2))
@pytest.mark.parametrize(
    "name",
    sweeping(
        ["gpt2", "llama3", "mistral-style", "bert", "t5", "xlm-roberta"], when=is_left_to_sweeps
    ),
)
def test_every_chunk_fits_and_no_text_is_lost(name, seed):
    random, reference = Random(seed), loaded_in_reference(name)
    for _ in range(12):
        parts = [*random.sample(PROSE, 3), *(awkward(random, ["</s>"], 80) for _ in range(5))]
        text = random.choice(["", " ", "\n\n"]).join(random.sample(parts, 6))
        most = random.choice([40, 64, 200])
        overlap = random.choice([0, 0, 1, 10, most - 6])
        chunks = loaded(name).chunk(text, most, overlap=overlap)
        kept = [False] * len(text)
        for start, end, count in chunks:
            assert len(reference.encode(text[start:end])) == count <= most
            assert text[start:end] == text[start:end].strip() != ""
            kept[start:end] = [True] * (end - start)
        assert all(is_kept or char.isspace() for char, is_kept in zip(text, kept, strict=True))
        for first, second in pairwise(chunks):
            assert first.start < second.start and first.end < second.end
            shared = text[second.start : first.end]
            assert len(reference.encode(shared, add_special_tokens=False)) <= overlap


@pytest.mark.parametrize(
    ("expected", "gaps", "most"),
    [
        (["One.\nTwo.", "Three.\nFour."], ["\n\n"], 20),
        (["One.\r\nTwo.", "Three.\r\nFour."], ["\r\n \r\n"], 24),
        (["One. Two", "Three. Four."], ["\n"], 18),
        (["It is hot.", "Use e.g. tea now"], [" "], 20),
        (['He said "no."', "Then he left"], [" "], 20),
        (["it is hot.", "so we wait"], [" "], 15),
        (["green tea", "and black"], [" "], 9),
        (["请把茶叶放进壶里。", "用热水，泡三分钟"], [""], 14),
        (["彼は「はい。」", "と言って、帰った"], [""], 13),
        (["请把茶叶，", "放进壶里用热水"], [""], 8),
        (["很好的问题.", "再做,决定吧"], [""], 10),
        (["ペンです．", "あれは１．５本"], [""], 11),
        (["a", "100\xa0000"], [" "], 7),
        (["私は", "緑茶が", "大好き"], ["", ""], 4),
        (["abcd", "efgh", "i"], ["", ""], 4),
        (["abc", "e\u0301", "👩\u200d🔬x"], ["", ""], 4),
    ],
)
def test_a_chunk_ends_at_the_best_boundary_in_reach(expected, gaps, most):
    text = "".join(map(str.__add__, expected, [*gaps, ""]))
    assert pieces(f" \n{text}\n", most) == expected


def test_an_overlap_starts_at_a_word_where_there_is_one():
    assert pieces("aa bb cc dd ee", 8, overlap=3) == ["aa bb cc", "cc dd ee"]
    assert pieces("abe\u0301cde", 5, overlap=2) == ["abe\u0301c", "cde"]
    assert pieces("# A\n\nbb cc dd", 6, overlap=3) == ["# A", "bb cc", "cc dd"]
    assert pieces("abcdefg", 4, overlap=1) == ["abcd", "defg"]


def test_stored_truncation_and_the_general_path_change_nothing():
    text = "tea " * 300
    assert loaded("minilm").chunk(text, 512) == [Chunk(0, len(text) - 1, 302)]
    assert loaded_on_general_path("bert").chunk(text, 50) == loaded("bert").chunk(text, 50)


@pytest.mark.parametrize(
    "unit", sampled(["a", " ", "\x01", "a\n\n", "。", "\u0301", ". ", "\n"], every=4)
)
def test_a_million_repeats_are_cut_in_linear_time(unit):
    """Quadratic work here would take hours, so that this ends at all is the test of its cost."""
    text = "x" + unit * 1_000_000 + "x"
    for name in "gpt2", "bert":
        chunks = loaded(name).chunk(text, 500, overlap=20)
        assert (chunks[0].start, chunks[-1].end) == (0, len(text))


@pytest.mark.parametrize(
    ("name", "text", "most", "overlap", "cause"),
    [
        ("bert", "tea", 2, 0, "no room beside 2 special tokens"),
        ("gpt2", "tea", 5, 5, "an overlap of 5"),
        ("gpt2", "tea", 5, -1, "overlap must be"),
        ("gpt2", "tea", 1.5, 0, "max_tokens must be"),
        ("gpt2", b"tea", 5, 0, "must be a str"),
        ("gpt2", "tea \ud800", 5, 0, "surrogate at index 4"),
        ("gpt2", "a 🍵", 1, 0, "character at index 2"),
    ],
)
def test_what_cannot_be_cut_says_why(name, text, most, overlap, cause):
    with pytest.raises(InputError, match=cause):
        loaded(name).chunk(text, most, overlap=overlap)


def test_white_space_has_no_chunks():
    assert loaded("gpt2").chunk("", 5) == loaded("gpt2").chunk(" \n\u3000", 5) == []
