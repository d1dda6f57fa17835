"""The contract between the kernel and the Python that makes its tables."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tokenwire.engine._native import kernel
from tokenwire.engine.models._base import ID_LIMIT


def import_engine(change, **env):
    """With a kernel that is ours except for `change`."""
    program = f"""
import importlib.util, sys
spec = importlib.util.spec_from_file_location({kernel.__name__!r}, {kernel.__file__!r})
kernel = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
{change}
import tokenwire.engine
"""
    command = [sys.executable, "-c", program]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env)


@pytest.mark.parametrize("change", ["kernel.TABLE_VERSION += 1", "del kernel.TABLE_VERSION"])
def test_a_stale_build_fails_at_import_unless_it_is_turned_off(change):
    assert "built from other sources: install Tokenwire again" in import_engine(change).stderr
    assert import_engine(change, TOKENWIRE_PURE_PYTHON="1").returncode == 0


def test_the_stub_declares_what_the_kernel_exports():
    stub = ast.parse(Path(kernel.__file__).with_name("_kernel.pyi").read_text())
    declared = {node.target.id for node in stub.body if isinstance(node, ast.AnnAssign)}
    declared |= {n.name for n in stub.body if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    assert declared == {name for name in vars(kernel) if not name.startswith("_")}


def test_every_id_that_a_model_may_have_fits_the_kernels_pairs():
    assert ID_LIMIT <= kernel.ID_MASK
