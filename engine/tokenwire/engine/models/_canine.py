"""The CANINE model, which gives each character an id without a vocabulary."""

import sys
from collections.abc import Mapping
from random import Random
from typing import Literal

from tokenwire.engine._errors import LoadError
from tokenwire.engine._forking import cached_property
from tokenwire.engine._schema import Count
from tokenwire.engine.models._base import ID_LIMIT, BaseModel, Token

# The hashed variant has four ids for special tokens, then the ASCII characters, then the hashes.
_FIRST_ASCII = 4
_FIRST_HASH = _FIRST_ASCII + 128
_SURROGATES = range(0xD800, 0xE000)
_ROLES = "[CLS]", "[SEP]", "[PAD]", "[MASK]"
_DEFAULT_IDS = {"hashed": (0, 1, 2, 3), "codepoint": (0xE000, 0xE001, 0, 0xE003)}


def _fnv1a(data: bytes) -> int:
    """Return the 64-bit FNV-1a hash of the data."""
    state = 0xCBF29CE484222325
    for byte in data:
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return state


class Canine(BaseModel, frozen=True):
    """CANINE's model, which has one token for each character and computes the ids.

    >>> from tokenwire.engine import Tokenizer
    >>> Tokenizer(Canine("codepoint")).encode("hé").ids
    [104, 233]

    - `variant` is "codepoint" to use each character's code point as its id. With "hashed", ASCII
      characters have ids of their own, and other characters are hashed and cannot be decoded.
    - `hash_size` is the number of ids of the "hashed" variant.
    - `downsample_rate` keeps only every nth character of a word.
    - `cls_id`, `sep_id`, `pad_id` and `mask_id` are the ids of `[CLS]`, `[SEP]`, `[PAD]` and
      `[MASK]`. None means the variant's default.
    """

    variant: Literal["hashed", "codepoint"] = "hashed"
    hash_size: Count = 16384
    downsample_rate: Count = 1
    cls_id: Count | None = None
    sep_id: Count | None = None
    pad_id: Count | None = None
    mask_id: Count | None = None

    def __post_init__(self) -> None:
        if self.variant not in _DEFAULT_IDS:
            raise LoadError(f"model.variant must be 'hashed' or 'codepoint', not {self.variant!r}")
        if not _FIRST_HASH < self.hash_size <= ID_LIMIT:
            raise LoadError(f"model.hash_size must be from {_FIRST_HASH + 1} to {ID_LIMIT}")
        if self.downsample_rate < 1:
            raise LoadError("model.downsample_rate must be at least 1")
        for name, id in self._ids.items():
            if not 0 <= id < self._size or self._is_surrogate(id):
                raise LoadError(f"model: {id} cannot be the id of {name}")

    @cached_property
    def _ids(self) -> Mapping[str, int]:
        """The ids of the special tokens only, since every other id is computed."""
        chosen = self.cls_id, self.sep_id, self.pad_id, self.mask_id
        rows = zip(_ROLES, chosen, _DEFAULT_IDS[self.variant], strict=True)
        return {name: default if id is None else id for name, id, default in rows}

    @cached_property
    def _names(self) -> dict[int, str]:
        return {id: name for name, id in self._ids.items()}

    @property
    def _size(self) -> int:
        return self.hash_size if self.variant == "hashed" else sys.maxunicode + 1

    def _is_surrogate(self, id: int) -> bool:
        return self.variant == "codepoint" and id in _SURROGATES

    def _char_id(self, char: str) -> int:
        if self.variant == "codepoint":
            return ord(char)
        if char.isascii():
            return _FIRST_ASCII + ord(char)
        return _FIRST_HASH + _fnv1a(ord(char).to_bytes(4, "little")) % (self._size - _FIRST_HASH)

    def _id_of(self, token: str) -> int | None:
        return self._char_id(token) if len(token) == 1 else self._ids.get(token)

    def _token_of(self, id: int) -> str | None:
        if id in self._names:
            return self._names[id]
        if not 0 <= id < self._size or self._is_surrogate(id):
            return None
        if self.variant == "codepoint":
            return chr(id)
        return chr(id - _FIRST_ASCII) if _FIRST_ASCII <= id < _FIRST_HASH else None

    def _decodes_to(self, id: int) -> str | None:
        """Return an id's text. A hash cannot be reversed, so it decodes to U+FFFD."""
        return self._token_of(id) or ("\ufffd" if 0 <= id < self._size else None)

    @property
    def _special_tokens(self) -> Mapping[str, int]:
        return self._ids

    def _is_verbatim(self, id: int) -> bool:
        return True

    def _tokenize(self, word: str, random: Random | None = None) -> list[Token]:
        kept = range(0, len(word), self.downsample_rate)
        return [(self._char_id(word[index]), index, index + 1) for index in kept]
