"""Format 2.0. The fixture holds files that tokenizers 1.0.0 saved, and the ids that it gave."""

import copy
import json
import re
from pathlib import Path

import pytest
import tokenizers

from tokenwire.engine import LoadError, Tokenizer
from tokenwire.engine._formats.tokenizer_json.version2 import downgrade

LINES = Path(__file__).with_name("version2_saved.jsonl").read_bytes().splitlines()
SAVED = {case["name"]: case for case in map(json.loads, LINES)}


def saved(name, **changes):
    return copy.deepcopy(SAVED[name]["document"]) | changes


def fancy_split(pattern, behavior="Isolated"):
    regex = {"pattern": pattern, "syntax": "fancy_regex"}
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior}


@pytest.mark.parametrize("name", SAVED)
def test_ids_are_those_of_the_version_that_saved_the_file(name):
    ours = Tokenizer.from_json(json.dumps(saved(name)))
    resaved = tokenizers.Tokenizer.from_str(ours.to_json())
    for text, ids in SAVED[name]["ids"].items():
        assert list(ours.encode(text).ids) == resaved.encode(text).ids == ids
    pair = SAVED[name]["pair"]
    encoding = ours.encode(*pair["texts"])
    assert (list(encoding.ids), list(encoding.type_ids)) == (pair["ids"], pair["type_ids"])


@pytest.mark.parametrize(("name", "prefix"), [("gpt2", False), ("roberta", True)])
def test_the_gpt2_split_becomes_byte_level_again(name, prefix):
    assert downgrade(saved(name))["pre_tokenizer"] == {
        "type": "ByteLevel",
        "add_prefix_space": prefix,
        "trim_offsets": True,
        "use_regex": True,
    }


def test_any_unicode_becomes_whitespace_split_and_metaspace_again():
    assert downgrade(saved("t5"))["pre_tokenizer"]["pretokenizers"] == [
        {"type": "WhitespaceSplit"},
        {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True},
    ]


def test_template_ids_get_their_token_text():
    tokens = Tokenizer.from_json(json.dumps(saved("roberta"))).encode("a", "b").tokens
    assert [token for token in tokens if "<" in token] == ["<s>", "</s>", "</s>", "</s>"]


def test_roles_and_control_marks_change_nothing():
    labelled = saved("bert", role_to_token={"eos_token": "</s>"})
    labelled["added_tokens"][0]["control"] = True
    assert downgrade(labelled) == downgrade(saved("bert"))


def test_the_document_is_left_as_it_was():
    for name, case in SAVED.items():
        document = saved(name)
        downgrade(document)
        assert document == case["document"]


@pytest.mark.parametrize(
    ("pattern", "text", "rest"),
    [
        (r"\d{1,2}+3", "123 13", " 13"),
        (r"a{2}?b", "b aab", "b "),
        (r"^a|b$", "ab\nab", "b\na"),
        (r"(?m)^a", "ab\nab", "b\nb"),
        (r"(?s:a.)|b.", "a\nb\n", "b\n"),
        (r"\w", "a²\u200d", "²"),
        (r"\bb", "ab ²b", "ab ²"),
        (r"\<a|b\>", "aa bb", "a b"),
        (r"(?i)ss", "ßSſ", "ß"),
        (r"(?i:[j-l])x", "\u212axKX", "KX"),
        (r"a(?i)b|c", "aBC", ""),
        (r"\pN|\xe9|\u{4e16}", "1é世a", "a"),
        (r"(?P<x>a{,})b", "aab b", " "),
        (r"[]^$]", "a]^$", "a"),
    ],
)
def test_fancy_regex_keeps_its_meaning(pattern, text, rest):
    document = saved("gpt2", pre_tokenizer=fancy_split(pattern, "Removed"))
    tokenizer = Tokenizer.from_json(json.dumps(document))
    assert tokenizer.decode(tokenizer.encode_ids(text)) == rest


@pytest.mark.parametrize(
    "pattern",
    [
        *("[[:alpha:]]", "[a-z--b]", "(?x)a b", "(?U)a+", r"(a)\1", r"a\Z", "(?i)é"),
        *(r"(?i)\p{Lu}", "((?i)a)b", "(a*|b)+", "{2}+", ")", "\\"),
    ],
)
def test_fancy_regex_with_no_exact_translation_is_refused(pattern):
    with pytest.raises(LoadError, match=r"not supported.*`\$.pre_tokenizer.pattern.Regex.pattern`"):
        downgrade(saved("gpt2", pre_tokenizer=fancy_split(pattern)))


def template(*single):
    return {"type": "TemplateProcessing", "single": list(single), "pair": []}


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"pre_tokenizer": None}, "$.piece_normalizer"),
        ({"piece_normalizer": {"type": "Other"}}, "$.piece_normalizer.type"),
        ({"model": None}, "$.model"),
        ({"model": {"vocab": {}, "byte_level": "yes"}}, "$.model.byte_level"),
        ({"added_tokens": [3]}, "$.added_tokens[0]"),
        ({"decoder": {"type": "Sequence", "decoders": [None]}}, "$.decoder.decoders[0]"),
        (
            {"normalizer": {"pattern": {"Regex": {"pattern": "a", "syntax": "pcre"}}}},
            "$.normalizer.pattern.Regex.syntax",
        ),
        ({"post_processor": template({})}, "$.post_processor.single[0]"),
        ({"post_processor": template({"seq": "C"})}, "$.post_processor.single[0].seq"),
        ({"post_processor": template({"ids": [9999]})}, "$.post_processor.single[0].ids"),
    ],
)
def test_a_fault_is_named_by_its_path(changes, path):
    with pytest.raises(LoadError, match=re.escape(f"`{path}`")):
        downgrade(saved("t5", **changes))
