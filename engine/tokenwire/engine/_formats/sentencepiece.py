"""Reads SentencePiece's model files. The field numbers are those of sentencepiece_model.proto."""

import math
import re
import struct
from array import array
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, TypeVar

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats import classes, protobuf
from tokenwire.engine._formats.model_config import FolderConfig
from tokenwire.engine._formats.pieces import Pieces, PieceType, Spacing
from tokenwire.engine._formats.spec_builder import SpecBuilder, special
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine.models import Model
from tokenwire.engine.processors import Processor

# A file starts with the tag and size of its first piece, and the tag of that piece's text.
OPENING = re.compile(rb"\n[\x80-\xff]?[\x03-\x7f]\n")
# This matches a whole piece: its text with the size, its score, and its type if it has one. Parsing
# pieces field by field would double the time to load.
_SIZED = b"|".join(rb"\x%02x.{%d}" % (size, size) for size in range(1, 0x77))
_USUAL_PIECE = rb"(?s)\n[\0-\x7f]\n(%s)\x15(.{4})(?:\x18([\1-\6]))?(?=[\n\x12])" % _SIZED

_PIECE, _TRAINER, _NORMALIZER = 1, 2, 3
_TEXT, _SCORE, _TYPE = 1, 2, 3
_ALGORITHM, _SPACE_IS_SUFFIX = 3, 24
_ROLE_FIELDS = {"bos_token": (46, "<s>"), "eos_token": (47, "</s>"), "pad_token": (48, "<pad>")}
_CHARSMAP, _DUMMY_PREFIX, _COLLAPSES, _MARKS_SPACES = 2, 3, 4, 5
_UNIGRAM, _BPE, _CHARACTERS = 1, 2, 4

_Value = TypeVar("_Value", int, bytes)
_Message = Mapping[int, int | bytes]


class _ClassDefaults(NamedTuple):
    """The defaults with which a class of `transformers` uses a SentencePiece model."""

    bos: bool = False
    eos: bool = False
    # The space that is added before a text is also added after each special token.
    legacy: bool = False
    # How many `<extra_id_N>` tokens follow the pieces, in descending order of N.
    extra_ids: int = 0
    # fairseq's four special tokens come first, in place of the model's three.
    is_fairseq: bool = False


_CLASSES = {
    "": _ClassDefaults(),
    **dict.fromkeys(classes.LLAMA + classes.GEMMA, _ClassDefaults(bos=True)),
    **dict.fromkeys(classes.T5, _ClassDefaults(eos=True, legacy=True, extra_ids=100)),
    "xlmroberta": _ClassDefaults(legacy=True, is_fairseq=True),
}


def read(content: bytes, folder: FolderConfig) -> Spec:
    """Return the spec of a SentencePiece model file."""
    pieces, trainer, normalizer = _parse(content)
    defaults = folder.for_family(_CLASSES, "a SentencePiece model")
    # If the folder names a class, that class's behaviour applies instead of SentencePiece's.
    if not folder.notes.family:
        folder = folder.with_special_text_plain()
    algorithm = _get(trainer, _ALGORITHM, _UNIGRAM)
    if algorithm not in (_UNIGRAM, _BPE, _CHARACTERS):
        raise LoadError(f"its model_type is {algorithm}; only unigram, bpe and char are supported")
    if _get(trainer, _SPACE_IS_SUFFIX, 0) or not _get(normalizer, _MARKS_SPACES, 1):
        raise LoadError("treat_whitespace_as_suffix and unescaped white space are not supported")
    has_prefix = folder.setting("add_prefix_space", bool(_get(normalizer, _DUMMY_PREFIX, 1)))
    spacing = Spacing(
        ("always" if folder.setting("legacy", defaults.legacy) else "first")
        if has_prefix
        else "never",
        collapses=bool(_get(normalizer, _COLLAPSES, 1)),
        charsmap=_get(normalizer, _CHARSMAP, b""),
    )
    if defaults.is_fairseq:
        pieces = _in_fairseq_order(pieces)

    added = special(pieces.texts_of(PieceType.UNKNOWN, PieceType.CONTROL))
    own = pieces.texts_of(PieceType.USER_DEFINED)
    # Unigram finds user-defined pieces by their scores, so it needs added tokens only for those
    # that normalizing would change.
    added += (
        each
        for each in map(spacing.unsplit_token, own)
        if algorithm != _UNIGRAM or not each.normalized
    )
    numbered = _extra_ids(pieces, folder.setting("extra_ids", defaults.extra_ids))
    roles = _roles(pieces, trainer) | (folder.notes.implied_tokens if defaults.is_fairseq else {})
    added += special(numbered)
    builder = SpecBuilder(pieces.texts, folder, added=added, numbered=numbered, roles=roles)

    model: Model
    if algorithm == _UNIGRAM:
        # SentencePiece's Unigram has no special rule for user-defined pieces. It gives them a score
        # that beats every other path.
        model = pieces.unigram(builder, ((text, 0.1 * (len(text.encode()) - 1)) for text in own))
    else:
        model = pieces.bpe(builder, merges=algorithm == _BPE)
    processor: Processor | None
    if defaults.is_fairseq:
        processor = builder.template_processor("cls $A sep", "cls $A sep sep $B sep")
    else:
        processor = builder.bos_eos_processor(bos=defaults.bos, eos=defaults.eos)
    words = spacing.pre_tokenizer(pieces)
    return builder.spec(model, spacing.normalizer, words, processor, spacing.decoder)


