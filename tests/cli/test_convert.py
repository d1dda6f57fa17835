"""`tokenwire convert`, and the other commands on a file that is no tokenizer.json."""

import json

import pytest

from tests.engine.formats.samples import bpe_gguf, tiktoken_file
from tokenwire.engine import Tokenizer


@pytest.mark.sweep
def test_a_gguf_file_becomes_a_folder(tokenwire, tmp_path):
    bpe_gguf(tmp_path / "model.gguf")
    assert tokenwire("convert", "model.gguf", "out").stdout == "out: BPE with 403 tokens\n"
    for source in "model.gguf", "out":
        assert json.loads(tokenwire("inspect", source, "--json").stdout)["eos_ids"] == [401]
    assert "No such file" in tokenwire("convert", "lost.gguf", "out", status=1).stderr


def test_a_tiktoken_file_takes_its_pattern_and_special_tokens(tokenwire, tmp_path):
    (tmp_path / "ranks").write_bytes(tiktoken_file())
    assert "pattern" in tokenwire("convert", "ranks", "out", status=1).stderr
    assert "convert --pattern" in tokenwire("inspect", "ranks", status=1).stderr
    assert not (tmp_path / "out").exists()
    tokenwire("convert", "ranks", "out", "--special-token", "<end>", status=2)
    tokenwire("convert", "ranks", "out", "--pattern", r"\S+", "--special-token", "<a=b>=300")
    saved = Tokenizer.from_pretrained(tmp_path / "out")
    assert list(saved.encode_ids("tea<a=b>", split_special_tokens=False)) == [258, 300]
    assert list(saved.encode_ids("tea<a=b>")) == [258, *b"<a=b>"]
