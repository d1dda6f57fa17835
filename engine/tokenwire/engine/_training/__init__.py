"""Trains a tokenizer: counts a corpus's words, learns a model, and puts it into the old spec."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tokenwire.engine._errors import InputError, TrainingError
from tokenwire.engine._options import AddedToken
from tokenwire.engine._spec.checking import checked
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._training.corpus import batch_files, batch_texts
from tokenwire.engine._training.counting import count_words
from tokenwire.engine._training.model import learn_model
from tokenwire.engine._training.progress import Progress, silent
from tokenwire.engine.trainers import Trainer

__all__ = ["Progress", "train", "train_from_files"]


def train(spec: Spec, trainer: Trainer, texts: Iterable[str], progress: Progress | None) -> Spec:
    """Return a copy of `spec` whose model was learnt from the texts."""
    progress = progress or silent
    return _train(spec, trainer, batch_texts(texts, progress), progress)


def train_from_files(
    spec: Spec,
    trainer: Trainer,
    paths: Iterable[str | os.PathLike[str]],
    progress: Progress | None,
) -> Spec:
    """Return a copy of `spec` whose model was learnt from the lines of UTF-8 files."""
    progress = progress or silent
    return _train(spec, trainer, batch_files(paths, progress), progress)


def _train(spec: Spec, trainer: Trainer, batches: Iterator[list[str]], progress: Progress) -> Spec:
    if not isinstance(trainer, Trainer):
        raise InputError(f"expected a trainer such as BpeTrainer(), not {type(trainer).__name__}")
    special = [
        AddedToken(token, special=True) if isinstance(token, str) else token
        for token in trainer.special_tokens
    ]
    words = count_words(spec, batches)
    if not words:
        raise TrainingError("the corpus has no words to learn from")
    model = learn_model(spec.model, trainer, [t.content for t in special], words, progress)

    added = {token.content: token for token in spec.vocabulary.added.values()}
    for token in special:
        added[token.content] = replace(added.get(token.content, token), special=True)
    trained = spec.changed(**checked(model=model, added_tokens=added.values()))
    return _update_ids(spec, trained)


def _update_ids(old: Spec, trained: Spec) -> Spec:
    """Return `trained` with the post-processor and padding of `old`, updated to the new ids."""

    def id_of(token: str) -> int:
        id = trained.vocabulary.id_of(token)
        if id is None:
            raise TrainingError(
                f"the post-processor or padding uses {token!r}, which the new vocabulary lacks; "
                "add it to the trainer's special tokens"
            )
        return id

    processor, padding = old.post_processor, old.padding
    if processor is not None:
        processor = processor._with_ids(id_of)
    if padding is not None and padding.pad_id is not None:
        pad_token = padding.pad_token or old.vocabulary.token_of(padding.pad_id)
        if pad_token is None:
            raise TrainingError(f"the padding id {padding.pad_id} names no token to carry over")
        padding = replace(padding, pad_id=id_of(pad_token))
    return trained.changed(post_processor=processor, padding=padding)
