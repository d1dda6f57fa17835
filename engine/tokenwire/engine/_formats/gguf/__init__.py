"""Reads the tokenizer of a GGUF file, so that it gives the same ids as in llama.cpp.

The key `tokenizer.ggml.model` names the kind of tokenizer, and `_MODELS` has a function for each.
"""

import logging
from array import array
from collections.abc import Callable
from dataclasses import replace
from typing import Any, BinaryIO

import msgspec

from tokenwire.engine import decoders, normalizers, pre_tokenizers
from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats import splits
from tokenwire.engine._formats.files import digest
from tokenwire.engine._formats.gguf import metadata
from tokenwire.engine._formats.gguf.metadata import MAGIC
from tokenwire.engine._formats.gguf.pre_types import PRE_TYPES, PreType
from tokenwire.engine._formats.gguf.tokens import GgufTokens
from tokenwire.engine._formats.merges import with_merges
from tokenwire.engine._formats.model_config import FolderConfig
from tokenwire.engine._formats.pieces import SPACE, PieceType, Spacing
from tokenwire.engine._formats.spec_builder import SpecBuilder
from tokenwire.engine._formats.vocabularies import word_piece_spec
from tokenwire.engine._spec.config import ModelConfig, ModelNotes
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine.models import BPE, WordPiece
from tokenwire.engine.processors import Processor

__all__ = ["MAGIC", "read"]

_log = logging.getLogger(__name__)
_TEMPLATE = "tokenizer.chat_template"


def read(file: BinaryIO, size: int) -> Spec:
    """Read the tokenizer of a file of `size` bytes, whose `MAGIC` has already been consumed."""
    values = metadata.read(file, size)
    tokens, folder = GgufTokens(values), _folder_config(values)
    name = tokens.get("model", "")
    if name not in _MODELS:
        raise LoadError(f"the tokenizer {name!r} is not supported, only {', '.join(_MODELS)}")
    spec = _MODELS[name](tokens, folder)
    # The fingerprint covers only the tokenizer, so every quantization of a model has the same one.
    own = sorted(item for item in values.items() if item[0].startswith("tokenizer."))
    content = msgspec.msgpack.encode([own, spec.added_tokens], enc_hook=array.tobytes)
    return replace(spec, fingerprint=digest(content, *spec.config.contents()))


def _folder_config(values: dict[str, Any]) -> FolderConfig:
    """Return the settings that other formats keep in a folder: templates and the context length."""
    templates = {
        key.removeprefix(_TEMPLATE)[1:] or "default": value
        for key, value in values.items()
        if f"{key}.".startswith(f"{_TEMPLATE}.") and isinstance(value, str)
    }
    family = str(values.get("general.architecture"))
    length = values.get(f"{family}.context_length")
    length = length if type(length) is int and 0 < length < 2**31 else None
    config = ModelConfig(chat_templates=templates, max_length=length)
    return FolderConfig(config, ModelNotes(context_length=length, family=family))


def _post_processor(
    tokens: GgufTokens,
    builder: SpecBuilder,
    *,
    bos: bool,
    eos: bool = False,
    forces_bos: bool = False,
) -> Processor | None:
    """Return the post-processor. `bos` and `eos` are the defaults, for a file that does not say."""
    bos = tokens.get("add_bos_token", bos) or forces_bos
    return builder.bos_eos_processor(bos=bos, eos=tokens.get("add_eos_token", eos))


def _gpt2(tokens: GgufTokens, folder: FolderConfig) -> Spec:
    if not (name := tokens.get("pre", "")):
        _log.warning("a GGUF file names no split, so its ids may differ from the model's own")
    if (pre := PRE_TYPES.get(name or "default")) is None:
        raise LoadError(f"tokenizer.ggml.pre is {name!r}, which is not a known split")
    return _bpe_with_merges(tokens, folder, pre)


def _gemma4(tokens: GgufTokens, folder: FolderConfig) -> Spec:
    return _bpe_with_merges(tokens, folder, PRE_TYPES["gemma4"])


