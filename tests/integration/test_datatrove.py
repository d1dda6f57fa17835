"""Our Megatron files equal those of Hugging Face's datatrove, byte for byte."""

import subprocess

import pytest
from datatrove.pipeline.tokens.megatron_tokenizer import MegatronTokenizedFile

from tests.cli.datasets import ODD_TEXTS, rows_in, write
from tests.hub import REPOSITORIES
from tests.serving import TOKENWIRE


@pytest.mark.parametrize(("name", "id_bytes"), [("gpt2", 2), ("xlm-roberta", 4)])
def test_the_files_are_the_same(tmp_path, name, id_bytes):
    source = write(tmp_path / "a.jsonl", [{"text": text} for text in ODD_TEXTS] * 12_000)
    for format in "parquet", "megatron":
        flags = ["--format", format, "-o", tmp_path / format, "-t", REPOSITORIES[name]]
        subprocess.run([TOKENWIRE, "prepare", source, *flags], check=True)
    theirs = MegatronTokenizedFile(str(tmp_path), "theirs", token_size=id_bytes)
    for row in rows_in(tmp_path / "parquet")[0]:
        theirs.write(row["input_ids"])
    theirs.close()
    for suffix in ".bin", ".idx":
        ours = tmp_path / "megatron" / f"00000-a{suffix}"
        assert ours.read_bytes() == (tmp_path / f"theirs{suffix}").read_bytes()
