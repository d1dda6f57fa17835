"""Tests what a GGUF file gives besides ids. tests/integration compares its ids with llama.cpp's."""

import os

import pytest

from tests.engine.formats.samples import bpe_gguf, write_gguf
from tokenwire.engine import LoadError, Tokenizer

TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.content }}{{ eos_token }}{% endfor %}"


def test_templates_end_ids_and_token_types_are_read(tmp_path):
    templates = {"tokenizer.chat_template": TEMPLATE, "tokenizer.chat_template.tool_use": "tools"}
    ours = Tokenizer.from_file(bpe_gguf(tmp_path / "blob", other=templates, add_bos_token=True))
    assert (ours.eos_ids, ours.max_length, ours.compiled) == ([401], 512, True)
    assert ours.special_tokens == {"<|im_start|>": 400, "<|im_end|>": 401}
    assert list(ours.encode_ids("<think>")) == [400, 402]
    chat, tool = [{"role": "user", "content": "a"}], {"type": "function", "function": {"name": "f"}}
    assert ours.render_chat(chat).text == "<|im_start|>a<|im_end|>"
    assert ours.render_chat(chat, tools=[tool], strict=False).text == "tools"


@pytest.mark.parametrize(
    ("model", "pre", "ids"),
    [("gemma4", "", [1, 0]), ("gpt2", "gemma4", [1, 0]), ("gpt2", "llama3", [0])],
)
def test_gemma_4s_split_adds_bos_even_if_the_file_says_not_to(tmp_path, model, pre, ids):
    values = {"pre": pre or "default", "bos_token_id": 1, "add_bos_token": False}
    path = write_gguf(tmp_path / "blob", model, ["a", "<bos>"], **values)
    assert list(Tokenizer.from_file(path).encode_ids("a")) == ids


@pytest.mark.parametrize(
    ("keys", "ends", "special"),
    [
        ({}, [2, 3, 4], [1, 2, 3, 4]),
        ({"fim_pad_token_id": 5, "prefix_token_id": 0}, [3, 4, 5], [3, 4]),
    ],
)
def test_tokens_for_filling_in_the_middle_are_found_by_id_or_else_by_text(
    tmp_path, keys, ends, special
):
    tokens = ["a", "<|fim_prefix|>", "<|fim_pad|>", "<|repo_name|>", "<|file_sep|>", "<own>"]
    ours = Tokenizer.from_file(write_gguf(tmp_path / "blob", "gpt2", tokens, pre="qwen2", **keys))
    assert (ours.eos_ids, sorted(ours.special_tokens.values())) == (ends, special)


def test_weights_are_not_read_and_do_not_change_the_fingerprint(tmp_path):
    """Reading a terabyte would not end, or fit."""
    path = bpe_gguf(tmp_path / "model-00001-of-00002.gguf", other={"general.file_type": 2})
    os.truncate(path, 1 << 40)
    (tmp_path / "model-00002-of-00002.gguf").touch()
    for projector in "mmproj-model.gguf", "model.mmproj-f16.gguf":
        (tmp_path / projector).touch()
    small = Tokenizer.from_file(bpe_gguf(tmp_path / "blob"))
    assert Tokenizer.from_pretrained(tmp_path).fingerprint == small.fingerprint
    assert (
        Tokenizer.from_file(bpe_gguf(tmp_path / "blob", "gpt-2")).fingerprint != small.fingerprint
    )
    bpe_gguf(tmp_path / "other.gguf")
    with pytest.raises(LoadError, match="give one as a file"):
        Tokenizer.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("model", "values", "cause"),
    [
        ("gpt2", {"pre": "newest"}, "'newest', which is not a known split"),
        ("rwkv", {}, "'rwkv' is not supported"),
        ("llama", {"scores": [0.0]}, "scores must hold"),
        ("llama", {"add_bos_token": "no"}, "add_bos_token must be a bool"),
    ],
)
def test_what_is_not_known_is_refused_by_name(tmp_path, model, values, cause):
    with pytest.raises(LoadError, match=f"blob: .*{cause}"):
        Tokenizer.from_file(write_gguf(tmp_path / "blob", model, ["a", "b", "c"], **values))
