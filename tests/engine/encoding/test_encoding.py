"""Truncation, padding, offsets and the look-ups of an Encoding."""

import json
import pickle
from random import Random

import pytest
import tokenizers

from tests.engine.families import family_json, loaded
from tests.engine.paths import FIELDS, fields
from tests.engine.random_specs import random_spec
from tests.engine.texts import awkward
from tokenwire.engine import Encoding, InputError, Padding, Tokenizer, Truncation, processors
from tokenwire.engine.unstable import overflow_size

NAMES = ["bert", "roberta", "gpt2", "smollm2", "t5"]


@pytest.fixture(scope="module")
def real():
    return {name: loaded(name) for name in NAMES}


@pytest.fixture(scope="module")
def references():
    return {name: tokenizers.Tokenizer.from_str(family_json(name)) for name in NAMES}


@pytest.fixture
def bert(real):
    return real["bert"]


def words(random):
    return " ".join(random.choices(["tea", "is", "hot", "é", "teapots"], k=random.randrange(9)))


# Our words for each cause of a refusal, and those of the reference's error or panic.
CAUSES = {
    "truncation.stride": "stride",
    "not a pair": "Second sequence not provided",
    "other sequence": "too short",
}


def assert_the_reference_cannot_truncate(reference, inputs, cut, refusal):
    reference.enable_truncation(**vars(cut) | {"direction": cut.direction or "right"})
    if "no room" in str(refusal):
        # This is a documented difference: the reference exceeds the limit, or drops all the input.
        assert cut.max_length <= reference.num_special_tokens_to_add(len(inputs) == 2)
        encoding = reference.encode(*inputs)
        assert sum(encoding.attention_mask) > cut.max_length or all(encoding.special_tokens_mask)
        return
    (cause,) = (theirs for ours, theirs in CAUSES.items() if ours in str(refusal))
    with pytest.raises(BaseException, match=cause):  # A panic is not an Exception.
        reference.encode(*inputs)


@pytest.mark.parametrize("seed", range(60))
def test_truncation_and_padding_equal_the_reference(seed, real, references):
    random = Random(seed)
    name = random.choice(NAMES)
    ours, reference = real[name], references[name]
    sides = ["left", "right"]
    strategy = random.choice(["longest_first", "longest_first", "only_first", "only_second"])
    cut = Truncation(random.randint(7, 16), random.randrange(3), strategy, random.choice(sides))
    pad = Padding(random.choice([None, 3, 20]), random.choice([0, 8]), random.choice(sides), 5, 2)
    reference.enable_truncation(**vars(cut))
    reference.enable_padding(**vars(pad) | {"pad_token": ours.id_to_token(5)})
    inputs = []
    while len(inputs) < 6:
        item = random.choice([words(random), (words(random), words(random))])
        try:
            ours.encode_batch([item], truncation=cut)
        except InputError as refusal:
            texts = [item] if isinstance(item, str) else item
            assert_the_reference_cannot_truncate(reference, texts, cut, refusal)
        else:
            inputs.append(item)
    # The reference's windows can disagree with its first about types and sequences.
    agreed = [name for name in FIELDS if name not in ("type_ids", "sequence_ids")]
    encodings = ours.encode_batch(inputs, truncation=cut, padding=pad)
    for got, expected in zip(encodings, reference.encode_batch(inputs), strict=True):
        assert fields(got) == fields(expected)
        windows = [fields(window, agreed) for window in got.overflowing]
        assert windows == [fields(window, agreed) for window in expected.overflowing]
        assert got.truncated == bool(windows)
        assert overflow_size(got) == (len(windows), sum(map(len, got.overflowing)))


@pytest.mark.parametrize("seed", range(20))
def test_overflow_comes_in_the_order_of_the_reference_under_any_processor(seed):
    spec = random_spec(Random(seed)) | {"added_tokens": [], "normalizer": None}
    spec["pre_tokenizer"] = {"type": "WhitespaceSplit"}
    spec["model"] = {"vocab": {c: i for i, c in enumerate("abcdefgh")}, "unk_token": "a"}
    spec["truncation"] = {"max_length": 8, "stride": 0, "strategy": "LongestFirst"}
    pair = "a b c d e f g h", "h g f e d c b"
    expected = tokenizers.Tokenizer.from_str(json.dumps(spec)).encode(*pair).overflowing
    got = Tokenizer.from_json(json.dumps(spec)).encode(*pair, use_file_settings=True).overflowing
    assert [window.ids for window in got] == [window.ids for window in expected]


