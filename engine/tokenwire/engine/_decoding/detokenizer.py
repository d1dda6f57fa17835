"""A decoder joined to a vocabulary. This is the general path, which takes any decoder."""

from collections.abc import Hashable, Iterable
from functools import lru_cache, partial
from typing import Any, SupportsIndex

from tokenwire.engine._budget import spend
from tokenwire.engine._decoding.ids import id_list
from tokenwire.engine._errors import UnsupportedError
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._transducers.base import Fragment, Transducer
from tokenwire.engine._transducers.boundaries import Spaces
from tokenwire.engine._transducers.chain import Chain, ChainState

# Tokens that no decoder treats specially, to put another in the middle of a text.
_BEFORE: Fragment = ("Qx7q", True, False)
_AFTER: Fragment = ("Zj9z", True, False)
# So many pairs of a state and a token are remembered, in about 10 MB.
_REMEMBERED_STEPS = 2**15


def transducers_of(spec: Spec) -> list[Transducer[Any]]:
    return [Spaces()] if spec.decoder is None else spec.decoder._transducers()


class Detokenizer:
    """Turns ids into text. A stream keeps its own state, which starts as `start`."""

    def __init__(self, spec: Spec) -> None:
        vocabulary, transducers = spec.vocabulary, transducers_of(spec)
        self._decodes_to = vocabulary.decodes_to
        self._special_ids = frozenset(vocabulary.special.values())
        # An added token that the model has too, such as the byte `é`, still decodes as the model's.
        self._added_ids = frozenset(
            id for id in vocabulary.added if spec.model._token_of(id) is None
        )
        self._chain = Chain(transducers)
        self._byte_chain = Chain(each.keeping_bytes() for each in transducers)
        self._feed_one = lru_cache(_REMEMBERED_STEPS)(partial(_feed_one, self._chain))
        self.start: Hashable = self._chain.start
        # The kernel's table, if it has one.
        self.table: Any = None

    def decode(self, ids: Iterable[SupportsIndex], skip_special: bool) -> str:
        chain, checked = self._chain, id_list(ids, "ids")
        if not chain.bounded:  # its states are large and never recur, so none is remembered
            spend(chain.token_cost * len(checked))
            return chain.close(chain.start, self._tokens(checked, skip_special))
        state, text = self.feed(self.start, checked, skip_special)
        return text + self.close(state)

    def token_bytes(self, id: int) -> bytes | None:
        """Return what the token adds in the middle of a text, be that only part of a character."""
        if not (token := self._tokens([id], skip_special=False)):
            return None
        chain = self._byte_chain
        before = chain.close(chain.start, [_BEFORE])
        # The gap after a token is its own if it has a suffix, else the next token's.
        after = chain.close(chain.start, [_BEFORE, _AFTER]).removeprefix(before)
        text = chain.close(chain.start, [_BEFORE, *token, _AFTER])
        return text.removeprefix(before).removesuffix(after).encode(errors="surrogateescape")

    def check_streams(self) -> None:
        """Raise unless the methods below may be used."""
        if not self._chain.bounded:
            raise UnsupportedError(
                "this tokenizer's decoder cannot stream: it joins tokens and then rewrites them,"
                " with no limit to the text that a later token can change; decode the ids at once"
            )

    def feed(self, state: Any, ids: list[int], skip_special: bool) -> tuple[Hashable, str]:
        """Return the next state, and the text that no later id can change."""
        texts = []
        for token in self._tokens(ids, skip_special):
            state, text = self._feed_one(state, token)
            texts.append(text)
        return state, "".join(texts)

    def settle(self, state: Any) -> tuple[Hashable, str]:
        """Give up on an unfinished character, and keep the context for what follows."""
        return self._chain.settle(state)

    def close(self, state: Any) -> str:
        """Return the text that is left after the last id."""
        return self._chain.close(state, [])

    def mute(self, state: Any) -> Hashable:
        """Return a state that never gives the text held in this one, except part of a character."""
        return self._chain.mute(state)

    def _tokens(self, ids: list[int], skip_special: bool) -> list[Fragment]:
        skipped = self._special_ids if skip_special else ()
        return [
            (token, True, id in self._added_ids)
            for id in ids
            if 0 <= id < 2**31 and id not in skipped and (token := self._decodes_to(id)) is not None
        ]


def _feed_one(chain: Chain, state: ChainState, token: Fragment) -> tuple[ChainState, str]:
    spend(chain.token_cost)
    return chain.feed(state, [token])
