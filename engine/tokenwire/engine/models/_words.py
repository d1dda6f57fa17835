"""The models that look a word up in the vocabulary, either whole or piece by piece."""

from collections.abc import Mapping
from random import Random

from tokenwire.engine._forking import cached_property
from tokenwire.engine._schema import Count
from tokenwire.engine.models._base import BaseModel, Token


class _Lookup(BaseModel, frozen=True):
    vocab: dict[str, Count] = {}  # noqa: RUF012 (msgspec copies an empty default)
    unk_token: str = "[UNK]"

    def __post_init__(self) -> None:
        self._check_ids()

    @property
    def _ids(self) -> Mapping[str, int]:
        return self.vocab

    def _unknown(self, word: str) -> list[Token]:
        return [(self._unknown_id(self.unk_token), 0, len(word))]


class WordLevel(_Lookup, frozen=True):
    """Encodes each word as one token.

    >>> from tokenwire.engine import Tokenizer, pre_tokenizers
    >>> model = WordLevel({"[UNK]": 0, "tea": 1})
    >>> Tokenizer(model, pre_tokenizer=pre_tokenizers.Whitespace()).encode("green tea").tokens
    ['[UNK]', 'tea']

    `vocab` maps each token to its id, and `unk_token` replaces a word that is not in it.
    """

    def _tokenize(self, word: str, random: Random | None = None) -> list[Token]:
        return [(self.vocab[word], 0, len(word))] if word in self.vocab else self._unknown(word)


class WordPiece(_Lookup, frozen=True):
    """BERT's model, which repeatedly takes the longest token that matches the rest of a word.

    >>> from tokenwire.engine import Tokenizer
    >>> Tokenizer(WordPiece({"tea": 0, "##pot": 1, "##s": 2})).encode("teapots").tokens
    ['tea', '##pot', '##s']

    - `vocab` maps each token to its id.
    - `unk_token` replaces the whole word if any part of it has no token.
    - `continuing_subword_prefix` marks each token that does not start its word.
    - `max_input_chars_per_word` is the length of the longest word that is split. A longer word
      becomes `unk_token`.
    """

    continuing_subword_prefix: str = "##"
    max_input_chars_per_word: Count = 100

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self.vocab), default=0)

    def _tokenize(self, word: str, random: Random | None = None) -> list[Token]:
        if len(word) > self.max_input_chars_per_word:
            return self._unknown(word)
        tokens: list[Token] = []
        start, prefix = 0, ""
        while start < len(word):
            for end in range(min(len(word), start + self._longest), start, -1):
                if (id := self.vocab.get(prefix + word[start:end])) is not None:
                    break
            else:
                return self._unknown(word)
            tokens.append((id, start, end))
            start, prefix = end, self.continuing_subword_prefix
        return tokens
