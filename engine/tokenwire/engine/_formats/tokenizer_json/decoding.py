"""Parses the JSON of a tokenizer.json, with a shortcut for the merges of a BPE model.

Where it can, the kernel reads the merges directly into ids. Parsing them into strings, only to look
those up and discard them, would take most of the time to load.
"""

from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any

import msgspec

from tokenwire.engine import _native
from tokenwire.engine._formats.files import decode_json


class _RawModel(msgspec.Struct):
    vocab: msgspec.Raw
    merges: msgspec.Raw


class _RawFile(msgspec.Struct):
    model: _RawModel


def decode(content: str | bytes) -> dict[str, Any]:
    """Return the parsed document. Its `merges` may be an array, laid out as `BPE._merge_ids` is."""
    if not _native.why_unavailable():
        # If the shortcut fails, `decode_json` reports the problem.
        with suppress(msgspec.MsgspecError, RecursionError, UnicodeError):
            text = content.encode() if isinstance(content, str) else content
            if b'"merges"' in text and (document := _with_merge_ids(text.removeprefix(BOM_UTF8))):
                return document
    return decode_json(content)


def _with_merge_ids(content: bytes) -> dict[str, Any] | None:
    """Return the document with its merges as ids, or None if the shortcut does not apply."""
    raw = msgspec.json.decode(content, type=_RawFile).model
    before, _, after = content.partition(raw.merges)
    document: dict[str, Any] = msgspec.json.decode(b"".join((before, b"null", after)))
    match document:
        case {"model": {"vocab": dict(vocab), "merges": None} as model}:
            ids = _native.kernel.listed_merges(raw.vocab, len(vocab), raw.merges)
            is_plain = not model.get("continuing_subword_prefix")
            if ids and is_plain and len({*vocab.values()}) == len(vocab):
                model["merges"] = ids
                return document
    return None