def test_overflow_windows_have_the_types_and_sequences_of_the_first(real):
    for tokenizer in real.values():
        cut = Truncation(len(tokenizer.encode("a", "b c")), strategy="only_second")
        encoding = tokenizer.encode("a", "b c d e", truncation=cut)
        window = encoding.overflowing[0]
        assert (window.type_ids, window.sequence_ids) == (encoding.type_ids, encoding.sequence_ids)


@pytest.mark.parametrize(
    ("inputs", "cut", "cause"),
    [
        (["a b c"], Truncation(1), "no room"),
        (["a b c"], Truncation(2), "no room"),
        (["a b", "c"], Truncation(2), "no room"),
        (["a b c d e f"], Truncation(5, stride=3), "stride"),
        (["a b c d", "w x y z"], Truncation(7, stride=2), "stride"),
        (["a b c d"], Truncation(4, strategy="only_second"), "not a pair"),
        (["a", "w x y z"], Truncation(6, strategy="only_first"), "other sequence"),
    ],
)
def test_truncation_that_cannot_work_names_its_cause(bert, references, inputs, cut, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        bert.encode(*inputs, truncation=cut)
    assert_the_reference_cannot_truncate(references["bert"], inputs, cut, refusal.value)


def test_a_max_length_of_zero_overflows_everything(bert):
    encoding = bert.encode("a b", truncation=Truncation(0), add_special_tokens=False)
    assert (encoding.ids, [each.tokens for each in encoding.overflowing]) == ([], [["a", "b"]])


def test_huge_padding_and_overflow_are_counted_without_being_built(bert):
    options = {"truncation": Truncation(5), "padding": Padding(2_000_000_000)}
    encoding = bert.encode("a " * 30_000, "b " * 30_000, **options)
    assert len(encoding) == 2_000_000_000
    assert overflow_size(encoding) == (30_000**2 - 1, (30_000**2 - 1) * 2_000_000_000)


def test_the_files_settings_apply_only_on_request():
    minilm, long = Tokenizer.from_json(family_json("minilm")), "tea " * 200
    assert len(minilm.encode(long)) == len(minilm.encode_ids(long)) == 202
    assert list(map(len, minilm.encode_batch(["tea", long]))) == [3, 202]
    assert minilm.encode_padded(["tea", long]).ids.shape == (2, 202)
    stored = {"use_file_settings": True}
    assert len(minilm.encode("tea", **stored)) == len(minilm.encode(long, **stored)) == 128
    assert minilm.encode_padded(["tea"], **stored).ids.shape == (1, 128)
    assert len(minilm.encode("tea", padding=Padding(5), **stored)) == 5


def test_padding_finds_its_token_or_says_that_there_is_none(real):
    assert real["roberta"].encode("a", padding=Padding(4)).tokens[-1] == "<pad>"
    assert real["bert"].encode("a", padding=Padding(4)).tokens[-1] == "[PAD]"
    with pytest.raises(InputError, match=r"padding\.pad_id"):
        real["gpt2"].encode("a", padding=Padding(4))


def test_bos_and_eos_replace_the_processor_and_count_towards_the_length(bert):
    a, b = bert.encode_ids("a b", add_special_tokens=False)
    assert bert.encode("a b c", bos_id=7, eos_id=-8, truncation=Truncation(4)).ids == [7, a, b, -8]
    assert bert.encode("a", eos_id=8).special_tokens_mask == [0, 1]
    assert bert.encode("a", bos_id=7, add_special_tokens=False).ids == [a]
    with pytest.raises(InputError, match="pair"):
        bert.encode("a", "b", bos_id=7)


@pytest.mark.parametrize(
    ("unit", "codec", "size"), [("byte", "utf-8", 1), ("utf16", "utf-16-le", 2)]
)
@pytest.mark.parametrize("name", NAMES)
def test_offsets_in_any_unit_cover_the_same_text(real, name, unit, codec, size):
    random = Random(name)
    for _ in range(30):
        texts = [awkward(random) for _ in range(3)]
        for given in texts[0], texts:
            chars, units = real[name].encode(given), real[name].encode(given, offset_unit=unit)
            for word, span, converted in zip(
                chars.word_ids, chars.offsets, units.offsets, strict=True
            ):
                text = given if given is texts[0] else texts[word or 0]
                assert converted == tuple(len(text[:at].encode(codec)) // size for at in span)


def test_look_ups_equal_the_reference(bert):
    pair = "Crème teapots", "a hot  drink"
    ours, theirs = (
        bert.encode(*pair),
        tokenizers.Tokenizer.from_str(family_json("bert")).encode(*pair),
    )
    for index in range(16):
        for name in "token_to_chars", "token_to_word", "token_to_sequence":
            assert getattr(ours, name)(index) == getattr(theirs, name)(index)
        for sequence in 0, 1:
            for name in "word_to_tokens", "char_to_token":
                assert getattr(ours, name)(index, sequence) == getattr(theirs, name)(
                    index, sequence
                )


@pytest.mark.parametrize("given", ["a 🍵 茶の湯  pot", ["teapots", "🍵", "in a", "row"]])
def test_a_character_that_several_tokens_hold_is_the_first_ones(real, given):
    reference = tokenizers.Tokenizer.from_str(family_json("gpt2"))
    ours = real["gpt2"].encode(given)
    theirs = reference.encode(given, is_pretokenized=isinstance(given, list))
    assert [*map(ours.char_to_token, range(16))] == [*map(theirs.char_to_token, range(16))]
    assert ours.char_to_token(-1) is ours.char_to_token(0, 1) is None


@pytest.mark.parametrize("growing", [True, False])
def test_merging_equals_the_reference(real, growing):
    reference = tokenizers.Tokenizer.from_str(family_json("gpt2"))
    reference.enable_truncation(2)
    texts = ["green tea is hot", "", "pour it out"]
    ours = real["gpt2"].encode_batch(texts, truncation=Truncation(2))
    got = Encoding.merge(ours, growing_offsets=growing)
    expected = tokenizers.Encoding.merge(reference.encode_batch(texts), growing_offsets=growing)
    names = "ids", "tokens", "offsets", "word_ids"
    for mine, theirs in zip(
        [got, *got.overflowing], [expected, *expected.overflowing], strict=True
    ):
        assert fields(mine, names) == fields(theirs, names)


def test_a_corpus_of_short_encodings_merges(real):
    merged = Encoding.merge(real["gpt2"].encode_batch(["tea", ""]) * 30_000)
    assert merged.offsets[-1][1] == 3 * 30_000


def test_an_encoding_pickles_without_its_tokenizer(bert):
    encoding = bert.encode("green tea is hot", truncation=Truncation(4))
    pickled = pickle.dumps(encoding)
    assert len(pickled) < 2000
    assert fields(pickle.loads(pickled)) == fields(encoding)
    assert fields(pickle.loads(pickled).overflowing[0]) == fields(encoding.overflowing[0])


def test_a_template_is_built_from_its_short_form(bert):
    template = processors.TemplateProcessing.parse("$A a:b", "$B:1 a:b:2 $A", {"a:b": 9})
    encoding = bert.replace(post_processor=template).encode("x", "y")
    assert (encoding.tokens, encoding.type_ids) == (["y", "a:b", "x"], [1, 2, 0])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda t: t.encode("a\ud800"), "surrogate at index 1"),
        (lambda t: t.encode_ids(b"tea"), "not bytes"),
        (lambda t: t.encode(None), "not NoneType"),
        (lambda t: t.encode("a", ["b"]), "both"),
        (lambda t: t.encode("a", offset_unit="word"), "offset_unit"),
        (lambda t: t.encode("a", bos_id=2**31), "bos_id"),
        (lambda t: t.encode_batch(["a", [3]]), r"inputs\[1\]"),
        (lambda t: t.encode_batch("tea"), "not one str"),
        (lambda t: Truncation(-1), "max_length"),
        (lambda t: Padding(direction="up"), "direction"),
    ],
)
def test_bad_input_is_named(bert, call, cause):
    with pytest.raises(InputError, match=cause):
        call(bert)
