"""Trainers say which kind of model `Tokenizer.train` learns, and with which options.

>>> from tokenwire.engine import Tokenizer, models, pre_tokenizers
>>> blank = Tokenizer(models.BPE(), pre_tokenizer=pre_tokenizers.Whitespace())
>>> blank.train(BpeTrainer(vocab_size=6), ["low low lot"]).get_vocab()
{'l': 0, 'o': 1, 't': 2, 'w': 3, 'lo': 4, 'low': 5}

Options have the names that they have in Hugging Face `tokenizers`. Every trainer has these two:

- `vocab_size` is the largest number of tokens in the model, including the special tokens.
- `special_tokens` lists strings or `AddedToken`s, which get the first ids, in order. If the model
  needs an unknown token that is not listed, that token comes before them.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tokenwire.engine._errors import InputError
from tokenwire.engine._options import AddedToken, check_integer_field

__all__ = ["BpeTrainer", "Trainer", "UnigramTrainer", "WordLevelTrainer", "WordPieceTrainer"]


@dataclass(frozen=True, kw_only=True)
class _Options:
    vocab_size: int = 30_000
    special_tokens: Sequence[str | AddedToken] = ()

    def __post_init__(self) -> None:
        check_integer_field(self, "vocab_size", 1)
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
        check_integer_field(self, "min_frequency", 0)
        if self.limit_alphabet is not None:
            check_integer_field(self, "limit_alphabet", 0)
        if self.max_token_length is not None:
            check_integer_field(self, "max_token_length", 1)
        _check_alphabet(self.initial_alphabet)


@dataclass(frozen=True, kw_only=True)
class BpeTrainer(_MergeOptions):
    """Learns a `BPE` model, by merging the most frequent pair of tokens again and again.

    It starts from single characters. From "low low lot", it learns "lo", "low" and then "lot".

    - `min_frequency` is how often a pair must occur to be merged.
    - `limit_alphabet` is the largest number of characters to keep. Those of `initial_alphabet` come
      first, and then the most frequent.
    - `initial_alphabet` lists characters to include even if the corpus lacks them.
    - `max_token_length` is the largest number of characters that a token may cover.
    - `continuing_subword_prefix` marks each token that does not start its word.
    - `end_of_word_suffix` marks each token that ends its word.
    """

    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None


@dataclass(frozen=True, kw_only=True)
class WordPieceTrainer(_MergeOptions):
    """Learns a `WordPiece` model. From "low low lot", it learns "lo", "low" and then "lot".

    It finds the vocabulary as `BpeTrainer` does, and has the same options except
    `end_of_word_suffix`.
    """

    continuing_subword_prefix: str = "##"


@dataclass(frozen=True, kw_only=True)
class WordLevelTrainer(_Options):
    """Learns a `WordLevel` model, whose tokens are the most frequent words.

    `min_frequency` is how often a word must occur to be kept.
    """

    min_frequency: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer_field(self, "min_frequency", 0)


@dataclass(frozen=True, kw_only=True)
class UnigramTrainer(_Options):
    """Learns a `Unigram` model, by starting from many substrings and dropping the least useful.

    Each round estimates the probability of every piece, and drops the pieces that add least to the
    likelihood of the corpus. Single characters are never dropped.

    - `unk_token` represents characters outside the vocabulary. By default it is the old model's.
    - `initial_alphabet` lists characters to include even if the corpus lacks them.
    - `max_piece_length` is the largest number of characters in a piece.
    - `shrinking_factor` is the fraction of the pieces that a round keeps.
    - `n_sub_iterations` is how many times a round estimates the probabilities.
    """

    vocab_size: int = 8_000
    unk_token: str | None = None
    initial_alphabet: Collection[str] = ()
    max_piece_length: int = 16
    shrinking_factor: float = 0.75
    n_sub_iterations: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer_field(self, "max_piece_length", 1)
        check_integer_field(self, "n_sub_iterations", 1)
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
