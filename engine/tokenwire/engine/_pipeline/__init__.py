"""Text to tokens, on the general path or the compiled one."""

from tokenwire.engine._forking import IMPORTING
from tokenwire.engine._native import why_unavailable
from tokenwire.engine._pipeline.general import Pipeline
from tokenwire.engine._pipeline.tables import NotCompilable
from tokenwire.engine._spec.spec import Spec


def best_pipeline(spec: Spec) -> tuple[Pipeline, str | None]:
    """The fastest pipeline and, if any of it runs in Python, the reason why."""
    reason = why_unavailable()
    if reason is None:
        # Its tables are made with the kernel's constants.
        with IMPORTING:
            from tokenwire.engine._pipeline.compiled import CompiledPipeline

        try:
            compiled = CompiledPipeline(spec)
            return compiled, compiled.why_slow
        except NotCompilable as error:
            reason = str(error)
    return Pipeline(spec), reason
