"""BPE merges, for vocabularies that give only each token's priority."""

from collections.abc import Container, Iterable

from tokenwire.engine._errors import LoadError

# Every cut of a token is tried, which takes the square of its length.
_LONGEST_TOKEN = 1024


def merges_for(tokens: list[str], parts: Container[str]) -> list[tuple[str, str] | str]:
    """Every way to make each token of two parts, in the order of the tokens."""
    if len(longest := max(tokens, key=len, default="")) > _LONGEST_TOKEN:
        raise LoadError(f"the token {longest[:20]!r}… is longer than {_LONGEST_TOKEN:,}")
    return [
        (left, right)
        for token in tokens
        for at in range(1, len(token))
        if (left := token[:at]) in parts and (right := token[at:]) in parts
    ]


def merges_by_score(scored: Iterable[tuple[str, float]]) -> list[tuple[str, str] | str]:
    """SentencePiece breaks a tie for the leftmost pair, and runs of spaces all tie.

    Such a run grows from the left, as it also does if the longer left part goes first.
    """
    scores = dict(scored)
    merges = merges_for(list(scores), scores)
    merges.sort(key=lambda pair: (-scores[pair[0] + pair[1]], -len(pair[0])))
    return merges
