"""Builds our pipeline and decoder from the current state of a backend."""

import os
from array import array
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import msgspec

from tokenwire.engine._decoding.compiled import CompiledDetokenizer, best_detokenizer
from tokenwire.engine._encoding.batches import Input, encode_batch
from tokenwire.engine._encoding.encoder import Encoder
from tokenwire.engine._encoding.factory import EncoderFactory
from tokenwire.engine._encoding.result import Encoding
from tokenwire.engine._errors import TokenwireError, UnsupportedError
from tokenwire.engine._formats import tokenizer_json
from tokenwire.engine._formats.files import without_collection
from tokenwire.engine._formats.tokenizer_json.version1 import spec_of
from tokenwire.engine._options import Padding, Truncation
from tokenwire.engine._pipeline import best_pipeline
from tokenwire.engine._pipeline.general import Pipeline
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._transformers import differences
from tokenwire.engine._transformers.encodings import BackendPostProcessor, LazyEncodings
from tokenwire.engine._transformers.settings import CallSettings
from tokenwire.engine.models import Unigram

# The values of TOKENIZERS_PARALLELISM that keep `tokenizers` to one thread.
_OFF = "", "0", "f", "false", "n", "no", "off"


class BackendEngine:
    """Encodes and decodes as one backend would. A method returns None if it cannot do so."""

    @without_collection()
    def __init__(self, backend: Any) -> None:
        """Build the engine, or raise a TokenwireError if it would differ or be slower."""
        spec = _spec_of(backend)
        pipeline, why_slow = best_pipeline(spec)
        if reason := why_slow or differences.why_encoding_differs(backend, spec):
            raise UnsupportedError(reason)
        self._detokenizer = best_detokenizer(spec)
        self._differing_ids = differences.ids_that_decode_differently(
            backend, spec, self._detokenizer
        )
        self._has_unmarked_special = differences.has_unmarked_special_token(backend, spec)
        factory_for = lru_cache(maxsize=8)(partial(_factory, spec, pipeline))
        self._prepared = lru_cache(maxsize=64)(partial(_prepare, factory_for))

    def encode(
        self, inputs: list[Input], settings: CallSettings
    ) -> tuple[list[Encoding], LazyEncodings] | None:
        """Return our encodings of a batch, and the backend's, which are made only on request."""
        if settings.split_special_tokens and self._has_unmarked_special:
            return None
        is_serial = os.environ.get("TOKENIZERS_PARALLELISM", "true").lower() in _OFF
        if (prepared := self._prepared(settings)) is None:
            return None
        encoder, post_processing = prepared
        try:
            rows = encode_batch(encoder, inputs, 1 if is_serial else None)
        except TokenwireError:
            return None
        # `BatchEncoding` reads this from the first encoding, and ours have no such field.
        vars(rows[0])["n_sequences"] = post_processing.n_sequences[isinstance(inputs[0], tuple)]
        # Padding either has a fixed length or has made every row as long as the first.
        length = encoder.padded_length(len(rows[0])) if encoder.padding else 0
        return rows, LazyEncodings(inputs, partial(post_processing.encoding, encoder, length))

    def decode(self, ids: list[Any], skip_special_tokens: bool) -> str | None:
        """Return the text of the ids, or None if the backend must decode them."""
        if not isinstance(self._detokenizer, CompiledDetokenizer):
            return None
        try:
            # The backend rejects an id that does not fit this type, but the engine would ignore it.
            checked = array("I", ids)
        except (OverflowError, TypeError):
            return None
        if self._differing_ids and not self._differing_ids.isdisjoint(checked):
            return None
        text = self._detokenizer.decode(checked, skip_special_tokens)
        # The backend and the engine put U+FFFD in different places in a run of invalid bytes.
        return None if "\ufffd" in text else text


def _spec_of(backend: Any) -> Spec:
    """Read the backend's pipeline, without the settings that each call reads."""
    try:
        text = backend.to_str()
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise UnsupportedError(str(error)) from None
    unset = dict.fromkeys(("truncation", "padding", "post_processor"))
    spec = spec_of(tokenizer_json.decode(text) | unset)
    if isinstance(spec.model, Unigram):
        spec.model._keep_scores_exact()
    return spec


def _factory(spec: Spec, pipeline: Pipeline, processor: bytes) -> EncoderFactory:
    """Return a factory of encoders that use the post-processor with this JSON."""
    document = {"model": {"vocab": {}}, "post_processor": msgspec.json.decode(processor)}
    post_processor = spec_of(document).post_processor
    if differences.post_processing_differs(post_processor):
        raise UnsupportedError("a post-processor follows one that adds tokens")
    return EncoderFactory(replace(spec, post_processor=post_processor), pipeline)


def _prepare(
    factory_for: Any, settings: CallSettings
) -> tuple[Encoder, BackendPostProcessor] | None:
    """Return the encoder and the post-processing for a call's settings.

    If the engine cannot follow the settings, return None. A cache can keep that, unlike an error.
    """
    truncation, padding = dict(settings.truncation), dict(settings.padding)
    multiple = padding.pop("pad_to_multiple_of", None) or 0
    try:
        encoder = factory_for(settings.post_processor)(
            add_special_tokens=settings.add_special_tokens,
            split_special_tokens=settings.split_special_tokens,
            truncation=Truncation(**truncation) if truncation else None,
            padding=Padding(**padding, pad_to_multiple_of=multiple) if padding else None,
        )
        return encoder, BackendPostProcessor(settings)
    except TokenwireError:
        return None
