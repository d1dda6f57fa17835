"""The commands in docs/performance.md name benchmarks that exist and can be imported.

They take far too long to run in a test.
"""

import pkgutil
import re
import subprocess
import sys

import pytest

import benchmarks
from tests.test_docs import PAGES, ROOT

PAGE = PAGES["docs/performance.md"]
MODULES = [module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]


def test_the_pages_commands_name_real_targets_and_modules():
    targets = set(re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text()))
    assert set() < set(re.findall(r"(?m)(?:^|`)make ([\w-]+)", PAGE)) <= targets
    assert set() < set(re.findall(r"python -m ([\w.]+)", PAGE)) <= set(MODULES)


@pytest.mark.sweep
def test_every_benchmark_can_be_imported():
    subprocess.run([sys.executable, "-c", f"import {', '.join(MODULES)}"], cwd=ROOT, check=True)
