"""What a script that was written for `transformers` looks for."""

import pytest
import transformers

from tests.engine.families import loaded
from tests.hub import REPOSITORIES
from tests.sweeps import sweeping
from tokenwire.engine import InputError, Padding, Tokenizer, Truncation

ROLES = [f"{role}_token{end}" for role in ("bos", "eos", "pad", "unk") for end in ("", "_id")]


@pytest.mark.parametrize(
    "name",
    sweeping(
        ["smollm2", "minilm", "t5", "gpt2", "bert", "roberta", "xlm-roberta"],
        when=lambda name: name not in ("smollm2", "minilm"),
    ),
)
def test_named_tokens_are_those_of_transformers_and_last_a_save(name, tmp_path):
    ours = Tokenizer.from_pretrained(REPOSITORIES[name])
    theirs = transformers.AutoTokenizer.from_pretrained(REPOSITORIES[name])
    ours.save_pretrained(tmp_path)
    for each in ours, Tokenizer.from_pretrained(tmp_path):
        assert [getattr(each, role) for role in ROLES] == [getattr(theirs, role) for role in ROLES]


def test_a_bare_file_names_what_its_stages_use():
    assert [getattr(loaded("bert"), role) for role in ROLES] == [
        *[None] * 4,
        "[PAD]",
        0,
        "[UNK]",
        100,
    ]


def test_a_padded_batch_is_that_of_transformers():
    inputs = [("Tea", "is hot"), ("Green tea is ready", "now")]
    theirs = transformers.AutoTokenizer.from_pretrained(REPOSITORIES["bert"])(inputs, padding=True)
    ours = loaded("bert").encode_padded(inputs)
    names = "input_ids", "attention_mask", "token_type_ids"
    assert [each.tolist() for each in ours] == [theirs[name] for name in names]
    assert {each.dtype.name for each in ours} == {"int64"}
    assert loaded("bert").encode_padded([]).ids.shape == (0, 0)


def test_padding_never_shortens():
    with pytest.raises(InputError, match="add a truncation"):
        loaded("bert").encode_padded(["tea", "tea " * 9], padding=Padding(5))
    cut = {"padding": Padding(5), "truncation": Truncation(5)}
    assert loaded("bert").encode_padded(["tea", "tea " * 9], **cut).ids.shape == (2, 5)


def test_counts_are_of_whole_inputs():
    minilm, long = loaded("minilm"), "tea " * 200
    assert minilm.count_tokens([long, ""]) == [202, 2]
    assert minilm.count_tokens([(long, "a"), ["a", "b"]], add_special_tokens=False) == [201, 2]


@pytest.mark.parametrize(
    ("method", "argument", "keyword", "advice"),
    [
        ("encode", "tea", "max_length", r"Truncation\(max_length\)"),
        ("encode_ids", "tea", "max_length", "`encode` with"),
        ("encode_batch", ["tea"], "return_tensors", "encode_padded"),
        ("encode_padded", ["tea"], "padding_side", "direction"),
        ("decode", [1], "clean_up_tokenization_spaces", "never cleaned"),
        ("encode_chat", [], "tokenize", "render_chat"),
        ("count_tokens", ["tea"], "allowed_special", "split_special_tokens=False"),
        ("encode", "tea", "colour", "'colour'$"),
    ],
)
def test_an_unknown_keyword_names_our_way_to_say_it(method, argument, keyword, advice):
    with pytest.raises(TypeError, match=f"^unexpected keyword argument .*{advice}"):
        getattr(loaded("bert"), method)(argument, **{keyword: True})
