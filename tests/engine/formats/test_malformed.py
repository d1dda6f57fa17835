"""A faulty tokenizer.json is refused with the place of the fault, and never crashes anything.

Odd files that do load give the kernel odd tables, so CI runs this under the sanitizers too.
"""

import base64
import codecs
import copy
import json
import re
from contextlib import suppress

import pytest

from tests.engine.families import byte_level
from tests.engine.paths import fields, on_general_path
from tests.hub import tokenizer_file
from tests.sweeps import sampled
from tokenwire.engine import InputError, LoadError, Tokenizer, TokenwireError

VOCAB = {"?": 0, "a": 1, "b": 2, "ab": 3}
BPE = {"type": "BPE", "vocab": VOCAB, "merges": [["a", "b"]], "unk_token": "?"}
PADDING = {"strategy": {"Fixed": 4}, "pad_id": 0, "pad_token": "?", "pad_to_multiple_of": 4}
PIECES = [{"SpecialToken": {"id": "?", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
TEMPLATE = {
    "type": "TemplateProcessing",
    "single": PIECES,
    "pair": [*PIECES, {"Sequence": {"id": "B", "type_id": 1}}],
    "special_tokens": {"?": {"id": "?", "ids": [0], "tokens": ["?"]}},
}


def document(**parts):
    return {"version": "1.0", "model": BPE} | parts


def split(pattern):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def assert_refused(parts, path, cause=""):
    with pytest.raises(LoadError, match=f"{cause}.*`{re.escape(path)}"):
        Tokenizer.from_json(json.dumps(document(**parts)))


@pytest.mark.parametrize(
    ("parts", "path"),
    [
        ({"version": "3.0"}, "$.version"),
        ({"model": BPE | {"vocab": ["a"]}}, "$.model.vocab"),
        ({"model": BPE | {"vocab": VOCAB | {"c": -1}}}, "$.model.vocab"),
        ({"model": BPE | {"merges": [["a", "b", "c"]]}}, "$.model"),
        ({"model": {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 5}}, "$.model"),
        ({"added_tokens": [{"id": 4, "content": 4}]}, "$.added_tokens[0].content"),
        ({"truncation": {"max_length": "8"}}, "$.truncation.max_length"),
        ({"pre_tokenizer": split("(a")}, "$.pre_tokenizer"),
        ({"pre_tokenizer": {"type": "FixedLength", "length": 0}}, "$.pre_tokenizer"),
        ({"post_processor": TEMPLATE | {"special_tokens": {}}}, "$.post_processor"),
        (
            {"post_processor": {"type": "Sequence", "processors": [TEMPLATE] * 2}},
            "$.post_processor",
        ),
    ],
)
def test_a_wrong_type_or_value(parts, path):
    assert_refused(parts, path)


@pytest.mark.parametrize("merge", [["a", "z"], ["b", "a"]])
def test_a_merge_outside_the_vocabulary(merge):
    assert_refused({"model": BPE | {"merges": [merge]}}, "$.model", r"merges\[0\]")


@pytest.mark.parametrize(
    "key", ["normalizer", "pre_tokenizer", "model", "post_processor", "decoder"]
)
def test_an_unsupported_component_is_named(key):
    assert_refused({key: {"type": "Novel"}}, f"$.{key}.type", "Novel")


@pytest.mark.parametrize("size", [2, 4, 1000])
def test_a_truncated_charsmap(size):
    whole = json.loads(tokenizer_file("t5").read_bytes())["normalizer"]["precompiled_charsmap"]
    charsmap = base64.b64encode(base64.b64decode(whole)[:size]).decode()
    normalizer = {"type": "Precompiled", "precompiled_charsmap": charsmap}
    assert_refused({"normalizer": normalizer}, "$.normalizer")


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("depth", [100, 100_000])
def test_deeply_nested_stages(version, depth):
    nest = '{"type": "Sequence", "normalizers": [' * depth + "]}" * depth
    text = json.dumps(document(version=version, normalizer="@")).replace('"@"', nest)
    with pytest.raises(LoadError, match=r"nested.*`\$"):
        Tokenizer.from_json(text)


@pytest.mark.parametrize(
    "pattern",
    ["(" * 5000 + "a" + ")" * 5000, "[" * 5000 + "a" + "]" * 5000],
    ids=["groups", "classes"],
)
def test_a_deeply_nested_pattern(pattern):
    assert_refused({"pre_tokenizer": split(pattern)}, "$.pre_tokenizer")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b'{"model": {},}', r"trailing comma.*byte 13"),
        (b'{"model": "\\ud800 and on"}', "surrogate"),
        (b'{"model": "caf\xe9"}', "not UTF-8"),
        (b"[]", "is a JSON object"),
        (b"{}", "`model`"),
    ],
)
def test_a_fault_of_the_whole_file_names_the_file(tmp_path, content, cause):
    (tmp_path / "broken.json").write_bytes(content)
    with pytest.raises(LoadError, match=rf"broken\.json: .*{cause}"):
        Tokenizer.from_file(tmp_path / "broken.json")


