"""The C kernel, where it may be used."""

import os
from importlib.util import find_spec


def why_unavailable() -> str | None:
    if os.environ.get("TOKENWIRE_PURE_PYTHON", "0") not in ("", "0"):
        return "TOKENWIRE_PURE_PYTHON is set"
    if find_spec("tokenwire.engine._kernel") is None:
        return "the C kernel was not built: install a C compiler, then Tokenwire again"
    return None
