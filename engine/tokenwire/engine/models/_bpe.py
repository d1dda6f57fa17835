"""The byte-pair encoding (BPE) model."""

import math
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from heapq import heapify, heappop, heappush
from itertools import accumulate, chain
from random import Random
from typing import Any, Self

import msgspec
from msgspec import UNSET, UnsetType

from tokenwire.engine import _native
from tokenwire.engine._budget import spend
from tokenwire.engine._errors import LoadError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._schema import Count
from tokenwire.engine._slices import slices
from tokenwire.engine.models._base import BaseModel, Token
from tokenwire.engine.models._merges import possible_merges

_MERGED_AWAY = -1
# The rough time to index one merge, in microseconds. It is charged to the caller's budget.
_RANK_COST = 0.5


def _pairs(tokens: list[str | None], ids: "array[int]", /) -> list[tuple[Any, Any]]:
    """Return the left and right token of each merge in `ids`, which is laid out as `_merge_ids`."""
    return [(tokens[a], tokens[b]) for a, b in zip(ids[0::3], ids[1::3], strict=True)]


class BPE(BaseModel, frozen=True):
    """Byte-pair encoding, which splits a word into characters and then merges neighbouring tokens.

    >>> from tokenwire.engine import Tokenizer
    >>> vocab = {"t": 0, "e": 1, "a": 2, "te": 3, "tea": 4}
    >>> Tokenizer(BPE(vocab, [("t", "e"), ("te", "a")])).encode("teat").tokens
    ['tea', 't']

    - `vocab` maps each token to its id.
    - `merges` lists the pairs to merge, as `("t", "e")` or `"t e"`. At each step, the earliest
      merge that applies is made.
    - `dropout` is the probability of skipping a merge, which makes encoding random.
    - `unk_token` replaces a character that has no token. If it is None, the character is dropped.
    - `continuing_subword_prefix` marks each token that does not start its word.
    - `end_of_word_suffix` marks each token that ends its word.
    - `fuse_unk` joins consecutive unknown tokens into one.
    - `byte_fallback` encodes a character that has no token as `<0xNN>` tokens, one for each byte.
    - `ignore_merges` encodes a word that is in the vocabulary as that token, without merging.

    The last two fields are Tokenwire's own additions to tokenizer.json.

    - `scores` is for a SentencePiece model that `merges` cannot describe. If it is set, `merges` is
      only for other libraries, and merging works as it does in SentencePiece: the two neighbours
      that make the token with the highest score are joined first, and the leftmost pair wins a tie.
      A character can then be merged even if it has no token of its own.
    - `unmatched_ids` lists tokens that `ignore_merges` never produces, even for a word that has
      their text.
    """

    vocab: dict[str, Count] = {}  # noqa: RUF012 (msgspec copies an empty default)
    merges: list[tuple[str, str] | str] = []  # noqa: RUF012
    dropout: float | None = None
    unk_token: str | None = None
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None
    fuse_unk: bool | None = False
    byte_fallback: bool | None = False
    ignore_merges: bool | None = False
    scores: dict[str, float] | UnsetType = UNSET
    unmatched_ids: list[Count] | UnsetType = UNSET

    def __post_init__(self) -> None:
        self._check_ids()
        if not 0 <= (self.dropout or 0) <= 1:
            raise LoadError(f"model.dropout must be from 0 to 1, not {self.dropout}")
        ids = self._merge_ids
        if self._has_distinct_ids:
            self._take_merges(ids)
        if self._unmatched and not (self.ignore_merges and set(self._unmatched).isdisjoint(ids)):
            raise LoadError("model.unmatched_ids needs ignore_merges, and tokens in no merge")
        if self.scores is not UNSET:
            self._check_scores(self.scores)

    def _check_scores(self, scores: Mapping[str, float]) -> None:
        if self.continuing_subword_prefix or self.end_of_word_suffix or self.ignore_merges:
            raise LoadError("model.scores cannot go with a prefix, a suffix or ignore_merges")
        for token, score in scores.items():
            if token not in self.vocab or not math.isfinite(score):
                raise LoadError(f"model.scores[{token!r}]: it needs a token and a finite score")
        # This refuses a token that is too long while loading, and not at the first encode.
        _ = self._applied_merges

    def _take_merges(self, ids: "array[int]") -> Self:
        """Set a new model's merges from `ids`, which is laid out as `_merge_ids` is, and return it.

        No two tokens of the model may share an id.
        """
        # These pairs share the vocabulary's strings, so they take a third of the memory of parsed
        # pairs.
        pair_up = _pairs if _native.why_unavailable() else _native.kernel.merge_pairs
        pairs = [*chain.from_iterable(pair_up(self._tokens, some) for some in slices(ids, 3))]
        msgspec.structs.force_setattr(self, "merges", pairs)
        self.__dict__["_merge_ids"] = ids
        return self

    @property
    def _ids(self) -> Mapping[str, int]:
        return self.vocab

    @property
    def _unmatched(self) -> Sequence[int]:
        return () if self.unmatched_ids is UNSET else self.unmatched_ids

    @property
    def _is_random(self) -> bool:
        return bool(self.dropout)

    @cached_property
    def _merge_ids(self) -> "array[int]":
        """The merges as a flat array, with three ids for each: left, right and merged."""
        vocab, skip = self.vocab, len(self.continuing_subword_prefix or "")
        if self.merges and not skip and not _native.why_unavailable():
            with suppress(TypeError, UnicodeError):
                listed = map(msgspec.json.encode, (vocab, self.merges))
                if found := _native.kernel.listed_merges(next(listed), len(vocab), next(listed)):
                    return found
        ids = array("i")
        for index, merge in enumerate(self.merges):
            if isinstance(merge, str) and merge.startswith("#version"):
                continue
            try:
                left, right = merge.split(" ") if isinstance(merge, str) else merge
                ids.fromlist([vocab[left], vocab[right], vocab[left + right[skip:]]])
            except KeyError as error:
                raise LoadError(
                    f"model.merges[{index}]: {error} is not in the vocabulary"
                ) from None
            except ValueError:
                raise LoadError(f"model.merges[{index}]: {merge!r} is not two tokens") from None
        return ids

    @cached_property
    def _temporary_ids(self) -> dict[str, int]:
        """Temporary ids for the characters that are part of a token, but have no token themselves.

        These ids come after the vocabulary's, and exist only during merging.
        """
        if self.scores is UNSET:
            return {}
        chars = sorted(set("".join(self.scores)).difference(self.vocab))
        return {char: id for id, char in enumerate(chars, len(self._tokens))}

    @cached_property
    def _symbol_ids(self) -> Mapping[str, int]:
        return self.vocab | self._temporary_ids if self._temporary_ids else self.vocab

    @cached_property
    def _applied_merges(self) -> "array[int]":
        """The merges that encoding uses, laid out as `_merge_ids`. `scores` overrides `merges`."""
        if self.scores is UNSET:
            return self._merge_ids
        scores = dict.fromkeys("".join(self.scores), 0.0) | self.scores
        return possible_merges({token: self._symbol_ids[token] for token in scores}, scores)

    @cached_property
    def _tied_ranks(self) -> list[int] | None:
        """The rank of each applied merge, with one rank for equal scores. None if unscored."""
        if self.scores is UNSET:
            return None
        scores = {self.vocab[token]: score for token, score in self.scores.items()}
        firsts: dict[float, int] = {}
        made = self._applied_merges[2::3]
        return [firsts.setdefault(scores[id], rank) for rank, id in enumerate(made)]

    @cached_property
    def _ranks(self) -> dict[tuple[int, int], tuple[int, int]]:
        """The rank and merged id of each pair. A pair that is listed twice has its later rank."""
        ids = self._applied_merges
        spend(_RANK_COST * len(ids) / 3)
        results = zip(self._tied_ranks or range(len(ids) // 3), ids[2::3], strict=True)
        return dict(zip(zip(ids[0::3], ids[1::3], strict=True), results, strict=True))

    def _tokenize(self, word: str, random: Random | None = None) -> list[Token]:
        if self.ignore_merges and not self.dropout and word in self._matched_ids:
            return [(self.vocab[word], 0, len(word))]
        ids, sizes = self._symbols(word)
        self._merge(ids, sizes, random)
        if self._temporary_ids:
            ids, sizes = self._without_stand_ins(ids, sizes)
        # `tokenizers` finds offsets by adding up the tokens' sizes in bytes. So a dropped character
        # shifts the offsets of the rest of its word, and we do the same.
        char_at = [index for index, char in enumerate(word) for _ in char.encode()]
        last = len(char_at) - 1
        return [
            (id, char_at[min(end - size, last)], char_at[min(end - 1, last)] + 1)
            for id, size, end in zip(ids, sizes, accumulate(sizes), strict=True)
            if id != _MERGED_AWAY
        ]

    def _symbols(self, word: str) -> tuple[list[int], list[int]]:
        """Return the ids that merging starts from, and how many bytes of the word each covers."""
        symbols: list[tuple[int, int]] = []
        # As in `tokenizers`, an unknown token is held back until the next known or unknown
        # character. So it comes after any byte tokens in between.
        unknown: list[tuple[int, int]] = []
        known = self._symbol_ids
        for index, char in enumerate(word):
            prefix = self.continuing_subword_prefix if index else None
            suffix = self.end_of_word_suffix if index == len(word) - 1 else None
            token, size = f"{prefix or ''}{char}{suffix or ''}", len(char.encode())
            if token in known:
                symbols += *unknown, (known[token], size)
                unknown = []
            elif self.byte_fallback and (byte_ids := self._byte_ids(token)):
                symbols += ((id, 1) for id in byte_ids)
            elif self.unk_token is not None:
                if unknown and self.fuse_unk:
                    size += unknown.pop()[1]
                symbols += unknown
                unknown = [(self._unknown_id(self.unk_token), size)]
        symbols += unknown
        return [id for id, _ in symbols], [size for _, size in symbols]

    @cached_property
    def _stand_in_chars(self) -> dict[int, str]:
        return {id: char for char, id in self._temporary_ids.items()}

    def _without_stand_ins(self, ids: list[int], sizes: list[int]) -> tuple[list[int], list[int]]:
        """Replace each temporary id that was not merged with byte tokens, or the unknown token."""
        symbols: list[tuple[int, int]] = []
        unknown_id = None if self.unk_token is None else self.vocab.get(self.unk_token)
        for id, size in zip(ids, sizes, strict=True):
            if char := self._stand_in_chars.get(id):
                if self.byte_fallback and (byte_ids := self._byte_ids(char)):
                    symbols += ((byte_id, 1) for byte_id in byte_ids)
                    continue
                id = _MERGED_AWAY if self.unk_token is None else self._unknown_id(self.unk_token)
            if self.fuse_unk and symbols and symbols[-1][0] == id == unknown_id:
                size += symbols.pop()[1]
            if id != _MERGED_AWAY:
                symbols.append((id, size))
        return [id for id, _ in symbols], [size for _, size in symbols]

    def _merge(self, ids: list[int], sizes: list[int], random: Random | None) -> None:
        """Apply the merges to `ids` and `sizes` in place, leaving `_MERGED_AWAY` in freed slots.

        A linked list of symbols and a heap of candidate merges make this O(n log n).
        """
        ranks, count = self._ranks, len(ids)
        before, after = list(range(-1, count)), list(range(1, count + 1))

        def candidate(left: int) -> tuple[int, int, int] | None:
            if left < 0 or after[left] == count:
                return None
            merge = ranks.get((ids[left], ids[after[left]]))
            return merge and (merge[0], left, merge[1])

        queue = list(filter(None, map(candidate, range(count))))
        heapify(queue)
        dropped: list[tuple[int, int, int]] = []
        while queue:
            entry = heappop(queue)
            if random and random.random() < (self.dropout or 0):
                dropped.append(entry)
                continue
            while dropped:
                heappush(queue, dropped.pop())
            _, left, merged = entry
            current = candidate(left)
            if current is None or current[2] != merged:
                continue
            right = after[left]
            ids[left], ids[right] = merged, _MERGED_AWAY
            sizes[left], sizes[right] = sizes[left] + sizes[right], 0
            after[left], before[after[right]] = after[right], left
            for neighbour in filter(None, (candidate(before[left]), candidate(left))):
                heappush(queue, neighbour)
