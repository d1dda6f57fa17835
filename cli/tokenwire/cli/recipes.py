"""The untrained pipelines that `tokenwire train` starts from, and the trainers that suit them."""

from collections.abc import Sequence
from dataclasses import fields
from enum import StrEnum
from typing import Any

import typer

from tokenwire.engine import (
    AddedToken,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)


class ModelKind(StrEnum):
    """The values of `--model`."""

    BPE = "bpe"
    WORDPIECE = "wordpiece"
    WORDLEVEL = "wordlevel"
    UNIGRAM = "unigram"


_TRAINERS: dict[ModelKind, type[trainers.Trainer]] = {
    ModelKind.BPE: trainers.BpeTrainer,
    ModelKind.WORDPIECE: trainers.WordPieceTrainer,
    ModelKind.WORDLEVEL: trainers.WordLevelTrainer,
    ModelKind.UNIGRAM: trainers.UnigramTrainer,
}


def untrained(kind: ModelKind) -> Tokenizer:
    """Return a tokenizer with the usual pipeline for a kind of model, and no vocabulary yet.

    Training gives the special tokens their ids, in the post-processor too.
    """
    match kind:
        case ModelKind.BPE:
            return Tokenizer(
                models.BPE(),
                pre_tokenizer=pre_tokenizers.ByteLevel(add_prefix_space=False),
                decoder=decoders.ByteLevel(),
                added_tokens=_special("<|endoftext|>"),
            )
        case ModelKind.WORDPIECE:
            return Tokenizer(
                models.WordPiece(),
                normalizer=normalizers.BertNormalizer(),
                pre_tokenizer=pre_tokenizers.BertPreTokenizer(),
                post_processor=processors.TemplateProcessing.parse(
                    "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", {"[CLS]": 2, "[SEP]": 3}
                ),
                decoder=decoders.WordPiece(),
                added_tokens=_special("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
            )
        case ModelKind.WORDLEVEL:
            return Tokenizer(
                models.WordLevel(),
                normalizer=normalizers.NFC(),
                pre_tokenizer=pre_tokenizers.Whitespace(),
                added_tokens=_special("[PAD]", "[UNK]"),
            )
        case ModelKind.UNIGRAM:
            return Tokenizer(
                models.Unigram(vocab=[("<unk>", 0.0)], unk_id=0),
                normalizer=normalizers.NFKC(),
                pre_tokenizer=pre_tokenizers.Metaspace(),
                decoder=decoders.Metaspace(),
                added_tokens=_special("<unk>", "<pad>", "<s>", "</s>"),
            )


def kind_of(tokenizer: Tokenizer) -> ModelKind | None:
    """Return the kind of a tokenizer's model, or None if it is one that cannot be trained."""
    return next(
        (kind for kind in ModelKind if kind == type(tokenizer.model).__name__.lower()), None
    )


def trainer_for(
    base: Tokenizer, kind: ModelKind, special: Sequence[str], options: dict[str, Any]
) -> trainers.Trainer:
    """Return a trainer whose tokens will suit the rest of `base`, such as its decoder.

    `special` has further special tokens. An option that the trainer does not take is an error.
    """
    model = base.model
    inherited: dict[str, Any] = {
        "special_tokens": [*(t for t in base.added_tokens if t.special), *special],
        "initial_alphabet": pre_tokenizers.ByteLevel.alphabet() if _is_byte_level(base) else (),
        "continuing_subword_prefix": getattr(model, "continuing_subword_prefix", None) or "",
        "end_of_word_suffix": getattr(model, "end_of_word_suffix", None),
    }
    trainer = _TRAINERS[kind]
    known = {field.name for field in fields(trainer)}
    if foreign := options.keys() - known:
        raise typer.BadParameter(f"--{min(foreign).replace('_', '-')} does not apply to {kind}")
    return trainer(**{name: value for name, value in inherited.items() if name in known}, **options)


def _is_byte_level(tokenizer: Tokenizer) -> bool:
    stages: list[object] = [tokenizer.normalizer, tokenizer.pre_tokenizer]
    for stage in stages:
        if isinstance(stage, normalizers.Sequence):
            stages += stage.normalizers
        elif isinstance(stage, pre_tokenizers.Sequence):
            stages += stage.pretokenizers
    return any(isinstance(s, normalizers.ByteLevel | pre_tokenizers.ByteLevel) for s in stages)


def _special(*tokens: str) -> list[AddedToken]:
    return [AddedToken(token, special=True) for token in tokens]
