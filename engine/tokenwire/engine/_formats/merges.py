"""Giving a BPE model its merges, where its file lists none."""

from collections.abc import Mapping

from tokenwire.engine._errors import LoadError
from tokenwire.engine.models import BPE
from tokenwire.engine.models._merges import possible_merges


def with_merges(model: BPE, tokens: list[str], scores: Mapping[str, float] | None = None) -> BPE:
    """Give a new model every way to make each token out of two others, in order or by score."""
    try:
        ids = {token: model.vocab[token] for token in tokens}
    except KeyError as error:
        raise LoadError(f"the token {error} is not in the vocabulary") from None
    return model._take_merges(possible_merges(ids, scores))
