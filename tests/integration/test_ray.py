"""The manual's recipe for large corpora, run as written on a local Ray."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
from huggingface_hub import constants

from tests.engine.training.samples import LINES
from tokenwire.engine import Tokenizer

MANUAL = Path(__file__).parents[2] / "docs" / "training.md"
START = """\
import ray
ray.init("local", num_cpus=3, num_gpus=0, include_dashboard=False, object_store_memory=200 << 20)
assert ray.util.get_node_ip_address() == "127.0.0.1"
"""


def test_the_recipe_trains_on_a_sample_and_encodes_every_line(tmp_path):
    [recipe] = re.findall(r"^```py\n(.*?)^```", MANUAL.read_text(), re.DOTALL | re.MULTILINE)
    (tmp_path / "corpus").mkdir()
    for part in range(3):
        (tmp_path / "corpus" / f"{part}.txt").write_text("".join(LINES[part::3]))
    # Unless its home holds this file, Ray asks cloud metadata services where it is running, even
    # with usage statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    environment = {
        "HOME": str(tmp_path),
        "HF_HOME": constants.HF_HOME,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps Ray on loopback
    }

    subprocess.run(
        [sys.executable, "-c", START + recipe],
        cwd=tmp_path,
        env=os.environ | environment,
        check=True,
        timeout=300,
    )

    tokenizer = Tokenizer.from_file(tmp_path / "tokenizer.json")
    rows = pyarrow.parquet.read_table(tmp_path / "encoded").to_pylist()
    assert sorted(row["text"] for row in rows) == sorted(
        line.removesuffix("\n") for line in LINES if line.strip()
    )
    assert all(tokenizer.decode(row["ids"]) == row["text"] for row in rows)
    assert sum(len(row["ids"]) for row in rows) < sum(len(row["text"]) for row in rows) / 2
