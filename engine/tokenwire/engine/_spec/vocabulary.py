"""One table of the model's tokens and the added tokens."""

from collections.abc import Iterable, Sequence

from tokenwire.engine._options import AddedToken
from tokenwire.engine._text.ops import Op, run_on_text
from tokenwire.engine.models import Model

FILLER_START = "<no token "


def filler(id: int) -> str:
    """Return the placeholder token for an unused id, such as `<no token 7>`.

    The model never produces one, because the words that reach such a model contain no spaces.
    """
    return f"{FILLER_START}{id}>"


class Vocabulary:
    """Looks tokens up by text or by id. An added token takes precedence over the model's."""

    def __init__(
        self, model: Model, added_tokens: Iterable[AddedToken], normalizer: Sequence[Op]
    ) -> None:
        self._model = model
        self.added = added = _number(added_tokens, model)
        # The text that each added token is matched by, and decodes to.
        self.added_texts = {
            id: "".join(run_on_text(normalizer if token.normalized else (), token.content))
            for id, token in added.items()
        }
        self._added_ids = {token.content: id for id, token in added.items()}
        special = {token.content: id for id, token in added.items() if token.special}
        self.special = {**model._special_tokens, **special}
        self.size = model._size + sum(model._id_of(text) is None for text in self._added_ids)

    def id_of(self, token: str) -> int | None:
        """Return the id of a token, or None if there is no such token."""
        return self._added_ids[token] if token in self._added_ids else self._model._id_of(token)

    def token_of(self, id: int) -> str | None:
        """Return the token that has an id, or None if there is no such id."""
        return self.added_texts[id] if id in self.added_texts else self._model._token_of(id)

    def decodes_to(self, id: int) -> str | None:
        """Return the text that the decoder gets for an id, or None for an unknown or unused id."""
        text = self.added_texts[id] if id in self.added_texts else self._model._decodes_to(id)
        return None if text == filler(id) else text

    def all_tokens(self) -> list[str | None]:
        """Return `token_of` for every id, quickly. The model must have a list of its tokens."""
        texts = self._model._tokens.copy()
        texts += [None] * (max(self.added_texts, default=0) + 1 - len(texts))
        for id, text in self.added_texts.items():
            texts[id] = text
        return texts

    def as_dict(self) -> dict[str, int]:
        """Return the id of every token, by its text."""
        return {**self._model._ids, **self._added_ids}


def _number(tokens: Iterable[AddedToken], model: Model) -> dict[int, AddedToken]:
    """Give each added token the model's id for its text, or else the next id after the model's.

    Like `tokenizers`, this ignores the ids that a file gives its added tokens.
    """
    by_id: dict[int, AddedToken] = {}
    new_ids: dict[str, int] = {}
    for token in tokens:
        if token.content:
            id = model._id_of(token.content)
            if id is None:
                id = new_ids.setdefault(token.content, model._size + len(new_ids))
            by_id[id] = token
    return dict(sorted(by_id.items()))
