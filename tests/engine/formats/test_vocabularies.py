"""Folders from before tokenizer.json, against what `transformers` makes of them."""

import codecs
import json

import pytest
import transformers

from tests.engine.formats.samples import small_bpe, texts
from tests.engine.paths import fields
from tests.engine.texts import PROSE
from tokenwire.engine import LoadError, Tokenizer
from tokenwire.engine.pre_tokenizers import ByteLevel

SPECIAL = ["<s>", "</s>", "<unk>", "<pad>", "<mask>", "<|startoftext|>", "<|endoftext|>"]


def files_of(kind):
    if kind == "BertTokenizer":
        chars = sorted(set("".join(PROSE).replace("\n", "").replace("\r", "")) - {" ", "\t"})
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "tea", "##pot", *chars]
        return {"vocab.txt": "\n".join([*tokens, *(f"##{char}" for char in chars)]) + "\n"}
    tokens, merges = small_bpe()
    if kind == "CLIPTokenizer":
        tokens = [*tokens, *(f"{char}</w>" for char in ByteLevel.alphabet()), "ea</w>"]
        merges = ["e a</w>", *merges]
    return {
        "vocab.json": json.dumps({token: id for id, token in enumerate([*tokens, *SPECIAL])}),
        "merges.txt": "\n".join(["#version: 0.2", *merges, ""]),
    }


def write(folder, kind, save=str.encode, **config):
    files = files_of(kind) | {
        "tokenizer_config.json": json.dumps({"tokenizer_class": kind} | config)
    }
    for name, text in files.items():
        (folder / name).write_bytes(save(text))
    return folder


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("BertTokenizer", {}),
        ("BertTokenizer", {"do_lower_case": False, "tokenize_chinese_chars": False}),
        ("BertTokenizer", {"additional_special_tokens": ["<new>"], "strip_accents": False}),
        ("GPT2Tokenizer", {}),
        ("GPT2Tokenizer", {"add_prefix_space": True, "add_bos_token": True, "bos_token": "</s>"}),
        ("RobertaTokenizer", {}),
        ("Qwen2Tokenizer", {}),
        ("CLIPTokenizer", {}),
    ],
    ids=str,
)
def test_each_class_gives_what_transformers_does(tmp_path, kind, config):
    ours = Tokenizer.from_pretrained(write(tmp_path, kind, **config))
    theirs = getattr(transformers, kind).from_pretrained(tmp_path).backend_tokenizer
    assert ours.compiled
    assert ours.get_vocab() == theirs.get_vocab()
    names = ["ids", "offsets", "special_tokens_mask"]
    for text in *texts(kind, 40), "<new> tea<|endoftext|>":
        if "<mask>" not in text:
            assert fields(ours.encode(text, "pot"), names) == fields(
                theirs.encode(text, "pot"), names
            )


@pytest.mark.parametrize("kind", ["BertTokenizer", "GPT2Tokenizer"])
def test_files_as_windows_saves_them_load_the_same(tmp_path, kind):
    def save(text):
        return codecs.BOM_UTF8 + (text + "\n\n").replace("\n", "\r\n").encode()

    clean = Tokenizer.from_pretrained(write(tmp_path, kind)).to_json()
    assert Tokenizer.from_pretrained(write(tmp_path, kind, save)).to_json() == clean
    assert Tokenizer.from_file(next(tmp_path.glob("vocab.*"))).to_json() == clean


@pytest.mark.parametrize(
    ("kind", "lost", "cause"),
    [
        ("WhisperTokenizer", "", "'WhisperTokenizer'"),
        ("GPT2Tokenizer", "merges.txt", "needs its merges.txt"),
        ("BertTokenizer", "tokenizer_config.json", "needs a tokenizer_class"),
    ],
)
def test_a_pipeline_is_never_guessed(tmp_path, kind, lost, cause):
    (write(tmp_path, kind) / (lost or "nothing")).unlink(missing_ok=True)
    with pytest.raises(LoadError, match=cause):
        Tokenizer.from_pretrained(tmp_path)


def test_an_old_repository_loads_from_the_hub():
    tokenizer = Tokenizer.from_pretrained("dslim/bert-base-NER")
    assert list(tokenizer.encode_ids("Hello world")) == [101, 8667, 1362, 102]
