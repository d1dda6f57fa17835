"""What `Tokenizer.train` is to learn. Options are named as in Hugging Face `tokenizers`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tokenwire.engine._errors import InputError
from tokenwire.engine._options import AddedToken, settle_integer

__all__ = ["BpeTrainer", "Trainer", "UnigramTrainer", "WordLevelTrainer", "WordPieceTrainer"]


@dataclass(frozen=True, kw_only=True)
class _Options:
    vocab_size: int = 30_000
    special_tokens: Sequence[str | AddedToken] = ()

    def __post_init__(self) -> None:
        settle_integer(self, "vocab_size", 1)
        if isinstance(self.special_tokens, str) or not isinstance(self.special_tokens, Sequence):
            raise InputError("special_tokens must be a list of tokens, in the order of their ids")
        for token in self.special_tokens:
            if not token or not isinstance(token, str | AddedToken):
                raise InputError(f"special_tokens holds {token!r}, which is not a token")


@dataclass(frozen=True, kw_only=True)
class _MergeOptions(_Options):
    min_frequency: int = 0
    limit_alphabet: int | None = None
    initial_alphabet: Collection[str] = ()
    max_token_length: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        settle_integer(self, "min_frequency", 0)
        if self.limit_alphabet is not None:
            settle_integer(self, "limit_alphabet", 0)
        if self.max_token_length is not None:
            settle_integer(self, "max_token_length", 1)
        _check_alphabet(self.initial_alphabet)


@dataclass(frozen=True, kw_only=True)
class BpeTrainer(_MergeOptions):
    """Starts from characters and merges the commonest pair until the vocabulary is full.

    A pair seen fewer than `min_frequency` times is not merged, nor one whose token would cover
    more than `max_token_length` characters. `limit_alphabet` keeps only that many characters:
    those of `initial_alphabet` first, then the commonest.
    """

    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None


@dataclass(frozen=True, kw_only=True)
class WordPieceTrainer(_MergeOptions):
    """Learns a vocabulary as `BpeTrainer` does, for a model that matches longest first."""

    continuing_subword_prefix: str = "##"


@dataclass(frozen=True, kw_only=True)
class WordLevelTrainer(_Options):
    """Keeps the commonest words that occur at least `min_frequency` times."""

    min_frequency: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        settle_integer(self, "min_frequency", 0)


@dataclass(frozen=True, kw_only=True)
class UnigramTrainer(_Options):
    """Starts from many substrings and drops, round by round, those that the text misses least.

    A round estimates probabilities `n_sub_iterations` times and keeps `shrinking_factor` of the
    pieces. Every character of the corpus and of `initial_alphabet` stays.
    """

    vocab_size: int = 8_000
    unk_token: str | None = None
    initial_alphabet: Collection[str] = ()
    max_piece_length: int = 16
    shrinking_factor: float = 0.75
    n_sub_iterations: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        settle_integer(self, "max_piece_length", 1)
        settle_integer(self, "n_sub_iterations", 1)
        _check_alphabet(self.initial_alphabet)
        if not isinstance(self.shrinking_factor, float) or not 0 < self.shrinking_factor < 1:
            raise InputError(
                f"shrinking_factor must lie between 0 and 1, not {self.shrinking_factor!r}"
            )


Trainer = BpeTrainer | WordPieceTrainer | WordLevelTrainer | UnigramTrainer


def _check_alphabet(alphabet: Collection[str]) -> None:
    if not isinstance(alphabet, Collection):
        raise InputError("initial_alphabet must be a string, list or set of characters")
    for character in alphabet:
        if not isinstance(character, str) or len(character) != 1:
            raise InputError(f"initial_alphabet holds {character!r}, which is not one character")
