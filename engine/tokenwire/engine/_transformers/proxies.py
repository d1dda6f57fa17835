"""Proxies that the original methods of `transformers` get in place of a tokenizer and its backend.

A proxy lasts for one call. It forwards everything to the real object, except the backend's
`encode_batch` and `decode`. So `transformers` still checks the arguments and builds the results.
"""

from typing import Any

import tokenizers

from tokenwire.engine._transformers import tracking
from tokenwire.engine._transformers.encodings import LazyEncodings
from tokenwire.engine._transformers.settings import CallSettings

# `tracking` measures a call in characters, and an id decodes to about this many.
_TYPICAL_TOKEN_LENGTH = 4


class _Proxy:
    _real: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._real, name, value)


class TokenizerProxy(_Proxy):
    """A tokenizer of `transformers` whose backend is replaced by a `BackendProxy`."""

    _tokenizer: "BackendProxy"

    def __init__(self, tokenizer: Any) -> None:
        vars(self).update(_real=tokenizer, _tokenizer=BackendProxy(tokenizer._tokenizer))


class BackendProxy(_Proxy):
    """A backend that lets the engine encode and decode whenever the result would be the same."""

    # What the backend would have returned from `encode_batch`, if the engine answered instead.
    encodings: LazyEncodings | None

    def __init__(self, backend: Any) -> None:
        vars(self).update(_real=backend, encodings=None)

    def encode_batch(self, batch: Any, **options: Any) -> Any:
        """Encode a batch with the engine if it can, or else with the real backend."""
        answer = self._encode(batch, **options) if self._is_original("encode_batch") else None
        if answer is None:
            return self._real.encode_batch(batch, **options)
        rows, vars(self)["encodings"] = answer
        return rows

    def _encode(self, batch: Any, add_special_tokens: object, is_pretokenized: object) -> Any:
        # The engine is slower for a list of words, since it encodes the words one at a time.
        if is_pretokenized is not False or type(add_special_tokens) is not bool:
            return None
        # The backend also accepts a list as a pair.
        inputs = [tuple(item) if type(item) is list else item for item in batch]
        if not inputs or not all(type(item) is str or _is_pair(item) for item in inputs):
            return None
        # Another thread's call can change these settings, so they are read before any slow step.
        settings = CallSettings.of(self._real, add_special_tokens)
        engine = tracking.engine_of(self._real, lambda: _characters(inputs))
        return engine and engine.encode(inputs, settings)

    def decode(self, ids: list[Any], skip_special_tokens: object) -> Any:
        """Decode the ids with the engine if it can, or else with the real backend."""
        if type(skip_special_tokens) is bool and self._is_original("decode"):
            engine = tracking.engine_of(self._real, lambda: _TYPICAL_TOKEN_LENGTH * len(ids))
            if engine and (text := engine.decode(ids, skip_special_tokens)) is not None:
                return text
        return self._real.decode(ids, skip_special_tokens=skip_special_tokens)

    def _is_original(self, method: str) -> bool:
        """Return whether the backend's method is still the original. CLIP replaces `decode`."""
        return type(self._real) is tokenizers.Tokenizer and method not in vars(self._real)


def _is_pair(item: object) -> bool:
    return type(item) is tuple and list(map(type, item)) == [str, str]


def _characters(inputs: list[Any]) -> int:
    return sum(len(item) if type(item) is str else sum(map(len, item)) for item in inputs)
