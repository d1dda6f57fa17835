"""Helpers for the start of every vocabulary, which is the reserved tokens and then an alphabet."""

from collections import Counter
from collections.abc import Mapping

from tokenwire.engine._errors import TrainingError

WordCounts = Mapping[str, int]
"""How often each word occurs. The words are sorted, so the corpus's order has no effect."""


def count_characters(words: WordCounts) -> Counter[str]:
    """Return how often each character occurs in the corpus."""
    characters: Counter[str] = Counter()
    for word, count in words.items():
        for character in word:
            characters[character] += count
    return characters


def room_left(vocab_size: int, required: int) -> int:
    """Return how many tokens can be learnt. Raise TrainingError if `required` ones do not fit."""
    if required > vocab_size:
        raise TrainingError(
            f"a vocabulary of {vocab_size} is too small: "
            f"the special tokens and the alphabet alone need {required}"
        )
    return vocab_size - required
