"""What starting each part really loads, third parties' imports included.

`.importlinter` holds what our own source may import.
"""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("tokenwire", {"tokenwire.engine", "tokenwire.client"}),
        ("tokenwire.engine", {"asyncio", "grpc", "google", "tokenwire.v1", "tokenwire.server"}),
        ("tokenwire.client", {"tokenwire.engine", "tokenwire.server"}),
        ("tokenwire.cli", {"asyncio", "grpc", "google"}),
        ("tokenwire.server.core.worker", {"grpc", "google"}),
        ("tokenwire.server.rpc.jobs", {"grpc"}),
    ],
)
def test_importing_loads_no_unwanted_package(module, unwanted):
    program = f"import sys; old = set(sys.modules); import {module}; print(*set(sys.modules) - old)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert module in loaded
    assert not loaded & {*unwanted, "numpy", "pyarrow", "transformers"}
