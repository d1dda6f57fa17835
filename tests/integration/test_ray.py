"""The manual's command for a cluster, run as written on a local Ray."""

import os
import re
import subprocess
import sys
from pathlib import Path

from huggingface_hub import constants

from tests.cli.datasets import ODD_TEXTS, write
from tests.serving import TOKENWIRE

MANUAL = Path(__file__).parents[2] / "docs" / "datasets.md"
# It keeps Ray up while it runs a command, in which the address "auto" then finds it.
START = """\
import os, subprocess, sys
import ray
ray.init("local", num_cpus=3, num_gpus=0, include_dashboard=False, object_store_memory=200 << 20)
assert ray.util.get_node_ip_address() == "127.0.0.1"
os.environ["RAY_ADDRESS"] = ray.get_runtime_context().gcs_address
sys.exit(subprocess.run(sys.argv[1:]).returncode)
"""


def shards_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.parquet")}


def test_a_cluster_makes_the_same_shards_and_names_the_same_faults(tmp_path):
    [recipe] = re.findall(r"^```sh\ntokenwire (.*?)^```", MANUAL.read_text(), re.S | re.M)
    records = [{"text": text} for text in ODD_TEXTS]
    write(tmp_path / "corpus/a.parquet", records)
    write(tmp_path / "corpus/b.jsonl.zst", records * 20_000)
    write(tmp_path / "corpus/c.jsonl", [*records, "{"])
    # Unless its home holds this file, Ray asks cloud metadata services where it is running, even
    # with usage statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    environment = {
        "HOME": str(tmp_path),
        "HF_HOME": constants.HF_HOME,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps Ray on loopback
    }

    def run(*command):
        options = {"capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, **options)
        assert done.returncode == 1 and "tokenwire: corpus/c.jsonl, line 7: " in done.stderr
        return shards_in(tmp_path / "shards")

    on_ray = run(sys.executable, "-c", START, TOKENWIRE, *recipe.split())
    (tmp_path / "shards").rename(tmp_path / "from-ray")
    assert len(on_ray) == 3 and on_ray == run(TOKENWIRE, *recipe.split()[:-2])
