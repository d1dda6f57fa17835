"""Finds the cases in which the engine would answer differently from the backend that it copies.

docs/compatibility.md lists the engine's own differences. The other cases arise because a backend
that was changed after loading can hold state that its JSON does not show.
"""

from functools import partial
from typing import Any

from tokenwire.engine._decoding.detokenizer import Detokenizer
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._spec.vocabulary import FILLER_START
from tokenwire.engine.models import BPE
from tokenwire.engine.processors import ByteLevel, Processor, Sequence


def why_encoding_differs(backend: Any, spec: Spec) -> str | None:
    """Return the reason why the engine cannot replace this backend, if there is one."""
    model, vocabulary = spec.model, spec.vocabulary
    if getattr(backend.model, "alpha", None) is not None:
        return "its Unigram model samples at random"
    if model._size != backend.get_vocab_size(with_added_tokens=False):
        return "two of its tokens share an id"
    if (
        isinstance(model, BPE)
        and model.byte_fallback
        and (model.continuing_subword_prefix or model.end_of_word_suffix)
    ):
        return "its BPE model falls back on bytes and has a prefix or a suffix"
    # The backend keeps its added tokens' ids under a new model, and keeps their normalized text
    # when the normalizer is changed in place.
    texts = {id: backend.id_to_token(id) for id in backend.get_added_tokens_decoder()}
    if texts != vocabulary.added_texts:
        return "its added tokens date from another model or normalizer"
    normalized = [texts[id] for id, token in vocabulary.added.items() if token.normalized]
    if not all(normalized) or len(set(normalized)) < len(normalized):
        return "its normalizer erases an added token, or makes two of them alike"
    return None


def post_processing_differs(processor: Processor | None) -> bool:
    """Return whether a post-processing step follows one that may add tokens.

    Every kind of step except ByteLevel may add tokens. In the backend, the later step treats those
    tokens as part of the text, and in the engine it does not.
    """
    return not all(isinstance(step, ByteLevel) for step in _steps(processor)[:-1])


def _steps(processor: Processor | None) -> list[Processor | None]:
    if isinstance(processor, Sequence):
        return [step for each in processor.processors for step in _steps(each)]
    return [processor]


def ids_that_decode_differently(backend: Any, spec: Spec, detokenizer: Detokenizer) -> set[int]:
    """Return the ids that the backend and the engine decode differently, by trying the likely ones.

    An example is an added token such as `čaj` under the ByteLevel decoder.
    """
    vocabulary = spec.vocabulary
    # The backend skips a special token by its text, which an ordinary token can have too.
    lookalikes = (
        id
        for id, token in enumerate(spec.model._tokens)
        if token and (token in vocabulary.special or token.startswith(FILLER_START))
    )
    # Each is decoded twice in a row, since the first token of a text can lose a space. The class's
    # method is called because an instance's may have been replaced.
    return {
        id
        for id in {*vocabulary.added, *lookalikes}
        for skip in (False, True)
        if type(backend).decode(backend, [id, id], skip) != detokenizer.decode([id, id], skip)
    }


def has_unmarked_special_token(backend: Any, spec: Spec) -> bool:
    """Return whether the backend treats a token as special although its JSON says otherwise.

    That happens to a special token that is added again as an ordinary one.
    """
    ordinary = [id for id, token in spec.vocabulary.added.items() if not token.special]
    decode = partial(type(backend).decode, backend)
    return any(decode([id, id], True) != decode([id, id], False) for id in ordinary)
