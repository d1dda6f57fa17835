"""`prepare` resumes an output folder of format version 1. Never regenerate the frozen files.

`prepare_version1.json` has a model, three inputs and the folder of a run that was killed. Shard a
is finished and has a bad record, shard b has its receipt but is half renamed, and shard c is begun.
"""

import json
import struct
from pathlib import Path

import pytest

FROZEN = json.loads(Path(__file__).with_name("prepare_version1.json").read_bytes())
FILES = {name: text.encode() for name, text in FROZEN["text"].items()}
FILES |= {name: bytes.fromhex(digits) for name, digits in FROZEN["hex"].items()}
COMMAND = "prepare", "in", "-o", "out", "-t", "model", "--format", "megatron", "--json"


@pytest.fixture
def out(tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    return tmp_path / "out"


def test_only_the_unfinished_shard_is_made(tokenwire, out):
    done = tokenwire(*COMMAND, status=1)
    totals = {"shards": 3, "inputs": 3, "records": 3, "rows": 3, "tokens": 8, "errors": 1}
    assert json.loads(done.stdout) == totals
    assert "in/a.jsonl, line 2: 'text' is neither text nor" in done.stderr
    # A shard that was made again would have its input's new times in its receipt.
    for name in "_prepare.settings", "_00000-a.done", "_00001-b.done", "00000-a.idx":
        assert (out / name).read_bytes() == FILES[f"out/{name}"]
    assert (out / "00001-b.idx").read_bytes() == FILES["out/.00001-b.idx.part"]
    ids = b"".join(path.read_bytes() for path in sorted(out.glob("*.bin")))
    assert struct.unpack("<8H", ids) == (2, 4, 0, 3, 4, 0, 4, 0)
    assert not list(out.glob(".*.part"))


def test_a_frozen_receipt_still_detects_a_changed_input(tokenwire, tmp_path, out):
    (tmp_path / "in/b.jsonl").write_text('{"text": "green tea"}\n')
    assert "in/b.jsonl has changed" in tokenwire(*COMMAND, status=1).stderr
