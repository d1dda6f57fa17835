"""JSON text to a document, with a BPE model's merges read straight to ids where that can be done.

As lists of strings they would take most of a load's time, only to be looked up and thrown away.
"""

from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any

import msgspec

from tokenwire.engine import _native
from tokenwire.engine._formats.files import decode_json


class _Model(msgspec.Struct):
    vocab: msgspec.Raw
    merges: msgspec.Raw


class _Outline(msgspec.Struct):
    model: _Model


def decode(content: str | bytes) -> dict[str, Any]:
    """The model's `merges` may be an array, as `BPE._merge_ids` is."""
    if not _native.why_unavailable():
        # Whatever is wrong is said by the plain way.
        with suppress(msgspec.MsgspecError, RecursionError, UnicodeError):
            text = content.encode() if isinstance(content, str) else content
            if b'"merges"' in text and (document := _with_merge_ids(text.removeprefix(BOM_UTF8))):
                return document
    return decode_json(content)


def _with_merge_ids(content: bytes) -> dict[str, Any] | None:
    raw = msgspec.json.decode(content, type=_Outline).model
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
