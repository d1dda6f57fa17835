"""Reads formats 1.0 and 2.0 of tokenizer.json, and writes format 1.0."""

from dataclasses import replace
from typing import Any

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats.files import without_collection
from tokenwire.engine._formats.model_config import FolderConfig
from tokenwire.engine._formats.tokenizer_json.decoding import decode
from tokenwire.engine._formats.tokenizer_json.version1 import serialize, spec_of
from tokenwire.engine._spec.spec import Spec

__all__ = ["FILE", "decode", "parse", "read", "serialize"]

FILE = "tokenizer.json"


@without_collection()
def parse(content: str | bytes) -> Spec:
    """Return the spec that the text of a tokenizer.json describes."""
    if not isinstance(content, str | bytes | bytearray):
        raise LoadError(f"the JSON must be str or bytes, not {type(content).__name__}")
    return spec_of(decode(content))


def read(document: dict[str, Any], folder: FolderConfig) -> Spec:
    """Return the spec of a decoded tokenizer.json, with its folder's added tokens and settings."""
    spec, config = spec_of(document), folder.config
    kept = {token.content for token in spec.added_tokens} - config.overriding
    # If two added tokens have the same text, the first decides the id and the second the options.
    more = [token for token in config.added_tokens if token.content not in kept]
    added = (*spec.added_tokens, *more)
    return replace(
        spec, added_tokens=added, config=config, defaults=folder.defaults, notes=folder.notes
    )
