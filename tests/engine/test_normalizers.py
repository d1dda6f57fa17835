import pickle
import random
from itertools import product

import msgspec
import pytest

from tests.engine.text.reference import (
    assert_same_as_reference,
    random_texts,
    real_charsmap,
    run,
    words,
)
from tests.engine.text.stages import OTHER_NORMALIZERS, REWRITERS
from tokenwire.engine import LoadError
from tokenwire.engine import normalizers as n
from tokenwire.engine._text.piece import Piece


@pytest.mark.parametrize("name", REWRITERS)
def test_rewriter_gives_the_text_and_spans_of_the_reference(name):
    count = 250 if name.startswith("Bert(") else 1500
    assert_same_as_reference(random_texts(name, count), REWRITERS[name]())


@pytest.mark.parametrize(
    "normalizer",
    [
        *OTHER_NORMALIZERS,
        n.Prepend(""),
        n.Replace({"String": ""}, "-"),
        n.Sequence([n.Strip(), n.Replace({"Regex": "^"}, ">")]),
    ],
    ids=ascii,
)
def test_normalizer_gives_the_text_and_spans_of_the_reference(normalizer):
    assert_same_as_reference(random_texts(1, 200), normalizer)


@pytest.mark.parametrize("name", REWRITERS)
def test_clusters_can_be_rewritten_one_by_one(name):
    for op, text in product(REWRITERS[name]()._ops(), random_texts(name, 300)):
        cuts = [
            at
            for at in range(1, len(text))
            if text[at] not in op.binds_previous and text[at - 1] not in op.binds_next
        ]
        joined, joined_sources = "", []
        for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
            new, sources = op.rewrite(text[start:end])
            if end - start == 1 and text[start] not in op.changed:
                assert new == text[start]
            joined += new
            joined_sources += [start + source for source in sources]
        whole, whole_sources = op.rewrite(text)
        assert whole == joined
        assert list(whole_sources) == joined_sources or text[0] in op.binds_previous


@pytest.mark.parametrize("name", [name for name in REWRITERS if "odd" not in name])
def test_ordinary_characters_do_not_bind(name):
    ordinary = "".join(map(chr, range(0x20, 0x7F))) + "\n\t世界。かがカー가각éñậЙяαकب"
    for op in REWRITERS[name]()._ops():
        assert [char for char in ordinary if char in op.binds_previous | op.binds_next] == []


@pytest.mark.parametrize(
    ("normalizer", "text", "expected"),
    [
        (n.Lowercase(), "ΟΔΟΣ İ", "οδοσ i\u0307"),
        (n.NFKC(), "㋿ 🄬 ꟲ", "㋿ R ꟲ"),
        (n.NFC(), "\U00011935\U00011930", "\U00011935\U00011930"),
        (n.Strip(), "\x1c a \x85", "\x1c a"),
        (n.StripAccents(), "क\u093e", "क"),
        (n.BertNormalizer(), "\ue000\u0378", "\u0378"),
    ],
)
def test_unicode_is_that_of_the_reference_and_not_of_python(normalizer, text, expected):
    assert words(normalizer, text) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\r\nb", "a b"),
        ("²\u0301", "2"),
        ("\xa0\u0301x", " x"),
        ("ａ\u0301", "a"),
        ("™\ufe0f", "TM\ufe0f"),
        ("ª\u200d", "a"),
        ("e\u0301", "é"),
        ("👩\u200d🔬", "👩 🔬"),
    ],
)
def test_precompiled_replaces_a_short_grapheme_whole(text, expected):
    assert words(n.Precompiled(real_charsmap()), text) == [expected]


def test_precompiled_forgets_a_deletion_at_the_start():
    (piece,) = run(n.Precompiled(real_charsmap()), [Piece.of("\x01\x02ab")])
    assert (piece.text, piece.origin(0, 2)) == ("ab", (0, 2))


def test_text_put_before_the_first_character_survives_the_next_normalizer():
    # The reference panics here.
    sequence = n.Sequence([n.Replace({"Regex": "^"}, "X"), n.Lowercase()])
    (piece,) = run(sequence, [Piece.of("AB")])
    assert (piece.text, piece.origin(0, 1), piece.origin(1, 3)) == ("xab", (0, 0), (0, 2))


@pytest.mark.parametrize("name", ["NFC", "NFKD", "BertNormalizer", "Precompiled"])
@pytest.mark.parametrize("unit", ["\u0301\u0323", "\u094d", "\u0600", "\u1100", "©\u200d"])
def test_one_very_long_cluster_is_rewritten(name, unit):
    assert_same_as_reference(["क" + unit * 5000 + "\n"], REWRITERS[name]())


def test_strip_passes_over_a_long_inner_run_of_spaces():
    text = "a" + " " * 300_000 + "b"
    assert words(n.Strip(), f" {text} ") == [text]


def test_every_normalizer_survives_saving_and_pickling():
    sequence = n.Sequence([*(make() for make in REWRITERS.values()), *OTHER_NORMALIZERS])
    assert msgspec.json.decode(msgspec.json.encode(sequence), type=n.Normalizer) == sequence
    assert pickle.loads(pickle.dumps(sequence)) == sequence
    assert {type(stage).__name__ for stage in sequence.normalizers} == {*n.__all__} - {"Normalizer"}


@pytest.mark.parametrize("pattern", [{}, {"Glob": "*"}, {"String": "a", "Regex": "a"}])
def test_replace_refuses_a_pattern_of_another_shape(pattern):
    with pytest.raises(LoadError, match="String"):
        n.Replace(pattern, "")


def test_random_sequences_equal_the_reference():
    rng = random.Random(2)
    choices = [*(make() for name, make in REWRITERS.items() if "(" not in name), *OTHER_NORMALIZERS]
    for seed in range(120):
        sequence = n.Sequence(rng.choices(choices, k=rng.randint(2, 4)))
        assert_same_as_reference(random_texts(seed, 20), sequence)