@pytest.mark.parametrize(("start", "newline"), [(codecs.BOM_UTF8, b"\n"), (b"", b"\r\n")])
def test_a_bom_or_crlf_is_no_fault(tmp_path, start, newline):
    clean = json.dumps(document(), indent=2).encode()
    (tmp_path / "saved.json").write_bytes(start + clean.replace(b"\n", newline))
    tokenizer = Tokenizer.from_file(tmp_path / "saved.json")
    assert list(tokenizer.encode_ids("aba")) == [3, 1]
    assert tokenizer.to_json() == Tokenizer.from_json(clean).to_json()


def test_two_tokens_with_one_id_are_refused_or_survive_saving():
    text = json.dumps(document(model=BPE | {"vocab": VOCAB | {"c": 1}}))
    try:
        tokenizer = Tokenizer.from_json(text)
    except LoadError as error:
        assert "`$.model" in str(error)
    else:
        assert list(Tokenizer.from_json(tokenizer.to_json()).encode_ids("abc")) == [3, 1]


def test_a_padding_length_that_no_sequence_can_have():
    assert_refused({"padding": PADDING | {"strategy": {"Fixed": 2**63 - 1}}}, "$.padding")


def mutants(value):
    """Yield copies of a JSON value with one of its parts, at any depth, replaced or left out."""
    yield from (None, -1, 0, 300, 2**31 - 1, 2**64, 0.5, "", "é(", [], {})
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            without = copy.copy(value)
            del without[key]
            yield without
            for part in mutants(value[key]):
                changed = copy.copy(value)
                changed[key] = part
                yield changed


MODELS = {
    "BPE": BPE,
    "whole words": BPE | {"ignore_merges": True, "fuse_unk": True},
    "some bytes": BPE | {"vocab": VOCAB | {"<0xC3>": 4, "<0xA9>": 5}, "byte_fallback": True},
    "WordPiece": {"type": "WordPiece", "vocab": VOCAB, "unk_token": "?"},
    "WordPiece with options": {
        "type": "WordPiece",
        "vocab": VOCAB | {"#a": 4},
        "unk_token": "?",
        "continuing_subword_prefix": "#",
        "max_input_chars_per_word": 3,
    },
    "WordLevel": {"type": "WordLevel", "vocab": VOCAB, "unk_token": "?"},
    "Unigram": {"type": "Unigram", "vocab": [["?", 0.0], ["a", -1.0]], "unk_id": 0},
}
STAGES = [
    *(("model", model) for model in MODELS.values()),
    ("model", BPE | {"dropout": 0.5, "end_of_word_suffix": None}),
    ("added_tokens", [{"id": 4, "content": "ba", "lstrip": True}]),
    ("normalizer", {"type": "Replace", "pattern": {"String": "a"}, "content": "b"}),
    ("pre_tokenizer", {"type": "Sequence", "pretokenizers": [split("a+")]}),
    ("post_processor", TEMPLATE),
    ("decoder", {"type": "Strip", "content": "a", "start": 1, "stop": 1}),
    ("truncation", {"max_length": 4, "stride": 1, "strategy": "OnlyFirst"}),
]


@pytest.mark.parametrize(("key", "stage"), sampled(STAGES, every=3))
def test_any_one_change_is_refused_by_path_or_leaves_a_usable_tokenizer(key, stage):
    usable = compiled = 0
    for mutant in mutants(stage):
        try:
            tokenizer = Tokenizer.from_json(json.dumps(document(**{key: mutant})))
        except LoadError as error:
            assert f"`$.{key}" in str(error)
            continue
        with suppress(TokenwireError):
            encoding = tokenizer.encode("ab ba é", "a")
            assert len(encoding.tokens) == len(encoding.offsets) == len(encoding.ids)
            assert isinstance(tokenizer.decode(encoding.ids), str)
            usable += 1
            compiled += tokenizer.compiled
    assert usable and compiled


def outcome(tokenizer, text):
    try:
        return fields(tokenizer.encode(text)), tokenizer.encode_ids(text)
    except InputError as error:
        return str(error)


@pytest.mark.parametrize(
    ("name", "pre_tokenizer"),
    sampled(
        [
            *((name, split(" ")) for name in MODELS),
            ("BPE", byte_level()),
            ("whole words", byte_level()),
        ],
        every=3,
    ),
)
def test_the_kernel_runs_an_odd_model_as_the_general_path_does(name, pre_tokenizer):
    texts = ["", "a", "ab ba é", "aba é(? 🍵\0", "ab" * 200]
    loaded = answered = 0
    for model in mutants(MODELS[name]):
        file = json.dumps(document(model=model, pre_tokenizer=pre_tokenizer))
        try:
            ours, general = Tokenizer.from_json(file), on_general_path(file)
        except LoadError:
            continue
        for text in texts:
            assert outcome(ours, text) == outcome(general, text), (model, text)
        loaded += 1
        if not ours.compiled:
            assert ours.why_not_compiled == "two tokens have the same id", model
            continue
        # A text that the kernel hands back would only compare the general path with itself.
        with suppress(InputError):
            answered += all(ours._pipeline._kernel.ids(text, ()) is not None for text in texts)
    assert answered >= loaded / 2 > 0
