"""Models that look words up, whole or from the left."""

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
    """One token a word."""

    def _tokenize(self, word: str, random: Random | None = None) -> list[Token]:
        return [(self.vocab[word], 0, len(word))] if word in self.vocab else self._unknown(word)


class WordPiece(_Lookup, frozen=True):
    """The longest token first: "teapots" is `tea` `##pot` `##s`. Any gap makes the word unknown."""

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
