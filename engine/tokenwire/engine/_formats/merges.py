"""Gives a BPE model its merges, for a file that lists none."""

from collections.abc import Mapping

from tokenwire.engine._errors import LoadError
from tokenwire.engine.models import BPE
from tokenwire.engine.models._merges import possible_merges


def with_merges(model: BPE, tokens: list[str], scores: Mapping[str, float] | None = None) -> BPE:
    """Give a new model a merge for every way to make one of `tokens` out of two others.

    The merges are ranked in the order of `tokens` or, if there are `scores`, by score. The model is
    modified and returned.
    """
    try:
        ids = {token: model.vocab[token] for token in tokens}
    except KeyError as error:
        raise LoadError(f"the token {error} is not in the vocabulary") from None
    return model._take_merges(possible_merges(ids, scores))
