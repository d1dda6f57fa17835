"""The Unigram model of SentencePiece."""

import math
from array import array
from collections.abc import Mapping, Sequence
from itertools import count
from operator import itemgetter
from random import Random
from typing import cast

import msgspec
from msgspec import UNSET, UnsetType

from tokenwire.engine import _native
from tokenwire.engine._errors import InputError, LoadError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._schema import Count
from tokenwire.engine.models._base import ID_LIMIT, BaseModel, Token

_UNKNOWN_PENALTY = 10.0
_TENS = array("d", [10**places for places in range(309)])


def _as_the_reference_reads(scores: list[float]) -> "array[float]":
    """Return the scores as `tokenizers` would read them from JSON.

    Its parser rounds the digits to a float and then divides by a power of ten, which rounds again.
    The last bit may then differ from Python's, and that is enough to break a tie.
    """
    read = array("d", scores)
    written = msgspec.json.encode(read.tolist())
    if not _native.why_unavailable():
        _native.kernel.reread_scores(written, read, _TENS)
        return read
    for index, text in enumerate(written[1:-1].split(b",")):
        mantissa, _, exponent = text.partition(b"e")
        whole, _, fraction = mantissa.partition(b".")
        if 0 < (places := len(fraction) - int(exponent or 0)) < len(_TENS):
            read[index] = float(whole + fraction) / _TENS[places]
    return read


def tie_preserving_scores(scores: list[float]) -> list[float]:
    """Adjust 32-bit scores very slightly, so that `tokenizers` reads them from JSON exactly.

    The adjusted scores also add up without rounding. So two paths that have the same pieces in a
    different order tie, as they do in SentencePiece.
    """
    tied, left = scores.copy(), list(range(len(scores)))
    for step in range(32):
        candidates = [scores[index] + step * 2**-32 for index in left]
        outcomes = zip(left, candidates, _as_the_reference_reads(candidates), strict=True)
        left = []
        for index, candidate, read in outcomes:
            if read == candidate:
                tied[index] = candidate
            else:
                left.append(index)
    return tied


class Unigram(BaseModel, frozen=True):
    """Splits a word into the pieces whose scores have the highest sum.

    >>> from tokenwire.engine import Tokenizer
    >>> vocab = [("t", -3.0), ("ea", -3.0), ("te", -1.0), ("a", -2.0)]
    >>> Tokenizer(Unigram(vocab)).encode("tea").tokens
    ['te', 'a']

    - `vocab` lists each piece with its score, which is a log probability. A piece's id is its index
      in the list.
    - `unk_id` is the id for characters that no piece covers. If it is None, they raise InputError.
    - `byte_fallback` encodes such characters as `<0xNN>` tokens instead, one for each byte. It
      needs an `unk_id` too.
    - `unmatched_ids` is Tokenwire's own addition to tokenizer.json. It lists pieces that are never
      found in a word, just as SentencePiece never finds `</s>`.
    """

    vocab: list[tuple[str, float]] = []  # noqa: RUF012 (msgspec copies an empty default)
    unk_id: Count | None = None
    byte_fallback: bool = False
    unmatched_ids: list[Count] | UnsetType = UNSET

    def __post_init__(self) -> None:
        # An id is an index, so it can be out of range only if the list is too long.
        if len(self.vocab) > ID_LIMIT:
            self._check_ids()
        if self.unk_id is not None and self.unk_id >= len(self.vocab):
            raise LoadError(f"model.unk_id: {self.unk_id} is not in the vocabulary")
        if not all(map(math.isfinite, map(itemgetter(1), self.vocab))):
            raise LoadError("model.vocab: every score must be finite")

    @cached_property
    def _ids(self) -> Mapping[str, int]:
        return dict(zip(cast("list[str]", self._tokens), count()))

    @cached_property
    def _tokens(self) -> list[str | None]:
        return list(map(itemgetter(0), self.vocab))

    @property
    def _unmatched(self) -> Sequence[int]:
        return () if self.unmatched_ids is UNSET else self.unmatched_ids

    @property
    def _size(self) -> int:
        return len(self.vocab)

    @cached_property
    def _scores(self) -> "array[float]":
        return _as_the_reference_reads(list(map(itemgetter(1), self.vocab)))

    def _keep_scores_exact(self) -> None:
        """Use the scores of `vocab` as they are. Call this before the model is first used.

        This is for scores that `tokenizers` has already read. Imitating its rounding a second time
        could break a tie the other way.
        """
        vars(self)["_scores"] = array("d", map(itemgetter(1), self.vocab))

    @cached_property
    def _unknown_score(self) -> float:
        return min(self._scores, default=0) - _UNKNOWN_PENALTY

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self._ids), default=0)

    def _is_verbatim(self, id: int) -> bool:
        return id == self.unk_id

    def _tokenize(self, word: str, random: Random | None = None) -> list[Token]:
        tokens: list[Token] = []
        for id, start, end in self._best_path(word):
            text = word[start:end]
            if text in self._matched_ids:
                tokens.append((self._matched_ids[text], start, end))
            else:
                byte_ids = self._byte_ids(text) if self.byte_fallback else None
                tokens += ((byte_id, start, end) for byte_id in byte_ids or [id])
        return tokens

    def _best_path(self, word: str) -> list[Token]:
        """Return the split with the highest score, found with the Viterbi algorithm.

        In a tie, the piece that starts earliest wins. Consecutive unknown characters become one
        token.
        """
        ids, scores = self._matched_ids, self._scores
        # For each position, the best path that ends there: its score, and its last piece's id and
        # start.
        best = {0: (0.0, 0, 0)}

        def offer(id: int | None, score: float, start: int, end: int) -> None:
            total = score + best[start][0]
            if end not in best or total > best[end][0]:
                if id is None:
                    raise InputError("the text needs an unknown token, and the model has no unk_id")
                best[end] = total, id, start

        for start, char in enumerate(word):
            for end in range(start + 1, min(len(word), start + self._longest) + 1):
                if (id := ids.get(word[start:end])) is not None:
                    offer(id, scores[id], start, end)
            if char not in ids:
                offer(self.unk_id, self._unknown_score, start, start + 1)

        path: list[Token] = []
        end = len(word)
        while end:
            _, id, start = best[end]
            if id == self.unk_id and path and path[-1][0] == id:
                end = path.pop()[2]
            path.append((id, start, end))
            end = start
        return path[::-1]
