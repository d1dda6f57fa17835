"""The engine is usable without the network stack, and the client without the engine."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FORBIDDEN = {
    "engine": {"asyncio", "grpc", "google", "tokenwire.v1", "tokenwire.server", "tokenwire.client"},
    "client": {"tokenwire.engine", "tokenwire.server"},
}
ORACLES = {"tokenizers", "transformers", "tiktoken", "sentencepiece"}


def among(modules, packages):
    return {
        module for module in modules for name in packages if f"{module}.".startswith(f"{name}.")
    }


def named_in_source(part):
    """Every absolute import, those inside functions too."""
    for path in (ROOT / part).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", ["engine", "client", "server"])
def test_source_names_no_forbidden_package(part):
    modules = set(named_in_source(part))
    assert modules
    assert not among(modules, FORBIDDEN.get(part, set()) | ORACLES)


@pytest.mark.parametrize("part", FORBIDDEN)
def test_importing_loads_no_forbidden_package(part):
    program = (
        f"import sys; before = set(sys.modules); import tokenwire.{part}; "
        "print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert f"tokenwire.{part}" in loaded
    assert not among(loaded, FORBIDDEN[part] | {"numpy"})
