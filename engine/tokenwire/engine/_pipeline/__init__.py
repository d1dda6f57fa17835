"""Turns text into tokens, either in Python (the general path) or in C (the compiled path)."""

from tokenwire.engine._forking import IMPORTING
from tokenwire.engine._native import why_unavailable
from tokenwire.engine._pipeline.general import Pipeline
from tokenwire.engine._pipeline.tables import NotCompilable
from tokenwire.engine._spec.spec import Spec


def best_pipeline(spec: Spec) -> tuple[Pipeline, str | None]:
    """Return the fastest pipeline for a spec and, if part of it runs in Python, the reason why."""
    reason = why_unavailable()
    if reason is None:
        # That module reads the kernel's constants on import, so it needs the kernel to exist.
        with IMPORTING:
            from tokenwire.engine._pipeline.compiled import CompiledPipeline

        try:
            compiled = CompiledPipeline(spec)
            return compiled, compiled.why_slow
        except NotCompilable as error:
            reason = str(error)
    return Pipeline(spec), reason
