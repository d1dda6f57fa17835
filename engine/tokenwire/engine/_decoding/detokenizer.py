"""Decodes ids in Python. This is the general path, which can run any decoder."""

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

# Two tokens that no decoder treats specially. A token between them is in the middle of a text.
_BEFORE: Fragment = ("Qx7q", True, False)
_AFTER: Fragment = ("Zj9z", True, False)
# How many results of feeding a token to a state are cached. They take about 10 MB.
_REMEMBERED_STEPS = 2**15


def transducers_of(spec: Spec) -> list[Transducer[Any]]:
    """Return the decoder's transducers. With no decoder, tokens are joined with spaces."""
    return [Spaces()] if spec.decoder is None else spec.decoder._transducers()


class Detokenizer:
    """Turns ids into text, with one tokenizer's vocabulary and decoder.

    It keeps no state for a stream. A stream starts with the state `start`, passes its state to
    `feed`, and gets the next state back.
    """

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
        # The kernel's `ByteTable`, which only `CompiledDetokenizer` has.
        self.table: Any = None

    def decode(self, ids: Iterable[SupportsIndex], skip_special: bool) -> str:
        """Return the text of a whole sequence. Ids that are not in the vocabulary are ignored."""
        chain, checked = self._chain, id_list(ids, "ids")
        if not chain.bounded:  # Its states are large and never recur, so they are not cached.
            spend(chain.token_cost * len(checked))
            return chain.close(chain.start, self._tokens(checked, skip_special))
        state, text = self.feed(self.start, checked, skip_special)
        return text + self.close(state)

    def token_bytes(self, id: int) -> bytes | None:
        """Return the bytes that a token adds in the middle of a text, or None for an unknown id.

        For example, `Ġtea` gives `b" tea"`. The bytes may be only part of a character.
        """
        if not (token := self._tokens([id], skip_special=False)):
            return None
        chain = self._byte_chain
        before = chain.close(chain.start, [_BEFORE])
        # The space after a token belongs to that token if it comes from an end-of-word suffix.
        # Otherwise it belongs to the next token, and is removed here.
        after = chain.close(chain.start, [_BEFORE, _AFTER]).removeprefix(before)
        text = chain.close(chain.start, [_BEFORE, *token, _AFTER])
        return text.removeprefix(before).removesuffix(after).encode(errors="surrogateescape")

    def check_streams(self) -> None:
        """Raise UnsupportedError if the decoder cannot stream, as the methods below require."""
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
        """Replace an unfinished character with U+FFFD, and return the next state and the text.

        Unlike after `close`, more ids may follow.
        """
        return self._chain.settle(state)

    def close(self, state: Any) -> str:
        """Return the text that is left after the last id."""
        return self._chain.close(state, [])

    def mute(self, state: Any) -> Hashable:
        """Return a state that will never output the text that this state holds back.

        A stream uses this after its prompt. The bytes of an unfinished character are kept, since
        the next ids may complete that character.
        """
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
