"""Learns a Unigram model: estimates how likely each piece is, drops the least useful, and repeats.

The pieces that training starts from are called seeds.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from heapq import nlargest
from itertools import compress
from math import fsum, log

from tokenwire.engine._training.alphabet import WordCounts, count_characters, room_left
from tokenwire.engine._training.lattice import LONGEST_WORD, Lattice
from tokenwire.engine._training.progress import Progress
from tokenwire.engine.trainers import UnigramTrainer

# More seeds, or rarer ones, give a worse model. Rare words then stay whole at first, so the short
# pieces that unseen words need look unused, and are dropped first.
_SEEDS_PER_TOKEN = 3
_LEAST_SEED_COUNT = 3
# A piece whose expected count is below this counts as unused.
_LEAST_USES = 0.5


def learn_pieces(
    words: WordCounts, reserved: Sequence[str], trainer: UnigramTrainer, progress: Progress
) -> list[tuple[str, float]]:
    """Return the vocabulary: `reserved`, and then the learnt pieces, the most likely first.

    Each learnt piece comes with its log probability.
    """
    words = _split_long_words(words)
    characters = count_characters(words)
    alphabet = sorted({*characters, *trainer.initial_alphabet})
    room = room_left(trainer.vocab_size, len({*reserved, *alphabet}))
    longest = min(trainer.max_piece_length, max(map(len, words)))
    seeds = _seeds(words, set(reserved), longest, room * _SEEDS_PER_TOKEN, progress)

    model = _PieceEstimates(words, {c: characters[c] for c in alphabet} | seeds, longest)
    while True:
        for _ in range(trainer.n_sub_iterations):
            model.estimate()
        size = len(model.optional)
        progress("pruning", len(seeds) - size, max(len(seeds) - room, 0))
        if size <= room:
            break
        used = sum(model.uses[piece] >= _LEAST_USES for piece in model.optional)
        model.prune(max(room, min(used, int(size * trainer.shrinking_factor))))

    # Every JSON parser reads a short decimal as the same float, so all libraries break ties in the
    # same way.
    scores = {piece: round(score, 6) for piece, score in model.scored() if piece not in reserved}
    ranked = sorted(scores.items(), key=lambda entry: (-entry[1], entry[0]))
    return [(token, 0.0) for token in reserved] + ranked


def _split_long_words(words: WordCounts) -> WordCounts:
    """Split the words that are too long for a lattice."""
    parts: Counter[str] = Counter()
    for word, count in words.items():
        for start in range(0, len(word), LONGEST_WORD):
            parts[word[start : start + LONGEST_WORD]] += count
    return parts


def _seeds(
    words: WordCounts, reserved: Collection[str], longest: int, limit: int, progress: Progress
) -> dict[str, int]:
    """Return up to `limit` repeated substrings that cover the most text, and how much each covers.

    A substring cannot be more frequent than its prefix. So for each length, only extensions of the
    substrings that were kept for the previous length are counted.
    """
    seeds: dict[str, int] = {}
    shorter: dict[str, int] = count_characters(words)
    for length in range(2, longest + 1):
        counts: Counter[str] = Counter()
        for word, count in words.items():
            for start in range(len(word) - length + 1):
                if word[start : start + length - 1] in shorter:
                    counts[word[start : start + length]] += count
        kept = {text: n for text, n in counts.most_common(limit) if n >= _LEAST_SEED_COUNT}
        for text, count in kept.items():
            if text not in reserved:
                seeds[text] = count * length
                for part in text[1:], text[:-1]:
                    # A part that occurs only inside `text` would just compete with `text`.
                    if shorter.get(part) == count:
                        seeds.pop(part, None)
        shorter = kept
        progress("seeding", length, longest)
    return dict(Counter(seeds).most_common(limit))


class _PieceEstimates:
    """The pieces and their probabilities during training.

    A piece keeps its id when others are dropped. Single characters are never dropped, and
    `optional` holds the longer pieces that remain.
    """

    def __init__(self, words: WordCounts, weights: dict[str, int], longest: int) -> None:
        self._texts = list(weights)
        ids = {text: piece for piece, text in enumerate(self._texts)}
        self._words = [(Lattice(word, ids, longest), count) for word, count in words.items()]
        # For each optional piece, the ways to make it out of shorter pieces.
        self.optional = {
            piece: Lattice(text, ids, len(text) - 1) for text, piece in ids.items() if len(text) > 1
        }
        self._set_uses(list(weights.values()))

    def estimate(self) -> None:
        """Update the probabilities with one step of expectation maximization."""
        expected = [0.0] * len(self._texts)
        for lattice, count in self._words:
            lattice.add_expected(self._scores, count, expected)
        self._set_uses(expected)

    def prune(self, size: int) -> None:
        """Keep the `size` optional pieces that add most to the likelihood of the corpus."""

        def loss(piece: int) -> float:
            second_best = self.optional[piece].best_scores(self._scores)[-1]
            return self.uses[piece] * (self._scores[piece] - second_best)

        self.optional = {p: self.optional[p] for p in nlargest(size, self.optional, key=loss)}
        alive = self._alive()
        for lattice, _ in self._words:
            lattice.keep(alive)
        for lattice in self.optional.values():
            lattice.keep(alive)

    def scored(self) -> list[tuple[str, float]]:
        """Return the text and the log probability of each remaining piece."""
        return list(compress(zip(self._texts, self._scores, strict=True), self._alive()))

    def _alive(self) -> list[bool]:
        return [len(text) == 1 or piece in self.optional for piece, text in enumerate(self._texts)]

    def _set_uses(self, uses: Sequence[float]) -> None:
        self.uses = uses
        total = fsum(uses)
        self._scores = [log(max(count, _LEAST_USES) / total) for count in uses]
