"""The compiled path equals the general path. CI runs this folder under the sanitizers too."""

import json
import signal
from array import array
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from random import Random
from unittest import mock

import pytest
import tokenizers

from tests.engine.families import (
    FAMILIES,
    family_json,
    is_left_to_sweeps,
    loaded,
    loaded_in_reference,
    loaded_on_general_path,
    split,
)
from tests.engine.paths import fields, on_general_path
from tests.engine.random_specs import ADDED, BEHAVIORS, random_pattern, random_spec
from tests.engine.texts import PROSE, awkward
from tests.sweeps import sampled, seeds, sweeping
from tokenwire.engine import (
    AddedToken,
    InputError,
    Tokenizer,
    _kernel,
    models,
    normalizers,
    pre_tokenizers,
)
from tokenwire.engine._encoding.loops import PythonLoops
from tokenwire.engine._packing import replaced, strings
from tokenwire.engine._pipeline.compiled import CompiledPipeline
from tokenwire.engine._template.jinja.steps import PythonSteps
from tokenwire.engine._text.byte_level import BYTE_CHARS
from tokenwire.engine._text.ops import Rewrite
from tokenwire.engine.models._unigram import _as_the_reference_reads


@pytest.fixture(params=["vector", "portable"])
def either_loops(request):
    _kernel.use_vectors(request.param == "vector")
    yield
    _kernel.use_vectors(True)


def compiled_spec(random):
    """Return a random tokenizer that runs in the kernel, and the same one on the general path."""
    while True:
        tokenizer = Tokenizer.from_json(spec := json.dumps(random_spec(random)))
        if isinstance(tokenizer._pipeline, CompiledPipeline):
            return tokenizer, on_general_path(spec)


def maybe_empty(random, depth=2):
    forms = "{}", "{}", "{}", "(?:{})?", "(?:{})??", "(?={})", "(?!{})", r"\b|{}", "{}|(?<=a)"
    return random.choice(forms).format(random_pattern(random, depth))


def assert_same(compiled, general, text):
    assert fields(compiled.encode(text)) == fields(general.encode(text)), text
    assert compiled._pipeline.words(text) == general._pipeline.words(text), text
    assert compiled.normalize(text) == general.normalize(text), text


@pytest.mark.parametrize("name", sweeping(FAMILIES, when=is_left_to_sweeps))
def test_every_common_family_is_compiled_and_equals_the_general_path(name):
    compiled, general = loaded(name), loaded_on_general_path(name)
    assert compiled.compiled, compiled.why_not_compiled
    assert not general.compiled
    random = Random(name)
    for text in *PROSE, *(awkward(random, most=150) for _ in range(10)):
        assert_same(compiled, general, text)


@pytest.mark.parametrize("seed", seeds(30, quick=10))
def test_random_pipelines_equal_the_general_path(seed, either_loops):
    random = Random(seed)
    compiled, general = compiled_spec(random)
    for _ in range(25):
        assert_same(compiled, general, awkward(random, ADDED, most=random.choice([4, 20, 150])))


@pytest.mark.parametrize("seed", seeds(10, quick=4))
def test_any_pattern_cuts_where_a_backtracking_matcher_does(seed, either_loops):
    random, compared = Random(seed), 0
    for _ in range(15):
        stage = split(maybe_empty(random), random.choice(BEHAVIORS), random.random() < 0.5)
        spec = json.dumps({"model": {"type": "WordLevel"}, "pre_tokenizer": stage})
        compiled, general = Tokenizer.from_json(spec), on_general_path(spec)
        compared += compiled.compiled
        for size in 1, 2, 5, 9, 30, 200, 700:
            text = "".join(random.choices("aat eT7 \n茶é.", k=size))
            assert compiled._pipeline.words(text) == general._pipeline.words(text), (stage, text)
    assert compared >= 10


