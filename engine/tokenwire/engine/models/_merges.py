"""Derives BPE merges for a vocabulary that only ranks or scores its tokens."""

from array import array
from collections.abc import Mapping

from tokenwire.engine import _native
from tokenwire.engine._errors import LoadError
from tokenwire.engine._packing import numbers, strings

# Every way to split a token is tried, which takes time quadratic in the token's length.
_LONGEST_TOKEN = 1024


def possible_merges(ids: Mapping[str, int], scores: Mapping[str, float] | None) -> "array[int]":
    """List every way to make one of the tokens out of two others, as left, right and merged ids.

    For example, `{"a": 0, "b": 1, "ab": 2}` gives `[0, 1, 2]`.

    The merges are in the order of the tokens or, with `scores`, from the highest score down. Among
    equal scores, the merge with the longer left part comes first. That makes a run of spaces, whose
    tokens all tie, grow from the left, as it does in SentencePiece.
    """
    if len(longest := max(ids, key=len, default="")) > _LONGEST_TOKEN:
        raise LoadError(f"the token {longest[:20]!r}… is longer than {_LONGEST_TOKEN:,}")
    if _native.why_unavailable():
        return _in_python(ids, scores)
    ranks = None
    if scores:
        places = {score: at for at, score in enumerate(sorted({*scores.values()}, reverse=True))}
        ranks = numbers([places[scores[token]] for token in ids])
    return _native.kernel.possible_merges(strings(list(ids)), numbers(ids.values()), ranks)


def _in_python(ids: Mapping[str, int], scores: Mapping[str, float] | None) -> "array[int]":
    merges = [
        (left, right, token)
        for token in ids
        for at in range(1, len(token))
        if (left := token[:at]) in ids and (right := token[at:]) in ids
    ]
    if scores:
        merges.sort(key=lambda merge: (-scores[merge[2]], -len(merge[0])))
    return array("i", [ids[token] for merge in merges for token in merge])
