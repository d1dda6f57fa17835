"""A model as the kernel's tables."""

import re
from array import array
from collections.abc import Iterator
from typing import NamedTuple

from tokenwire.engine._native import kernel
from tokenwire.engine._pipeline.tables import NotCompilable
from tokenwire.engine._pipeline.tables.shapes import Strings, numbers, strings
from tokenwire.engine._text.byte_level import BYTE_CHARS
from tokenwire.engine.models import BPE, Model, Unigram, WordLevel, WordPiece
from tokenwire.engine.models._base import BYTE_TOKENS

_NO_ID = kernel.NO_ID
_BYTE_OF_CHAR = {ord(char): byte for byte, char in enumerate(BYTE_CHARS)}
_IS_BYTES = re.compile(f"[{re.escape(BYTE_CHARS)}]*").fullmatch


class ModelTables(NamedTuple):
    kind: int
    tokens: Strings
    unknown_id: int = _NO_ID
    fallback_ids: bytes | None = None
    particular: tuple[object, ...] = ()


def model_tables(model: Model, by_byte: bool) -> ModelTables:
    """With `by_byte`, words come as they are, and not yet spelt in ByteLevel's alphabet."""
    if not isinstance(model, BPE | WordPiece | WordLevel | Unigram):
        raise NotCompilable(f"the {type(model).__name__} model has no compiled form")
    if not model._has_distinct_ids:
        raise NotCompilable("two tokens have the same id")
    if isinstance(model, BPE):
        return _bpe(model, by_byte)
    if isinstance(model, Unigram):
        return _unigram(model)
    unknown_id = model.vocab.get(model.unk_token, _NO_ID)
    if isinstance(model, WordLevel):
        return ModelTables(kernel.WORD_LEVEL, _tokens(model), unknown_id)
    particular = model.continuing_subword_prefix.encode(), model.max_input_chars_per_word
    return ModelTables(kernel.WORD_PIECE, _tokens(model), unknown_id, None, particular)


def _tokens(model: Model) -> Strings:
    return strings([token.encode() if token else b"" for token in model._tokens])


def _fallback_ids(model: BPE | Unigram) -> list[int]:
    """The id of every byte's token, or nothing if the model cannot fall back on every byte."""
    ids = [model._ids[token] for token in BYTE_TOKENS if token in model._ids]
    return ids if model.byte_fallback and len(ids) == len(BYTE_TOKENS) else []


def _unigram(model: Unigram) -> ModelTables:
    fallback = numbers(_fallback_ids(model)) or None
    if model.byte_fallback and not fallback:
        raise NotCompilable("the model falls back on bytes, but lacks some")
    unknown_id = _NO_ID if model.unk_id is None else model.unk_id
    particular = array("d", model._scores).tobytes(), model._unknown_score
    return ModelTables(kernel.UNIGRAM, _tokens(model), unknown_id, fallback, particular)


def _bpe(model: BPE, by_byte: bool) -> ModelTables:
    if model.dropout:
        raise NotCompilable("BPE dropout is random")
    if len(model.merges) > kernel.NO_RANK:
        raise NotCompilable(f"the BPE model has more than {kernel.NO_RANK} merges")
    prefix, suffix = model.continuing_subword_prefix or "", model.end_of_word_suffix or ""
    has_affixes = bool(prefix or suffix)
    # An affix falls back on bytes with its character, which is left to the general path.
    fallback = [] if by_byte or has_affixes else _fallback_ids(model)
    if fallback and any(map(set(fallback).intersection, _slices(model._merge_ids))):
        raise NotCompilable("the BPE model merges byte tokens")
    if by_byte:
        spelt = (token if token and _IS_BYTES(token) else "" for token in model._tokens)
        tokens = strings([token.translate(_BYTE_OF_CHAR).encode("latin-1") for token in spelt])
        alphabet = BYTE_CHARS
    else:
        tokens = _tokens(model)
        longest = len(prefix + suffix) + 1
        last = max("\0" + "".join(token for token in model.vocab if len(token) <= longest))
        alphabet = "".join(map(chr, range(ord(last) + 1)))
    # In the kernel's order: first, later, alone and last in a word.
    forms = [(a, b) for b in ("", suffix) for a in ("", prefix)] if has_affixes else [("", "")]
    symbols = [model.vocab.get(a + char + b, _NO_ID) for a, b in forms for char in alphabet]
    is_complete = _NO_ID not in symbols if by_byte else bool(fallback)
    flags = by_byte, has_affixes, is_complete, model.ignore_merges
    particular = numbers(symbols), model._merge_ids.tobytes(), *flags
    return ModelTables(kernel.BPE, tokens, _NO_ID, numbers(fallback) or None, particular)


def _slices(ids: "array[int]") -> Iterator["array[int]"]:
    """Other threads can run between them."""
    return (ids[start : start + 2**14] for start in range(0, len(ids), 2**14))