@pytest.mark.parametrize("name", sampled(["llama3", "mistral-style", "bert", "t5"], every=2))
def test_arbitrary_code_points_and_ids_are_safe(name, either_loops):
    # The shared tokenizer would have cached these words while the other kind of loops ran.
    compiled, general = Tokenizer.from_json(family_json(name)), loaded_on_general_path(name)
    random = Random(name)
    planes = [(0, 0x80), (0, 0x800), (0, 0xD800), (0xE000, 0x110000)]
    for size in range(0, 300, 7):
        plane = random.choice(planes)
        text = "".join(chr(random.randrange(*plane)) for _ in range(size))
        assert_same(compiled, general, text)
        ids = [random.randrange(-10, 2 * compiled.vocab_size) for _ in range(size)]
        assert compiled.decode(ids) == general.decode(ids)


@pytest.mark.parametrize("char", "a= ")
@pytest.mark.parametrize("name", ["gpt2", "llama3", "mistral-style", "t5"])
def test_a_million_repeats_encode_as_a_thousand_do(name, char):
    """Quadratic work here would take hours, so finishing at all shows that it is not done."""
    tokenizer = loaded(name)
    long, short = (tokenizer.encode_ids(char * count) for count in (2**20, 2**10))
    assert set(long) == set(short)
    assert tokenizer.decode(long).count(char) >= tokenizer.decode(short).count(char) * 2**10


@pytest.mark.parametrize("seed", seeds(40, quick=10))
def test_splits_in_a_row_cut_as_they_do_one_by_one(seed, either_loops):
    random = Random(seed)
    patterns = [maybe_empty(random, depth=0) for _ in range(3)]
    stages = [split(each, random.choice(BEHAVIORS), random.random() < 0.3) for each in patterns]
    words = {"type": "Sequence", "pretokenizers": stages}
    spec = json.dumps({"model": {"type": "WordLevel"}, "pre_tokenizer": words})
    compiled, general = Tokenizer.from_json(spec), on_general_path(spec)
    for size in 1, 2, 5, 9, 30, 200, 700:
        text = "".join(random.choices("aat eT7 \n茶é.", k=size))
        assert compiled._pipeline.words(text) == general._pipeline.words(text), (stages, text)


@pytest.mark.parametrize("seed", seeds(40, quick=10))
def test_a_word_of_many_windows_merges_as_a_whole(seed):
    random, tokens, merges = Random(seed), ["a", "b"], []
    for _ in range(60):
        # Some tokens grow longer than a window, so that it has to widen.
        left, right = random.choices(tokens[-random.choice([1, 3, 99]) :], k=2)
        if len(left + right) < 1500 and left + right not in tokens:
            merges.append((left, right))
            tokens.append(left + right)
    if seed % 2:
        random.shuffle(merges)
    compiled = Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, merges))
    reference = tokenizers.Tokenizer.from_str(compiled.to_json())
    for pool in "ab", "a", tokens, tokens[-3:]:
        word = "".join(random.choices(pool, k=9000))[:9000]
        ours, theirs = compiled.encode(word), reference.encode(word)
        assert (ours.ids, ours.offsets) == (theirs.ids, theirs.offsets)


@pytest.mark.parametrize(
    "name", sampled(["llama3", "deepseek-split", "mistral-style", "bert", "t5"], every=3)
)
def test_a_text_of_many_stretches_equals_the_reference(name):
    random, special = Random(name), list(loaded(name).special_tokens)[:2]
    text = "".join(awkward(random, most=100) for _ in range(400))
    text += "".join(awkward(random, special) for _ in range(3000)) + " " * 70_000 + "\n tea"
    ours, theirs = loaded(name).encode(text), loaded_in_reference(name).encode(text)
    assert fields(ours) == fields(theirs)


