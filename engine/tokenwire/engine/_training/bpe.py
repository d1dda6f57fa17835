"""Byte-pair encoding: merge the commonest pair of neighbours, again and again.

    {"low": 5, "lot": 2}  ->  l + o, lo + w, lo + t

A merge visits only the places where its pair stands, and each visit removes a symbol for good.
All merges together so take O(n log n) in the characters of the distinct words, however long one is.
"""

import heapq
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from tokenwire.engine._training.alphabet import WordCounts, count_characters, room_left
from tokenwire.engine._training.progress import Progress
from tokenwire.engine.trainers import BpeTrainer, WordPieceTrainer

_Pair = tuple[int, int]
_GAP = -1  # between two words, and where a symbol was merged into its left neighbour


def learn_merges(
    words: WordCounts,
    reserved: Sequence[str],
    trainer: BpeTrainer | WordPieceTrainer,
    progress: Progress,
) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """The vocabulary, which opens with `reserved`, and the merges in rank order."""
    prefix = trainer.continuing_subword_prefix or ""
    suffix = (trainer.end_of_word_suffix or "") if isinstance(trainer, BpeTrainer) else ""
    alphabet = _alphabet(words, trainer)

    def spell(word: str) -> list[str]:
        symbols = [prefix + character for character in word]
        symbols[0] = word[0]
        symbols[-1] += suffix
        return [s for s, character in zip(symbols, word, strict=True) if character in alphabet]

    affixed = {symbol for word in words for symbol in spell(word)}
    tokens = list(dict.fromkeys([*reserved, *sorted(alphabet), *sorted(affixed)]))
    room_left(trainer.vocab_size, len(tokens))
    vocab = {token: id for id, token in enumerate(tokens)}
    lengths = dict.fromkeys(vocab.values(), 1)  # in characters of text, which affixes are not
    pairs = _Pairs(([vocab[s] for s in spell(word)], count) for word, count in words.items())

    # Two pairs can spell one token, which lets a merged pair turn up again: hence a dict.
    merges: dict[tuple[str, str], None] = {}
    while len(tokens) < trainer.vocab_size and (pair := pairs.commonest(trainer.min_frequency)):
        left, right = pair
        length = lengths[left] + lengths[right]
        if trainer.max_token_length and length > trainer.max_token_length:
            continue
        token = tokens[left] + tokens[right].removeprefix(prefix)
        if token not in vocab:
            vocab[token] = len(tokens)
            tokens.append(token)
        lengths[vocab[token]] = length
        merges[tokens[left], tokens[right]] = None
        pairs.merge(pair, vocab[token])
        progress("merging", len(tokens), trainer.vocab_size)
    return vocab, list(merges)


def _alphabet(words: WordCounts, trainer: BpeTrainer | WordPieceTrainer) -> set[str]:
    counts = count_characters(words)
    initial = set(trainer.initial_alphabet)
    ranked = sorted(initial.union(counts), key=lambda c: (c not in initial, -counts[c], c))
    return set(ranked[: trainer.limit_alphabet])


class _Pairs:
    """All words as one doubly linked list of symbols, with the count and places of each pair.

    Counts are always exact. The places and the heap may hold stale entries, which cost less to
    skip when they come up than to find when they go stale.
    """

    def __init__(self, words: Iterable[tuple[list[int], int]]) -> None:
        self._symbols = [_GAP]
        self._weights = [0]
        for symbols, count in words:
            self._symbols += [*symbols, _GAP]
            self._weights += [count] * (len(symbols) + 1)
        size = len(self._symbols)
        self._before = array("q", range(-1, size - 1))
        self._after = array("q", range(1, size + 1))
        self._counts: defaultdict[_Pair, int] = defaultdict(int)
        self._places: defaultdict[_Pair, array[int]] = defaultdict(lambda: array("q"))
        for place, pair in enumerate(pairwise(self._symbols)):
            if _GAP not in pair:
                self._counts[pair] += self._weights[place]
                self._places[pair].append(place)
        self._heap = [(-count, pair) for pair, count in self._counts.items()]
        heapq.heapify(self._heap)

    def commonest(self, min_frequency: int) -> _Pair | None:
        """Takes the commonest pair off the heap. Of equals, that with the lowest ids wins."""
        while self._heap:
            negated, pair = heapq.heappop(self._heap)
            count = self._counts[pair]
            if count == -negated:
                return pair if count >= min_frequency else None
            if count:
                heapq.heappush(self._heap, (-count, pair))
        return None

    def merge(self, pair: _Pair, merged: int) -> None:
        symbols, before, after = self._symbols, self._before, self._after
        counts, places = self._counts, self._places
        left, right = pair
        grown = set()
        # Left to right, as the encoder will go: "aaa" becomes "aa" "a".
        for place in sorted(places.pop(pair)):
            absorbed = after[place]
            if symbols[place] != left or symbols[absorbed] != right:
                continue
            weight = self._weights[place]
            counts[pair] -= weight
            symbols[place], symbols[absorbed] = merged, _GAP
            previous, following = before[place], after[absorbed]
            after[place], before[following] = following, place
            if (neighbour := symbols[previous]) != _GAP:
                counts[neighbour, left] -= weight
                counts[new := (neighbour, merged)] += weight
                places[new].append(previous)
                grown.add(new)
            if (neighbour := symbols[following]) != _GAP:
                counts[right, neighbour] -= weight
                counts[new := (merged, neighbour)] += weight
                places[new].append(place)
                grown.add(new)
        for new in grown:
            if counts[new]:
                heapq.heappush(self._heap, (-counts[new], new))
