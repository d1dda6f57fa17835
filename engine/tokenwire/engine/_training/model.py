"""Builds the model that a trainer asks for, and carries over the old model's settings."""

from collections.abc import Sequence

from msgspec import UNSET
from msgspec.structs import replace

from tokenwire.engine._training.alphabet import WordCounts, room_left
from tokenwire.engine._training.bpe import learn_merges
from tokenwire.engine._training.progress import Progress
from tokenwire.engine._training.unigram import learn_pieces
from tokenwire.engine.models import BPE, Model, Unigram, WordLevel, WordPiece
from tokenwire.engine.models._base import BYTE_TOKENS
from tokenwire.engine.trainers import (
    BpeTrainer,
    Trainer,
    UnigramTrainer,
    WordLevelTrainer,
    WordPieceTrainer,
)


def learn_model(
    old: Model, trainer: Trainer, special: Sequence[str], words: WordCounts, progress: Progress
) -> Model:
    """Learn a model of the trainer's kind from the words, to replace the model `old`."""
    unknown = _unknown_token(old, trainer, special)
    byte_fallback = (
        isinstance(old, BPE | Unigram)
        and isinstance(trainer, BpeTrainer | UnigramTrainer)
        and bool(old.byte_fallback)
    )
    # A model cannot work without its unknown token and byte tokens, so they are always included.
    reserved = list(dict.fromkeys(special))
    if unknown is not None and unknown not in reserved:
        reserved.insert(0, unknown)
    if byte_fallback:
        reserved += [token for token in BYTE_TOKENS if token not in reserved]

    match trainer:
        case BpeTrainer():
            vocab, merges = learn_merges(words, reserved, trainer, progress)
            return replace(
                old if isinstance(old, BPE) else BPE(),
                vocab=vocab,
                merges=merges,
                scores=UNSET,
                unmatched_ids=UNSET,
                unk_token=unknown,
                byte_fallback=byte_fallback,
                continuing_subword_prefix=trainer.continuing_subword_prefix,
                end_of_word_suffix=trainer.end_of_word_suffix,
            )
        case WordPieceTrainer():
            return replace(
                old if isinstance(old, WordPiece) else WordPiece(),
                vocab=learn_merges(words, reserved, trainer, progress)[0],
                unk_token=unknown,
                continuing_subword_prefix=trainer.continuing_subword_prefix,
            )
        case WordLevelTrainer():
            return replace(
                WordLevel(), vocab=_commonest_words(words, reserved, trainer), unk_token=unknown
            )
        case UnigramTrainer():
            return Unigram(
                vocab=learn_pieces(words, reserved, trainer, progress),
                unk_id=None if unknown is None else reserved.index(unknown),
                byte_fallback=byte_fallback,
            )


def _unknown_token(old: Model, trainer: Trainer, special: Sequence[str]) -> str | None:
    """Choose the new model's unknown token: the trainer's, the old model's, or a usual one."""
    if isinstance(trainer, UnigramTrainer) and trainer.unk_token is not None:
        return trainer.unk_token
    if isinstance(old, Unigram) and old.unk_id is not None:
        return old.vocab[old.unk_id][0]
    if isinstance(old, BPE | WordPiece | WordLevel) and old.unk_token is not None:
        return old.unk_token
    # These two models always need an unknown token.
    if isinstance(trainer, WordPieceTrainer | WordLevelTrainer):
        return "<unk>" if "<unk>" in special else "[UNK]"
    return None


def _commonest_words(
    words: WordCounts, reserved: Sequence[str], trainer: WordLevelTrainer
) -> dict[str, int]:
    room = room_left(trainer.vocab_size, len(reserved))
    taken = set(reserved)
    frequent = [
        w for w, count in words.items() if count >= trainer.min_frequency and w not in taken
    ]
    frequent.sort(key=lambda word: -words[word])
    return {token: id for id, token in enumerate([*reserved, *frequent[:room]])}
