"""Byte-pair encoding: start from characters, and keep applying the earliest merge that fits."""

from array import array
from collections.abc import Mapping
from contextlib import suppress
from heapq import heapify, heappop, heappush
from itertools import accumulate, chain
from random import Random
from typing import Any, Self

import msgspec

from tokenwire.engine import _native
from tokenwire.engine._budget import spend
from tokenwire.engine._errors import LoadError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._schema import Count
from tokenwire.engine._slices import slices
from tokenwire.engine.models._base import BaseModel, Token

_MERGED_AWAY = -1
# Rough microseconds, for a budget.
_RANK_COST = 0.5


def _pairs(tokens: list[str | None], ids: "array[int]", /) -> list[tuple[Any, Any]]:
    return [(tokens[a], tokens[b]) for a, b in zip(ids[0::3], ids[1::3], strict=True)]


class BPE(BaseModel, frozen=True):
    """With the merges `t e` and `te a`, "teat" is `tea` `t`."""

    vocab: dict[str, Count] = {}  # noqa: RUF012 (msgspec copies an empty default)
    merges: list[tuple[str, str] | str] = []  # noqa: RUF012
    dropout: float | None = None
    unk_token: str | None = None
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None
    fuse_unk: bool | None = False
    byte_fallback: bool | None = False
    ignore_merges: bool | None = False

    def __post_init__(self) -> None:
        self._check_ids()
        if not 0 <= (self.dropout or 0) <= 1:
            raise LoadError(f"model.dropout must be from 0 to 1, not {self.dropout}")
        ids = self._merge_ids
        if self._has_distinct_ids:
            self._take_merges(ids)

    def _take_merges(self, ids: "array[int]") -> Self:
        """Give a new model, whose ids are distinct, its merges as `_merge_ids` has them."""
        # Pairs of the vocabulary's own strings take a third of the memory of those parsed.
        pair_up = _pairs if _native.why_unavailable() else _native.kernel.merge_pairs
        pairs = [*chain.from_iterable(pair_up(self._tokens, some) for some in slices(ids, 3))]
        msgspec.structs.force_setattr(self, "merges", pairs)
        self.__dict__["_merge_ids"] = ids
        return self

    @property
    def _ids(self) -> Mapping[str, int]:
        return self.vocab

    @property
    def _is_random(self) -> bool:
        return bool(self.dropout)

    @cached_property
    def _merge_ids(self) -> "array[int]":
        """The left, right and merged id of each merge in turn."""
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
    def _ranks(self) -> dict[tuple[int, int], tuple[int, int]]:
        """The rank and result of each pair. A pair that is listed twice takes its later rank."""
        ids = self._merge_ids
        spend(_RANK_COST * len(self.merges))
        return dict(zip(zip(ids[0::3], ids[1::3], strict=True), enumerate(ids[2::3]), strict=True))

    def _tokenize(self, word: str, random: Random | None = None) -> list[Token]:
        if self.ignore_merges and not self.dropout and word in self.vocab:
            return [(self.vocab[word], 0, len(word))]
        ids, sizes = self._symbols(word)
        self._merge(ids, sizes, random)
        # The reference lays the sizes end to end in bytes, so a dropped character shifts the
        # offsets of the rest of its word.
        char_at = [index for index, char in enumerate(word) for _ in char.encode()]
        last = len(char_at) - 1
        return [
            (id, char_at[min(end - size, last)], char_at[min(end - 1, last)] + 1)
            for id, size, end in zip(ids, sizes, accumulate(sizes), strict=True)
            if id != _MERGED_AWAY
        ]

    def _symbols(self, word: str) -> tuple[list[int], list[int]]:
        """The ids that merging starts from, and how many bytes each stands for."""
        symbols: list[tuple[int, int]] = []
        # As in the reference, an unknown token waits for the next known character, even past
        # characters that fall back to bytes.
        unknown: list[tuple[int, int]] = []
        for index, char in enumerate(word):
            prefix = self.continuing_subword_prefix if index else None
            suffix = self.end_of_word_suffix if index == len(word) - 1 else None
            token, size = f"{prefix or ''}{char}{suffix or ''}", len(char.encode())
            if token in self.vocab:
                symbols += *unknown, (self.vocab[token], size)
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

    def _merge(self, ids: list[int], sizes: list[int], random: Random | None) -> None:
        """Merge in place in O(n log n): a linked list of symbols, and a heap of candidates."""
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
