"""What every model offers the pipeline."""

from collections.abc import Mapping, Sequence
from random import Random

from tokenwire.engine._errors import InputError, LoadError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._schema import Stage

# Tables are indexed by id, so one stray id must not size them.
ID_LIMIT = 4_000_000
BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))

# An id, and the characters of its word that it stands for.
Token = tuple[int, int, int]


class BaseModel(Stage, frozen=True):
    """Turns one word into tokens, and owns the vocabulary."""

    def _tokenize(self, word: str, random: Random | None = None) -> list[Token]:
        raise NotImplementedError

    @property
    def _ids(self) -> Mapping[str, int]:
        raise NotImplementedError

    @cached_property
    def _tokens(self) -> list[str | None]:
        """Each id's token, with None in the gaps."""
        tokens: list[str | None] = [None] * (max(self._ids.values(), default=-1) + 1)
        for token, id in self._ids.items():
            tokens[id] = token
        return tokens

    @property
    def _unmatched(self) -> Sequence[int]:
        """The ids of tokens that the model never finds in a word, though it has their text."""
        return ()

    @cached_property
    def _matched_ids(self) -> Mapping[str, int]:
        if not (unmatched := set(self._unmatched)):
            return self._ids
        return {token: id for token, id in self._ids.items() if id not in unmatched}

    @property
    def _size(self) -> int:
        return len(self._ids)

    @cached_property
    def _has_distinct_ids(self) -> bool:
        return len(self._tokens) - self._tokens.count(None) == self._size

    @property
    def _is_random(self) -> bool:
        return False

    def _id_of(self, token: str) -> int | None:
        return self._ids.get(token)

    def _token_of(self, id: int) -> str | None:
        return self._tokens[id] if 0 <= id < len(self._tokens) else None

    def _decodes_to(self, id: int) -> str | None:
        return self._token_of(id)

    @property
    def _special_tokens(self) -> Mapping[str, int]:
        """Special tokens of the model's own, which are never looked for in text."""
        return {}

    def _is_verbatim(self, id: int) -> bool:
        """Whether an encoding spells this id as the text it covers, not as its token."""
        return False

    def _check_ids(self) -> None:
        ids = self._ids
        if not isinstance(ids, Mapping):
            raise LoadError(f"model.vocab must map tokens to ids, not be a {type(ids).__name__}")
        if ids and not 0 <= min(ids.values()) <= max(ids.values()) < ID_LIMIT:
            token = next(token for token, id in ids.items() if not 0 <= id < ID_LIMIT)
            raise LoadError(f"model.vocab[{token!r}]: an id must be from 0 to {ID_LIMIT - 1}")

    def _unknown_id(self, unk_token: str) -> int:
        """A missing unknown token is an error only once it is needed, as in the reference."""
        id = self._ids.get(unk_token)
        if id is None:
            raise InputError(
                f"the text needs the unknown token {unk_token!r}, which is not in the vocabulary"
            )
        return id

    def _byte_ids(self, text: str) -> list[int] | None:
        """The `<0xNN>` tokens that spell the text, if the vocabulary has them all."""
        try:
            return [self._ids[BYTE_TOKENS[byte]] for byte in text.encode()]
        except KeyError:
            return None
