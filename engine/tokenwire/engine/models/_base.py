"""The base class of the models, which defines what the rest of the engine may ask of one."""

from collections.abc import Mapping, Sequence
from random import Random

from tokenwire.engine._errors import InputError, LoadError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._schema import Stage

# Tables are indexed by id, so this limit keeps one stray id from making them huge.
ID_LIMIT = 4_000_000
BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))

# A token's id, and the start and end of the characters that it covers in its word.
Token = tuple[int, int, int]


class BaseModel(Stage, frozen=True):
    """A stage that turns one word into tokens, and holds the vocabulary."""

    def _tokenize(self, word: str, random: Random | None = None) -> list[Token]:
        """Return the tokens of a word. BPE's dropout applies only if `random` is given."""
        raise NotImplementedError

    @property
    def _ids(self) -> Mapping[str, int]:
        """The id of each token, by its text."""
        raise NotImplementedError

    @cached_property
    def _tokens(self) -> list[str | None]:
        """The text of each token, by its id, with None for an id that has no token."""
        tokens: list[str | None] = [None] * (max(self._ids.values(), default=-1) + 1)
        for token, id in self._ids.items():
            tokens[id] = token
        return tokens

    @property
    def _unmatched(self) -> Sequence[int]:
        """The ids of tokens that the model never produces, even for a word that has their text."""
        return ()

    @cached_property
    def _matched_ids(self) -> Mapping[str, int]:
        """The entries of `_ids` that are not in `_unmatched`."""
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
        """Whether one word may get different tokens each time."""
        return False

    def _id_of(self, token: str) -> int | None:
        return self._ids.get(token)

    def _token_of(self, id: int) -> str | None:
        return self._tokens[id] if 0 <= id < len(self._tokens) else None

    def _decodes_to(self, id: int) -> str | None:
        """Return the text that the decoder gets for an id, or None if the id is unknown."""
        return self._token_of(id)

    @property
    def _special_tokens(self) -> Mapping[str, int]:
        """The special tokens that are built into the model. A text is never searched for them."""
        return {}

    def _is_verbatim(self, id: int) -> bool:
        """Return whether `Encoding.tokens` shows the text that this id covers, not its token."""
        return False

    def _check_ids(self) -> None:
        ids = self._ids
        if not isinstance(ids, Mapping):
            raise LoadError(f"model.vocab must map tokens to ids, not be a {type(ids).__name__}")
        if ids and not 0 <= min(ids.values()) <= max(ids.values()) < ID_LIMIT:
            token = next(token for token, id in ids.items() if not 0 <= id < ID_LIMIT)
            raise LoadError(f"model.vocab[{token!r}]: an id must be from 0 to {ID_LIMIT - 1}")

    def _unknown_id(self, unk_token: str) -> int:
        """Return the id of the unknown token, or raise InputError if the vocabulary lacks it.

        As in `tokenizers`, a model without its unknown token loads, and fails only on a text that
        needs the token.
        """
        id = self._ids.get(unk_token)
        if id is None:
            raise InputError(
                f"the text needs the unknown token {unk_token!r}, which is not in the vocabulary"
            )
        return id

    def _byte_ids(self, text: str) -> list[int] | None:
        """Return the ids of the `<0xNN>` tokens for the text's bytes, or None if one is missing."""
        try:
            return [self._ids[BYTE_TOKENS[byte]] for byte in text.encode()]
        except KeyError:
            return None
