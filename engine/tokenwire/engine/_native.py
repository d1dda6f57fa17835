"""Imports the C kernel, if it is built and not switched off. No other module imports it."""

import os
from importlib.util import find_spec

__all__ = ["kernel", "why_unavailable"]

# The version of the tables that this source makes. The kernel does not check their shapes, so raise
# the version here and in engine/kernel/program.h whenever a table or a call's arguments change.
_TABLE_VERSION = 14


def _why_not_now() -> str | None:
    if os.environ.get("TOKENWIRE_PURE_PYTHON", "0") not in ("", "0"):
        return "TOKENWIRE_PURE_PYTHON is set"
    if find_spec("tokenwire.engine._kernel") is None:
        return "the C kernel was not built: install a C compiler, then Tokenwire again"
    return None


def why_unavailable() -> str | None:
    """Return the reason why `kernel` cannot be used, or None if it can."""
    return _WHY_NOT_IMPORTED or _why_not_now()


_WHY_NOT_IMPORTED = _why_not_now()
if _WHY_NOT_IMPORTED is None:
    from tokenwire.engine import _kernel as kernel

    if getattr(kernel, "TABLE_VERSION", None) != _TABLE_VERSION:
        raise ImportError(
            f"{kernel.__file__} was built from other sources: install Tokenwire again"
        )
