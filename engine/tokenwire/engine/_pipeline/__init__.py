"""The compiled path: a pipeline turned into flat tables, which the C kernel walks."""

from tokenwire.engine._native import why_unavailable
from tokenwire.engine._pipeline.compiled import CompiledPipeline
from tokenwire.engine._pipeline.finder import AddedToken
from tokenwire.engine._pipeline.general import Pipeline
from tokenwire.engine._pipeline.tables.shapes import NotCompilable
from tokenwire.engine._spec.spec import Stages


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