def _parse(content: bytes) -> tuple[Pieces, _Message, _Message]:
    """Return a model's pieces, its trainer's settings and its normalizer's settings."""
    (pieces, end), specs = _usual_pieces(content), {}
    for number, value in protobuf.fields(content[end:]):
        if number <= _NORMALIZER and isinstance(value, bytes):
            if number == _PIECE:
                _add_piece(pieces, dict(protobuf.fields(value)))
            else:
                specs[number] = dict(protobuf.fields(value))
    if _TRAINER not in specs or _NORMALIZER not in specs:
        raise LoadError("it is truncated: the settings that follow the pieces are missing")
    if PieceType.UNKNOWN not in pieces.types:
        raise LoadError("it has no unknown piece")
    return pieces, specs[_TRAINER], specs[_NORMALIZER]


def _usual_pieces(content: bytes) -> tuple[Pieces, int]:
    """Quickly parse the leading pieces that have the usual layout, and return where they end."""
    match, found, end = re.compile(_USUAL_PIECE).match, [], 0
    while piece := match(content, end):
        found.append(piece.groups())
        end = piece.end()
    with suppress(UnicodeDecodeError):
        texts = [text[1:].decode() for text, _, _ in found]
        scores = array("f", b"".join([score for _, score, _ in found])).tolist()
        if all(map(math.isfinite, scores)):
            return Pieces(
                texts, scores, [ord(piece_type or b"\1") for _, _, piece_type in found]
            ), end
    return Pieces([], [], []), 0


def _add_piece(pieces: Pieces, piece: _Message) -> None:
    try:
        text = _get(piece, _TEXT, b"").decode()
        [score] = struct.unpack("<f", _get(piece, _SCORE, bytes(4)))
    except (UnicodeDecodeError, struct.error):
        text, score = "", 0
    if not text or not math.isfinite(score):
        raise LoadError(f"piece {len(pieces.texts)} lacks a text in UTF-8, or a finite score")
    pieces.texts.append(text)
    pieces.scores.append(score)
    pieces.types.append(_get(piece, _TYPE, 1))


def _get(message: _Message, number: int, default: _Value) -> _Value:
    value = message.get(number, default)
    if not isinstance(value, type(default)):
        raise LoadError(f"it is corrupt: field {number} is of the wrong type")
    return value


def _roles(pieces: Pieces, trainer: _Message) -> dict[str, str]:
    controls = {text.encode(): text for text in pieces.texts_of(PieceType.CONTROL)}
    return {"unk_token": pieces.texts_of(PieceType.UNKNOWN)[0]} | {
        role: controls[text]
        for role, (number, usual) in _ROLE_FIELDS.items()
        if (text := _get(trainer, number, usual.encode())) in controls
    }


def _in_fairseq_order(pieces: Pieces) -> Pieces:
    """Replace the model's first three pieces with fairseq's four special tokens."""
    return Pieces(
        ["<s>", "<pad>", "</s>", "<unk>", *pieces.texts[3:]],
        [0.0] * 4 + pieces.scores[3:],
        [
            PieceType.CONTROL,
            PieceType.CONTROL,
            PieceType.CONTROL,
            PieceType.UNKNOWN,
            *pieces.types[3:],
        ],
    )


def _extra_ids(pieces: Pieces, count: int) -> dict[str, int]:
    """Return the ids of T5's `<extra_id_N>` tokens, or nothing if the pieces already have them."""
    if not 0 <= count <= 100_000:
        raise LoadError(f"extra_ids is {count}, but must be from 0 to 100,000")
    if any("<extra_id_" in text for text in pieces.texts[-count:] if count):
        return {}
    return {f"<extra_id_{n}>": len(pieces.texts) + count - 1 - n for n in range(count)}
