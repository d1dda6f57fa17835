"""BPE merges, for vocabularies that give only each token's priority."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import asdict

from tokenwire.engine import _native
from tokenwire.engine._errors import LoadError
from tokenwire.engine._shapes import numbers, strings
from tokenwire.engine.models import BPE

# Every cut of a token is tried, which takes the square of its length.
_LONGEST_TOKEN = 1024


def with_merges(model: BPE, tokens: list[str], scores: Mapping[str, float] | None = None) -> BPE:
    """A new model with every way to make each token of two others, in order or by score.

    SentencePiece breaks a tie for the leftmost pair, and runs of spaces all tie. Such a run grows
    from the left, as it also does if the longer left part goes first.
    """
    if len(longest := max(tokens, key=len, default="")) > _LONGEST_TOKEN:
        raise LoadError(f"the token {longest[:20]!r}… is longer than {_LONGEST_TOKEN:,}")
    if _native.why_unavailable() or not all(map(model.vocab.__contains__, tokens)):
        fields: dict[str, Any] = asdict(model) | {"merges": _pairs(tokens, scores)}
        return BPE(**fields)
    ranks = None
    if scores:
        places = {score: at for at, score in enumerate(sorted({*scores.values()}, reverse=True))}
        ranks = numbers([places[scores[token]] for token in tokens])
    ids = numbers(map(model.vocab.__getitem__, tokens))
    return model._take_merges(_native.kernel.possible_merges(strings(tokens), ids, ranks))


def _pairs(tokens: Sequence[str], scores: Mapping[str, float] | None) -> list[tuple[str, str]]:
    parts = set(tokens)
    pairs = [
        (left, right)
        for token in tokens
        for at in range(1, len(token))
        if (left := token[:at]) in parts and (right := token[at:]) in parts
    ]
    if scores:
        pairs.sort(key=lambda pair: (-scores[pair[0] + pair[1]], -len(pair[0])))
    return pairs
