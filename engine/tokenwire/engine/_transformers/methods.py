"""Replaces methods of `transformers` and `tokenizers` with wrappers, and restores them."""

from collections.abc import Callable, Iterator
from functools import wraps
from importlib import import_module
from typing import Any

from tokenwire.engine._transformers import tracking
from tokenwire.engine._transformers.encodings import LazyEncodings
from tokenwire.engine._transformers.proxies import TokenizerProxy

_Method = Callable[..., Any]
# The backend answers a smaller call in about the time that it takes to reach the engine.
_FEWEST_CHARACTERS, _FEWEST_IDS = 200, 32
# The original methods, by class and name. None means that the class inherited the method.
_originals: dict[tuple[type, str], Any] = {}


def replace() -> None:
    """Install the wrappers, unless they are installed already."""
    if _originals:
        return
    for owner, name, wrap in list(_replacements()):
        _originals[owner, name] = vars(owner).get(name)
        setattr(owner, name, wrap(getattr(owner, name)))
    # A call that was running during the last `restore` may have left an engine behind.
    tracking.forget_all()


def restore() -> None:
    """Put the original methods back, and free every engine."""
    while _originals:
        (owner, name), original = _originals.popitem()
        if original is None:
            delattr(owner, name)
        else:
            setattr(owner, name, original)
    tracking.forget_all()


def _replacements() -> Iterator[tuple[type, str, Callable[[Any], Any]]]:
    """Yield each class, the name of its method, and a function that wraps the method.

    The methods that report changes come first, so that no engine is ever in use without them.
    """
    # Importing it by name keeps the type checker from reading all of it.
    transformers = import_module("transformers")
    yield from tracking.hooks()
    yield transformers.BatchEncoding, "encodings", _as_list
    yield transformers.TokenizersBackend, "_encode_plus", _encoding
    yield transformers.TokenizersBackend, "_decode", _decoding


def _encoding(original: _Method) -> _Method:
    """Wrap `_encode_plus`, so that a call that is large enough runs on the engine."""

    @wraps(original)
    def encode(self: Any, text: Any, text_pair: Any = None, *args: Any, **options: Any) -> Any:
        if (
            _characters_until_enough((text, text_pair)) < _FEWEST_CHARACTERS
            # The engine's overflow windows have different type ids. A positional argument might ask
            # for overflow too.
            or options.get("return_overflowing_tokens")
            or args
            # A subclass that converts encodings in its own way expects the backend's.
            or type(self)._convert_encoding.__module__ != original.__module__
        ):
            return original(self, text, text_pair, *args, **options)
        proxy = TokenizerProxy(self)
        batch = original(proxy, text, text_pair, **options)
        if (encodings := proxy._tokenizer.encodings) is not None:
            batch._encodings = encodings
        return batch

    return encode


def _characters_until_enough(texts: Any, depth: int = 2) -> int:
    """Count the characters in a text, a batch or a batch of pairs, stopping once there are enough.

    `transformers` has not checked the arguments yet, so they may be of any type.
    """
    count = 0
    for item in texts:
        if isinstance(item, str):
            count += len(item)
        elif depth and isinstance(item, (list, tuple)):
            count += _characters_until_enough(item, depth - 1)
        if count >= _FEWEST_CHARACTERS:
            break
    return count


def _decoding(original: _Method) -> _Method:
    """Wrap `_decode`, so that a list of ids that is long enough is decoded by the engine."""

    @wraps(original)
    def decode(self: Any, token_ids: Any, *args: Any, **options: Any) -> Any:
        is_long = type(token_ids) is list and len(token_ids) >= _FEWEST_IDS
        return original(TokenizerProxy(self) if is_long else self, token_ids, *args, **options)

    return decode


def _as_list(original: property) -> property:
    """Wrap `BatchEncoding.encodings`, so that callers get a real list and not `LazyEncodings`."""

    def encodings(self: Any) -> Any:
        if isinstance(self._encodings, LazyEncodings):
            self._encodings = list(self._encodings)
        return original.__get__(self)

    return property(encodings, doc=original.__doc__)
