"""The model's tokens and the added ones, seen as one table. Added tokens come first."""

from dataclasses import replace

from tokenwire.engine._errors import InputError
from tokenwire.engine._options import Padding
from tokenwire.engine._pipeline.finder import AddedToken
from tokenwire.engine.models import Model

_USUAL_PAD_TOKENS = "[PAD]", "<pad>"


class Vocabulary:
    def __init__(self, model: Model, added: dict[int, AddedToken], texts: dict[int, str]) -> None:
        """`texts` has each added token's text after normalization."""
        self.added = added
        self._model, self._texts = model, texts
        self._added_ids = {token.content: id for id, token in added.items()}
        special = {token.content: id for id, token in added.items() if token.special}
        self.special = {**model._special_tokens, **special}
        self.size = model._size + sum(model._id_of(text) is None for text in self._added_ids)

    def id_of(self, token: str) -> int | None:
        return self._added_ids[token] if token in self._added_ids else self._model._id_of(token)

    def token_of(self, id: int) -> str | None:
        return self._texts[id] if id in self._texts else self._model._token_of(id)

    def decodes_to(self, id: int) -> str | None:
        return self._texts[id] if id in self._texts else self._model._decodes_to(id)

    def as_dict(self) -> dict[str, int]:
        return {**self._model._ids, **self._added_ids}

    def with_pad_token(
        self, padding: Padding, of_file: Padding | None, configured: str | None
    ) -> Padding:
        """Fill in the padding's token: the file's, else the configured one, else a usual one."""
        if padding.pad_id is None and padding.pad_token is None and of_file:
            padding = replace(padding, pad_id=of_file.pad_id, pad_token=of_file.pad_token)
        pad_id = padding.pad_id
        if pad_id is None:
            usual = next((token for token in _USUAL_PAD_TOKENS if token in self.special), None)
            token = padding.pad_token or configured or usual
            pad_id = self.id_of(token) if token else None
        if pad_id is None:
            raise InputError("this tokenizer has no padding token: set padding.pad_id")
        pad_token = padding.pad_token or self.token_of(pad_id) or ""
        return replace(padding, pad_id=pad_id, pad_token=pad_token)
