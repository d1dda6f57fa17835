"""A decoder joined to a vocabulary."""

from collections.abc import Iterable
from typing import SupportsIndex

from tokenwire.engine._budget import spend
from tokenwire.engine._decoding.ids import id_list
from tokenwire.engine._decoding.table import Table
from tokenwire.engine._errors import UnsupportedError
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._transducers.base import Fragment
from tokenwire.engine._transducers.boundaries import Spaces
from tokenwire.engine._transducers.chain import Chain

# Tokens that no decoder treats specially, to put another in the middle of a text.
_BEFORE: Fragment = ("Qx7q", True, False)
_AFTER: Fragment = ("Zj9z", True, False)


class Detokenizer:
    """Turns ids into text. One table serves `decode` and every stream, so they cannot disagree."""

    def __init__(self, spec: Spec) -> None:
        decoder, token_of = spec.decoder, spec.vocabulary.decodes_to
        special_ids = frozenset(spec.vocabulary.special.values())
        # An added token that the model has too, such as the byte `é`, still decodes as the model's.
        added_ids = frozenset(
            id for id in spec.vocabulary.added if spec.model._token_of(id) is None
        )

        def tokens_of(token_id: int, skip_special: bool) -> list[Fragment]:
            if not 0 <= token_id < 2**31 or (skip_special and token_id in special_ids):
                return []
            token = token_of(token_id)
            return [] if token is None else [(token, True, token_id in added_ids)]

        transducers = [Spaces()] if decoder is None else decoder._transducers()
        self._tokens_of = tokens_of
        self._chain = Chain(transducers)
        self._byte_chain = Chain(each.keeping_bytes() for each in transducers)
        self._table = Table(self._chain, tokens_of)

    def decode(self, ids: Iterable[SupportsIndex], skip_special_tokens: bool) -> str:
        chain, skip, checked = self._chain, bool(skip_special_tokens), id_list(ids, "ids")
        if not chain.bounded:  # its states would never recur, and would not fit the table
            spend(chain.token_cost * len(checked))
            return chain.close(chain.start, [t for i in checked for t in self._tokens_of(i, skip)])
        state, text = self._table.walk(skip, chain.start, checked)
        return text + chain.close(state, [])

    def token_bytes(self, token_id: int) -> bytes | None:
        """What the token adds in the middle of a text, be that only part of a character."""
        token = self._tokens_of(id_list([token_id], "ids")[0], False)
        if not token:
            return None
        chain = self._byte_chain
        before = chain.close(chain.start, [_BEFORE])
        # The gap after a token is its own if it has a suffix, else the next token's.
        after = chain.close(chain.start, [_BEFORE, _AFTER]).removeprefix(before)
        text = chain.close(chain.start, [_BEFORE, *token, _AFTER])
        return text.removeprefix(before).removesuffix(after).encode(errors="surrogateescape")

    def table(self) -> Table:
        """For streams."""
        if not self._chain.bounded:
            raise UnsupportedError(
                "this tokenizer's decoder cannot stream: it joins tokens and then rewrites them,"
                " with no limit to the text that a later token can change; decode the ids at once"
            )
        return self._table