@pytest.mark.parametrize("opening", ["", "\ufeff", "\u200b", "\u0301", "\x01\x02é"])
@pytest.mark.parametrize("name", sweeping(["bert", "xlm-roberta", "qwen"], when=is_left_to_sweeps))
def test_marks_and_deleted_characters_stay_in_the_kernel(name, opening):
    random = Random(name)
    marks = [*map(chr, range(0x300, 0x370)), *"\u200d\u094d\u0915\u1161\ufe0f\x01𝐀"]
    stacks = ("".join(random.choices(marks, k=random.choice([0, 1, 2, 40]))) for _ in range(200))
    text = opening + "".join(random.choice("aé 가🍵\r") + stack for stack in stacks)
    with mock.patch.object(Rewrite, "rewrite", side_effect=AssertionError):
        ours, normalized = fields(loaded(name).encode(text)), loaded(name).normalize(text)
    assert ours == fields(loaded_in_reference(name).encode(text))
    assert normalized == loaded_in_reference(name).normalizer.normalize_str(text)


@pytest.mark.parametrize("behavior", sampled(BEHAVIORS, every=5))
@pytest.mark.parametrize("pattern", ["", r"(?=(\d{3})+(?!\d))", r"\d*", r"\b"])
def test_a_split_at_empty_matches_is_compiled(pattern, behavior):
    text = "In 2026 it took 1234567 cups of 茶, 12 a day."
    for invert in False, True:
        stage = split(pattern, behavior, invert)
        spec = json.dumps(json.loads(family_json("bert")) | {"pre_tokenizer": stage})
        ours, theirs = Tokenizer.from_json(spec), tokenizers.Tokenizer.from_str(spec)
        assert ours.compiled
        assert fields(ours.encode(text)) == fields(theirs.encode(text))


@pytest.mark.parametrize("fuse_unk", [False, True])
def test_unknown_characters_stay_in_the_kernel(fuse_unk):
    vocab = {"?": 0, "a": 1, "aa": 2}
    tokenizer = Tokenizer(models.BPE(vocab, ["a a"], unk_token="?", fuse_unk=fuse_unk))
    with mock.patch.object(models.BPE, "_tokenize", side_effect=AssertionError):
        assert tokenizer.encode("aa茶x?éa").ids == [2, *[0] * (3 if fuse_unk else 4), 1]


@pytest.mark.parametrize("text", ["\x04", "→\x04←★!\x06\x04", "\x04" + "→←★☆♥" * 300, "a\x04 b"])
def test_characters_that_the_model_drops_stay_in_the_kernel(text):
    with mock.patch.object(models.BPE, "_tokenize", side_effect=AssertionError):
        ours = fields(loaded("smollm2").encode(text))
    assert ours == fields(loaded_in_reference("smollm2").encode(text))


def test_a_token_of_any_bytes_is_not_mistaken_for_an_added_one():
    # In the kernel an added token is a word: 0xFE and its id.
    chars = [BYTE_CHARS[byte] for byte in b"\xfe" + (260).to_bytes(4, "little")]
    heads = list(accumulate(chars))
    vocab = {token: id for id, token in enumerate([*BYTE_CHARS, *heads[1:]])}
    model = models.BPE(vocab, list(zip(heads, chars[1:], strict=False)))
    tokenizer = Tokenizer(model, pre_tokenizer=pre_tokenizers.ByteLevel()).add_tokens(["<s>"])
    assert list(tokenizer.encode_ids("<s>")) == [260]


def test_threads_past_those_that_keep_a_cache_get_the_same_tokens():
    text = " ".join(PROSE) * 20
    with mock.patch("tokenwire.engine._pipeline.compiled._MOST_CACHES", 0):
        tokenizer = Tokenizer.from_json(family_json("llama3"))
    for _ in range(2):
        assert fields(tokenizer.encode(text)) == fields(loaded("llama3").encode(text))


@pytest.mark.parametrize("unit", ["tea pot ", "a"])
def test_signals_are_handled_in_the_middle_of_a_text(unit):
    """If signals waited for the end of the text, the handler would run only once."""
    heard = []

    def hear(*_):
        heard.append(None)
        if len(heard) == 4:
            raise KeyboardInterrupt

    tokenizer, text = loaded("gpt2"), unit * (40_000_000 // len(unit))
    usual = signal.signal(signal.SIGPROF, hear)
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
        with pytest.raises(KeyboardInterrupt):
            tokenizer.encode_ids(text, add_special_tokens=False)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, usual)
    assert tokenizer.decode(tokenizer.encode_ids("green tea")) == "green tea"


