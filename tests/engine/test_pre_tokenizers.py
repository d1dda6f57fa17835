import pickle
import random

import msgspec
import pytest
import tokenizers

from tests.engine.text.reference import assert_same_as_reference, random_texts
from tests.engine.text.stages import OTHER_NORMALIZERS, PRE_TOKENIZERS, REWRITERS
from tokenwire.engine import LoadError
from tokenwire.engine import normalizers as n
from tokenwire.engine import pre_tokenizers as p


@pytest.mark.parametrize("pre_tokenizer", PRE_TOKENIZERS, ids=ascii)
def test_pre_tokenizer_gives_the_words_and_spans_of_the_reference(pre_tokenizer):
    assert_same_as_reference(random_texts(4, 200), pre_tokenizer=pre_tokenizer)


@pytest.mark.sweep
def test_random_pipelines_equal_the_reference():
    rng = random.Random(5)
    normalizers = [*(make() for make in REWRITERS.values()), *OTHER_NORMALIZERS]
    kinds = [getattr(p, name) for name in p.__all__ if name != "PreTokenizer"]
    by_kind = [[stage for stage in PRE_TOKENIZERS if type(stage) is kind] for kind in kinds]
    for seed in range(250):
        normalizer = n.Sequence(rng.choices(normalizers, k=rng.randint(0, 2)))
        stages = [rng.choice(group) for group in rng.choices(by_kind, k=rng.randint(1, 3))]
        assert_same_as_reference(random_texts(seed, 15), normalizer, p.Sequence(stages))


@pytest.mark.parametrize(
    ("fields", "scheme", "split"),
    [
        ({"add_prefix_space": True, "str_rep": "_"}, "always", True),
        ({"add_prefix_space": False}, "never", True),
        ({"add_prefix_space": True, "prepend_scheme": "first"}, "first", True),
        ({"add_prefix_space": None, "split": None}, "always", True),
        ({"prepend_scheme": "first", "split": False}, "first", False),
    ],
)
def test_metaspace_reads_old_forms_and_saves_the_new_one(fields, scheme, split):
    common = {"type": "Metaspace", "replacement": "_"}
    saved = msgspec.to_builtins(msgspec.convert(common | fields, p.PreTokenizer))
    assert saved == common | {"prepend_scheme": scheme, "split": split}


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: p.FixedLength(0), "length"),
        (lambda: p.Split({"Regex": "("}), "unclosed"),
        (lambda: p.Split({"String": " "}, "removed"), "behavior"),
        (lambda: p.Punctuation("Merged"), "behavior"),
        (lambda: p.CharDelimiterSplit("ab"), "delimiter"),
        (lambda: p.Metaspace(""), "replacement"),
        (lambda: p.Metaspace(prepend_scheme="twice"), "prepend_scheme"),
        (lambda: p.Metaspace(prepend_scheme="first", add_prefix_space=False), "add_prefix_space"),
    ],
)
def test_a_bad_stage_is_refused_when_it_is_built(build, cause):
    with pytest.raises(LoadError, match=cause):
        build()


def test_every_pre_tokenizer_survives_saving_and_pickling():
    sequence = p.Sequence(PRE_TOKENIZERS)
    assert msgspec.json.decode(msgspec.json.encode(sequence), type=p.PreTokenizer) == sequence
    assert pickle.loads(pickle.dumps(sequence)) == sequence


def test_the_byte_alphabet_is_that_of_the_reference():
    assert sorted(p.ByteLevel.alphabet()) == sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
