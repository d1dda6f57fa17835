"""GGUF files against llama.cpp's own tokenizer."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import tokenizers
from huggingface_hub import hf_hub_download

from tests.engine.families import family_json
from tests.engine.formats.samples import (
    MISTRAL,
    bpe_gguf,
    packaged,
    pieces_gguf,
    trained_pieces,
    write_gguf,
)
from tests.integration.frontend import SMOLLM2, smollm2_gguf
from tokenwire.engine import Tokenizer

TEXT = (
    "  It's tea-time: they'LL pour 1234567 cups, camelCase HTTPServer (x/y)+=`z`!!\n\n\n"
    "\tÉté naïveÉcole чайЧай 茶の湯2024年 １２ ½ …“q” $3.50  \r\n    self.raw_decode(s, idx=0) "
    "<|im_end|> <s>a<think>\n\n 🍵 [CLS] the end  "
)
# One name for each split. The first kind marks spaces as SentencePiece does.
MARKING = ["gemma4", "sarvam-moe"]
BYTE_LEVEL = """
    afmoe chameleon dbrx deepseek-coder deepseek-llm deepseek-v3 default exaone-moe falcon flint
    glm4 gpt-2 gpt-4o inkling2 jais-2 k2-horizon kimi-k2 laguna llama3 minicpm5 poro-chat qwen2
    qwen35 seed-coder spark2_5 starcoder superbpe tekken tekken-num3 tiny_aya ufakzeka viking
    youtu zonos3
"""


def assert_equal(path):
    program = Path(shutil.which("llama-server")).resolve().with_name("llama-tokenize")
    command = [program, "--model", path, "--stdin", "--ids", "--no-escape"]
    done = subprocess.run(command, input=TEXT.encode(), capture_output=True)
    if b"unknown pre-tokenizer type" in done.stderr:
        pytest.skip("this llama.cpp is older than the name")
    assert done.returncode == 0, done.stderr[-500:]
    ours, theirs = Tokenizer.from_file(path), json.loads(done.stdout)
    assert [*map(ours.id_to_token, ours.encode_ids(TEXT))] == [*map(ours.id_to_token, theirs)]


@pytest.mark.parametrize("name", MARKING + BYTE_LEVEL.split())
def test_each_split(tmp_path, name, monkeypatch):
    if name in MARKING:
        model = json.loads(family_json("mistral-style"))["model"]
        merges = [" ".join(pair) for pair in model["merges"]]
        values = {"pre": name, "merges": merges, "bos_token_id": 1, "eos_token_id": 1}
        types = [3, 3] + [1] * (len(model["vocab"]) - 2)
        path = write_gguf(tmp_path / "f", "gpt2", list(model["vocab"]), token_type=types, **values)
    else:
        # Every pair of neighbours in the text can merge, so every cut shows.
        monkeypatch.setattr("tests.engine.formats.samples.CORPUS", [TEXT] * 500)
        path = bpe_gguf(tmp_path / "f", name, size=480)
    assert_equal(path)


@pytest.mark.parametrize("values", [{}, {"add_space_prefix": False, "add_eos_token": True}])
def test_sentencepiece_bpe(tmp_path, values):
    content = packaged(*MISTRAL, "tokenizer.model.v1").read_bytes()
    assert_equal(pieces_gguf(tmp_path / "f", "llama", content, **values))


@pytest.mark.parametrize("collapses", [False, True])
def test_unigram(tmp_path, collapses):
    content = trained_pieces(normalization_rule_name="identity")
    values = {"add_space_prefix": True, "remove_extra_whitespaces": collapses}
    # The program adds an end only for a model that adds a beginning.
    ids = {"unknown_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "add_bos_token": True}
    assert_equal(pieces_gguf(tmp_path / "f", "t5", content, **values, **ids))


def test_word_piece(tmp_path):
    vocab = json.loads(family_json("bert"))["model"]["vocab"]
    types = [3 if token[0] + token[-1] == "[]" else 1 for token in vocab]
    tokens = [
        token if kind == 3 else token[2:] if token.startswith("##") else f"▁{token}"
        for token, kind in zip(vocab, types, strict=True)
    ]
    assert_equal(write_gguf(tmp_path / "f", "bert", tokens, token_type=types))


def test_a_converted_model_has_its_own_vocabulary():
    path = smollm2_gguf()
    assert list(path.parent.iterdir()) == [path]
    assert_equal(path)
    reference = tokenizers.Tokenizer.from_file(hf_hub_download(SMOLLM2, "tokenizer.json"))
    assert list(Tokenizer.from_file(path).encode_ids(TEXT)) == reference.encode(TEXT).ids