def test_a_run_of_whitespace_tokens_that_strip_is_walked_once():
    tokenizer = Tokenizer(models.BPE(), added_tokens=[AddedToken("\n", lstrip=True, rstrip=True)])
    assert list(tokenizer.encode_ids("\n" * 2**21)) == [0]


def test_ids_survive_the_cache_filling_up_many_times():
    tokenizer = Tokenizer.from_json(family_json("gpt2"))
    random = Random(0)
    first = tokenizer.encode_ids(" ".join(PROSE))
    for _ in range(20):
        text = random.randbytes(200_000).translate((b" abcdefghijklmnopqrstuvwxyz" * 10)[:256])
        ids = tokenizer.encode_ids(text.decode())
    assert tokenizer.decode(ids) == text.decode()
    assert tokenizer.encode_ids(" ".join(PROSE)) == first


def test_threads_share_a_tokenizer_while_the_kernel_calls_back():
    tokenizer = Tokenizer.from_json(family_json("qwen"))
    random = Random(0)
    texts = [awkward(random, most=200) * 100 for _ in range(24)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(tokenizer.encode_ids, texts))
    assert together == list(map(Tokenizer.from_json(family_json("qwen")).encode_ids, texts))


def test_an_error_from_the_general_path_passes_through_and_harms_nothing():
    tokenizer = Tokenizer(models.WordLevel({"a": 0}), pre_tokenizer=pre_tokenizers.Whitespace())
    assert tokenizer.compiled
    for text in "a b", "a " * 20_000 + "b":
        with pytest.raises(InputError, match="unknown token"):
            tokenizer.encode_ids(text)
    assert list(tokenizer.encode_ids("a a")) == [0, 0]


@pytest.mark.parametrize(
    ("stages", "reason"),
    [
        ({"pre_tokenizer": pre_tokenizers.UnicodeScripts()}, "UnicodeScripts"),
        ({"normalizer": normalizers.Replace({"Regex": "(?<=aa)b"}, "")}, "look-behind"),
        ({"normalizer": normalizers.Replace({"Regex": "a*"}, "")}, "match nothing"),
        ({"pre_tokenizer": pre_tokenizers.Split({"Regex": "(?<!b)" * 500 + "a"})}, "large"),
        ({"model": models.BPE(dropout=0.5)}, "dropout"),
    ],
)
def test_what_cannot_be_compiled_says_why(stages, reason):
    assert reason in Tokenizer(**{"model": models.WordLevel(), **stages}).why_not_compiled


@pytest.mark.parametrize(
    "stages",
    sampled(
        [
            {"pre_tokenizer": pre_tokenizers.UnicodeScripts()},
            {"pre_tokenizer": pre_tokenizers.Split({"Regex": r"(?<=\d\d)(?=\d)"})},
            {"normalizer": normalizers.Replace({"Regex": "(?<=te)a"}, "茶")},
            {"normalizer": normalizers.Replace({"Regex": "a*"}, "-")},
            {"normalizer": normalizers.Replace({"Regex": "a*"}, "")},
        ],
        every=4,
    ),
)
def test_the_stages_after_one_that_cannot_be_compiled_stay_in_the_kernel(stages):
    gpt2 = loaded("gpt2")
    words = [stages.get("pre_tokenizer"), gpt2.pre_tokenizer]
    words = pre_tokenizers.Sequence(list(filter(None, words)))
    mixed = gpt2.replace(**stages | {"pre_tokenizer": words})
    general = on_general_path(mixed.to_json())
    text = "green tea 1234567 茶の湯 чай, " * 1000
    with mock.patch.object(models.BPE, "_tokenize", side_effect=AssertionError):
        ids = mixed.encode_ids(text)
    assert not mixed.compiled
    assert ids == general.encode_ids(text)
    assert_same(mixed, general, text[:100])


