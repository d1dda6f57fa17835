"""The compiled path: a pipeline turned into flat tables, which the C kernel walks."""

from tokenwire.engine._added import AddedToken
from tokenwire.engine._compiled.pipeline import CompiledPipeline
from tokenwire.engine._compiled.tables import NotCompilable
from tokenwire.engine._native import why_unavailable
from tokenwire.engine._pipeline import Pipeline
from tokenwire.engine._stages import Stages


def best_pipeline(stages: Stages, added: dict[int, AddedToken]) -> tuple[Pipeline, str | None]:
    """The compiled pipeline, or else the general one and the reason why."""
    normalizer = stages.normalizer._ops() if stages.normalizer else []
    pre_tokenizer = stages.pre_tokenizer._ops() if stages.pre_tokenizer else []
    reason = why_unavailable()
    if reason is None:
        try:
            return CompiledPipeline(added, normalizer, pre_tokenizer, stages.model), None
        except NotCompilable as error:
            reason = str(error)
    return Pipeline(added, normalizer, pre_tokenizer, stages.model), reason