def _bpe_with_merges(tokens: GgufTokens, folder: FolderConfig, pre: PreType) -> Spec:
    """Build a BPE tokenizer that is defined by merges, and not by scores."""
    builder = tokens.spec_builder(folder)
    merges: list[tuple[str, str] | str] = tokens.get("merges", [])
    model = BPE(
        builder.vocab, merges, byte_fallback=pre.marks_spaces, ignore_merges=pre.ignore_merges
    )
    if not merges:
        model = with_merges(model, tokens.pieces.texts_of(PieceType.NORMAL))
    words = splits.isolating(*pre.patterns)
    processor = _post_processor(tokens, builder, bos=pre.adds_bos, forces_bos=pre.forces_bos)
    if not pre.marks_spaces:
        stages = None, splits.to_bytes(*words), processor, decoders.ByteLevel()
        return builder.spec(model, *stages, tokens.ends)
    spacing = Spacing("never")
    if tokens.get("metaspace.prepend_scheme", "") == "first":
        spacing = Spacing("first")
        words.insert(0, pre_tokenizers.Metaspace(SPACE, "first", split=False))
    by_line = pre_tokenizers.Sequence(words)
    return builder.spec(model, spacing.normalizer, by_line, processor, spacing.decoder, tokens.ends)


def _llama(tokens: GgufTokens, folder: FolderConfig) -> Spec:
    builder, pieces = tokens.spec_builder(folder, unk=0, bos=1, eos=2), tokens.pieces
    spacing = Spacing("always" if tokens.get("add_space_prefix", True) else "never")
    stages = (
        spacing.normalizer,
        spacing.pre_tokenizer(pieces),
        _post_processor(tokens, builder, bos=True),
    )
    return builder.spec(pieces.bpe(builder), *stages, spacing.decoder, tokens.ends)


def _t5(tokens: GgufTokens, folder: FolderConfig) -> Spec:
    builder, pieces = tokens.spec_builder(folder, pad=0, eos=1, unk=2), tokens.pieces
    collapses = tokens.get("remove_extra_whitespaces", False)
    spacing = Spacing(
        "always" if collapses or tokens.get("add_space_prefix", False) else "never",
        collapses,
        tokens.get("precompiled_charsmap", array("B")).tobytes(),
    )
    normalizer = spacing.normalizer
    if tokens.get("normalizer.nfc", False):
        normalizer = normalizers.Sequence([normalizers.NFC(), normalizer])
    processor = _post_processor(tokens, builder, bos=False, eos=True)
    stages = normalizer, spacing.pre_tokenizer(pieces), processor, spacing.decoder
    return builder.spec(pieces.unigram(builder), *stages, tokens.ends)


def _bert(tokens: GgufTokens, folder: FolderConfig) -> Spec:
    texts, _, types = tokens.pieces
    texts[:] = map(_as_word_piece, texts, types)
    builder = tokens.spec_builder(folder, pad=0, unk=100, cls=101, sep=102, mask=103)
    lowercase = tokens.get("normalizer.lowercase", True)
    strips = tokens.get("normalizer.strip_accents", lowercase)
    normalizer = normalizers.BertNormalizer(strip_accents=strips, lowercase=lowercase)
    model = WordPiece(builder.vocab, builder.role("unk")[0], max_input_chars_per_word=2**31)
    return word_piece_spec(builder, model, normalizer)


def _as_word_piece(text: str, piece_type: int) -> str:
    """Convert a token to WordPiece's form: "▁tea" becomes "tea", and "pot" becomes "##pot".

    GGUF marks the tokens that start a word, whereas WordPiece marks those that continue one.
    """
    if piece_type != PieceType.NORMAL or (text.startswith("[") and text.endswith("]")):
        return text
    return text[1:] if text.startswith(SPACE) and text != SPACE else f"##{text}"


_MODELS: dict[str, Callable[[GgufTokens, FolderConfig], Spec]] = {
    "gpt2": _gpt2,
    "llama": _llama,
    "bert": _bert,
    "t5": _t5,
    "gemma4": _gemma4,
}
