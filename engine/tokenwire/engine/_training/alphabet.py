"""What every model's vocabulary starts from: reserved tokens, then an alphabet."""

from collections import Counter
from collections.abc import Mapping

from tokenwire.engine._errors import TrainingError

WordCounts = Mapping[str, int]
"""How often each word occurs, in sorted order, so that nothing depends on who counted what."""


def count_characters(words: WordCounts) -> Counter[str]:
    characters: Counter[str] = Counter()
    for word, count in words.items():
        for character in word:
            characters[character] += count
    return characters


def room_left(vocab_size: int, required: int) -> int:
    """How many tokens can be learnt beside the `required` ones."""
    if required > vocab_size:
        raise TrainingError(
            f"a vocabulary of {vocab_size} is too small: "
            f"the special tokens and the alphabet alone need {required}"
        )
    return vocab_size - required
