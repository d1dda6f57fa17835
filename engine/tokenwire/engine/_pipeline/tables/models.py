"""Compiles a model to the kernel's tables."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

from tokenwire.engine._native import kernel
from tokenwire.engine._packing import Strings, numbers, padded, replaced, strings
from tokenwire.engine._pipeline.tables import NotCompilable
from tokenwire.engine._pipeline.tables.alphabets import Alphabet
from tokenwire.engine._slices import slices
from tokenwire.engine._text.byte_level import BYTE_CHARS
from tokenwire.engine.models import BPE, Model, Unigram, WordLevel, WordPiece
from tokenwire.engine.models._base import BYTE_TOKENS, ID_LIMIT

_NO_ID = kernel.NO_ID


class ModelTables(NamedTuple):
    """A model's tables, in the order that `as_model` in engine/kernel/py_tables.c reads them."""

    kind: int
    tokens: Strings
    unknown_id: int = _NO_ID
    # The id of each byte's token, for a model with byte fallback.
    fallback_ids: bytes | None = None
    # The tables that only this kind of model has.
    details: tuple[object, ...] = ()


def model_tables(model: Model, alphabet: Alphabet, *, gets_whole_texts: bool) -> ModelTables:
    """Return the model's tables, or raise NotCompilable.

    `gets_whole_texts` says that no operation splits the text into words before the model.
    """
    if not isinstance(model, BPE | WordPiece | WordLevel | Unigram):
        raise NotCompilable(f"the {type(model).__name__} model has no compiled form")
    if not model._has_distinct_ids:
        raise NotCompilable("two tokens have the same id")
    if isinstance(model, BPE):
        return _bpe(model, alphabet, gets_whole_texts)
    tokens = _tokens(model, alphabet)
    if isinstance(model, Unigram):
        return _unigram(model, tokens)
    unknown_id = model.vocab.get(model.unk_token, _NO_ID)
    if isinstance(model, WordLevel):
        return ModelTables(kernel.WORD_LEVEL, tokens, unknown_id)
    details = padded(model.continuing_subword_prefix.encode()), model.max_input_chars_per_word
    return ModelTables(kernel.WORD_PIECE, tokens, unknown_id, None, details)


def _tokens(model: Model, alphabet: Alphabet, more: Iterable[str] = ()) -> Strings:
    """Return the model's tokens and then `more`, by id, in the alphabet of the kernel's words.

    A token that can never be found in a word is left empty.
    """
    by_id = [*model._tokens, *more]
    for id in model._unmatched:
        if id < len(by_id):
            by_id[id] = None
    tokens = strings(by_id)
    if alphabet.space == " ":
        return Strings(*kernel.unspelt(tokens)) if alphabet.by_byte else tokens
    if b" " in tokens.joined:
        tokens = strings([None if token and " " in token else token for token in by_id])
    return replaced(tokens, alphabet.space, " ")


def _fallback_ids(model: BPE | Unigram) -> list[int]:
    """Return the id of each byte's token, or [] unless the model has byte fallback for all 256."""
    ids = [model._ids[token] for token in BYTE_TOKENS if token in model._ids]
    return ids if model.byte_fallback and len(ids) == len(BYTE_TOKENS) else []


def _unigram(model: Unigram, tokens: Strings) -> ModelTables:
    fallback = numbers(_fallback_ids(model)) or None
    if model.byte_fallback and not fallback:
        raise NotCompilable("the model falls back on bytes, but lacks some")
    unknown_id = _NO_ID if model.unk_id is None else model.unk_id
    details = model._scores.tobytes(), model._unknown_score
    return ModelTables(kernel.UNIGRAM, tokens, unknown_id, fallback, details)


def _bpe(model: BPE, alphabet: Alphabet, gets_whole_texts: bool) -> ModelTables:
    if model.dropout:
        raise NotCompilable("BPE dropout is random")
    merges, tied_ranks = model._applied_merges, model._tied_ranks
    if len(merges) > 3 * kernel.NO_RANK:
        raise NotCompilable(f"the BPE model has more than {kernel.NO_RANK} merges")
    by_byte = alphabet.by_byte
    if model._temporary_ids and (by_byte or max(model._temporary_ids.values()) >= ID_LIMIT):
        raise NotCompilable("the BPE model merges characters that have no token")
    has_affixes = bool(model.continuing_subword_prefix or model.end_of_word_suffix)
    # With an affix, byte fallback also covers the affix's bytes. That is left to the general path.
    fallback = [] if by_byte or has_affixes else _fallback_ids(model)
    if fallback and _merges_any(model, fallback):
        raise NotCompilable("the BPE model merges byte tokens")
    unknown_id = _NO_ID if model.unk_token is None else model.vocab.get(model.unk_token, _NO_ID)
    if by_byte or model.byte_fallback or _merges_any(model, [unknown_id]):
        unknown_id = _NO_ID
    symbols = _symbols(model, alphabet, has_affixes)
    is_complete = _NO_ID not in symbols if by_byte else bool(fallback)
    drops = model.unk_token is None and not (
        model.byte_fallback or has_affixes or model._temporary_ids
    )
    details = (
        *(symbols.tobytes(), merges.tobytes()),
        *(by_byte, has_affixes, is_complete, model.ignore_merges, model.fuse_unk, drops),
        *(gets_whole_texts, len(alphabet.space.encode())),
        *(numbers(tied_ranks) if tied_ranks else None, len(model._tokens)),
    )
    tokens = _tokens(model, alphabet, model._temporary_ids)
    return ModelTables(kernel.BPE, tokens, unknown_id, numbers(fallback) or None, details)


def _symbols(model: BPE, alphabet: Alphabet, has_affixes: bool) -> "array[int]":
    """Return the id of each byte or code point before any merge.

    With affixes there are four tables in a row: for a symbol that is first in its word, in the
    middle, alone, and last.
    """
    prefix, suffix = model.continuing_subword_prefix or "", model.end_of_word_suffix or ""
    forms = [(a, b) for b in ("", suffix) for a in ("", prefix)] if has_affixes else [("", "")]
    if alphabet.by_byte:
        chars = dict(enumerate(BYTE_CHARS))
    else:
        longest = len(prefix + suffix) + 1
        found = "".join([token for token in model._symbol_ids if len(token) <= longest])
        chars = {ord(char): char for char in found} | {ord(" "): alphabet.space}
    size = max(chars) + 1
    symbols = array("I", [_NO_ID]) * (size * len(forms))
    for place, (before, after) in enumerate(forms):
        for code, char in chars.items():
            symbols[place * size + code] = model._symbol_ids.get(before + char + after, _NO_ID)
    return symbols


def _merges_any(model: BPE, ids: list[int]) -> bool:
    """Return whether any merge has one of these ids as a part or as its result."""
    return _NO_ID not in ids and not all(map(set(ids).isdisjoint, slices(model._applied_merges)))