@pytest.mark.parametrize("seed", range(20))
def test_column_loops_equal_their_python_twins(seed):
    random = Random(seed)

    def column(low, high):
        return array("i", [random.randrange(low, high) for _ in range(seed)])

    table, indexes = column(0, 99), column(-5, 30)
    assert _kernel.gather(table, indexes) == PythonLoops.gather(table, indexes)
    flags = bytes(each % 2 for each in table)
    assert _kernel.select(flags, indexes) == PythonLoops.select(flags, indexes)
    text, flag = awkward(random), bool(seed % 2)
    assert _kernel.positions(text, flag) == PythonLoops.positions(text, flag)
    ours, margins = [column(0, 4), column(2, 9)], [column(0, 3), column(0, 3)]
    theirs = [each[:] for each in ours]
    _kernel.trim(*ours, *margins, flag)
    PythonLoops.trim(*theirs, *margins, flag)
    assert ours == theirs


@pytest.mark.parametrize("count", [0, 1, 200_000])
def test_the_kernel_writes_every_length_of_number(count):
    edges = [sign * 10**power + step for power in range(10) for step in (-1, 0) for sign in (1, -1)]
    spread = range(0, 7 * count, 7)
    for values in array("i", [-(2**31), 2**31 - 1, *edges][:count]), array("i", spread):
        assert _kernel.decimals(values) == PythonLoops.decimals(values)


def test_the_kernel_takes_a_templates_steps_as_python_does():
    for owner in {"a": 1}, {}, OrderedDict(a=1), "a":
        for arguments in (owner, "a", slice), (owner, "a", slice, None):
            assert _kernel.look_up(*arguments) == PythonSteps.look_up(*arguments)
    for most in range(12):
        ours, theirs = (iter(["ab", "", "cde"]) for _ in range(2))
        assert _kernel.take_texts(ours, most, 2) == PythonSteps.take_texts(theirs, most, 2)
        assert [*ours] == [*theirs]
    with pytest.raises(ZeroDivisionError):
        _kernel.take_texts((str(1 / n) for n in (1, 0)), 99, 0)


def test_the_kernel_rereads_scores_as_python_does(monkeypatch):
    random = Random(0)
    scores = [0.0, -0.0, 1.0, -5e-324, 1e308, 1e16, 123456789012345678.0, -1.5e-7, 1e-308]
    scores += [array("f", [random.uniform(-30, 0)])[0] for _ in range(2000)]
    scores += [random.uniform(-1, 1) * 10.0 ** random.randint(-320, 300) for _ in range(2000)]
    in_kernel = _as_the_reference_reads(scores)
    monkeypatch.setenv("TOKENWIRE_PURE_PYTHON", "1")
    assert in_kernel.tobytes() == _as_the_reference_reads(scores).tobytes()
    assert in_kernel.tolist() != scores
    assert not _as_the_reference_reads([])


def test_the_kernel_rewrites_a_vocabulary_as_python_does():
    random = Random(0)
    texts = ["".join(random.choices("aab▁Ġÿń\0 🍵", k=random.randrange(6))) for _ in range(2000)]
    for old, new in ("a", ""), ("aa", "b"), ("▁", " "), ("\0", "茶茶"), ("z", "y"):
        assert replaced(strings(texts), old, new) == strings([t.replace(old, new) for t in texts])
    spelt = [*texts, *map(chr, range(0x900)), None]
    joined, offsets = _kernel.unspelt(strings(spelt))
    for text, (start, end) in zip(spelt, pairwise(array("I", offsets)), strict=True):
        is_spelt = text and set(text) <= set(BYTE_CHARS)
        assert joined[start:end] == (bytes(map(BYTE_CHARS.index, text)) if is_spelt else b"")
