"""Learns BPE merges, by merging the most frequent pair of neighbouring symbols again and again.

    {"low": 5, "lot": 2}  ->  l + o, lo + w, lo + t

A merge visits only the positions where its pair occurs, and each visit removes a symbol. So all
merges together take O(n log n) time, where n is the number of characters in the distinct words,
however long one word is.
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
# This symbol separates words, and replaces a symbol that was merged into its left neighbour.
_GAP = -1


def learn_merges(
    words: WordCounts,
    reserved: Sequence[str],
    trainer: BpeTrainer | WordPieceTrainer,
    progress: Progress,
) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """Return the vocabulary, which starts with `reserved`, and the merges in order of rank."""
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
    # The number of characters that each token covers, not counting its prefix or suffix.
    lengths = dict.fromkeys(vocab.values(), 1)
    pairs = _Pairs(([vocab[s] for s in spell(word)], count) for word, count in words.items())

    # Two different pairs can make the same token, so a pair that was already merged can occur
    # again. A dict lists that pair only once.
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
    """All words as one doubly linked list of symbols, with the count and positions of each pair.

    The counts are always exact. The positions and the heap may hold stale entries, because skipping
    one later is cheaper than finding and removing it.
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
        """Pop the most frequent pair, or return None if none occurs `min_frequency` times.

        In a tie, the pair with the lowest ids wins.
        """
        while self._heap:
            negated, pair = heapq.heappop(self._heap)
            count = self._counts[pair]
            if count == -negated:
                return pair if count >= min_frequency else None
            if count:
                heapq.heappush(self._heap, (-count, pair))
        return None

    def merge(self, pair: _Pair, merged: int) -> None:
        """Replace every occurrence of `pair` with the symbol `merged`, and update the counts."""
        symbols, before, after = self._symbols, self._before, self._after
        counts, places = self._counts, self._places
        left, right = pair
        grown = set()
        # Merge from left to right, as the encoder does, so that "aaa" becomes "aa", "a".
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
