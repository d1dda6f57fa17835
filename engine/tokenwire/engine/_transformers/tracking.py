"""Keeps an engine for each backend, and never gives one that is out of date.

Describing a pipeline can take far longer than encoding a text, so it is not done for each call.
Instead, the methods of `tokenizers` that can change a pipeline report that they ran. A stage does
not know which backends hold it, so after a stage's report each backend is described again when next
used. A backend's report concerns that backend alone.

Truncation, padding, `encode_special_tokens` and the post-processor are no part of an engine. They
often alternate between calls and are quick to read, so each call reads them.
"""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, wraps
from inspect import isgetsetdescriptor
from typing import Any
from weakref import WeakKeyDictionary

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from tokenwire.engine._errors import TokenwireError
from tokenwire.engine._transformers.engine import Engine

_log = logging.getLogger(__name__)
_Method = Callable[..., Any]
# Some programs change a tokenizer between short calls, such as by adding one token at a time. So
# after a few builds, the next one waits until the backend has worked for as long as a build takes.
# That is the time for about this many characters for each token of the vocabulary.
_IMMEDIATE_BUILDS, _CHARACTERS_PER_TOKEN = 4, 8
_READ_BY_EACH_CALL = "post_processor", "encode_special_tokens"


@dataclass
class _Record:
    """What is known of one state of a backend. It must not refer to the backend."""

    description: object
    earlier_builds: int
    characters_to_wait: int
    # The id that the next added token will get.
    next_id: int
    # What `_signs` gave when the description was last found to hold.
    signs: object = None
    is_built: bool = False
    engine: Engine | None = None

    def waits(self, characters: Callable[[], int]) -> bool:
        """Count a call towards the next build, and return whether it is still too early for it."""
        if self.characters_to_wait > 0:
            self.characters_to_wait -= characters()
        return self.characters_to_wait > 0


_records: WeakKeyDictionary[Any, _Record] = WeakKeyDictionary()
_last_stage_report = object()
_last_backend_reports: WeakKeyDictionary[Any, object] = WeakKeyDictionary()
# The backends that a thread is describing or building for. That thread does not survive a fork.
_claims: dict[Any, object] = {}
os.register_at_fork(after_in_child=_claims.clear)


def engine_of(backend: Any, characters: Callable[[], int]) -> Engine | None:
    """Return the backend's engine, or None if the backend must answer this call itself.

    `characters` gives the size of the call. One thread builds, and the others do not wait for it.
    """
    if record := _records.get(backend):
        if record.is_built and record.signs == _signs(backend, record.next_id):
            return record.engine
        if record.waits(characters):
            return None
    claim = object()
    try:
        is_ours = _claims.setdefault(backend, claim) is claim
        return _current_engine(backend, characters) if is_ours else None
    finally:
        if _claims.get(backend) is claim:
            del _claims[backend]


def _current_engine(backend: Any, characters: Callable[[], int]) -> Engine | None:
    record = _current_record(backend)
    if not record.is_built and not record.waits(characters):
        engine = _built(backend)
        # Another thread may have changed the backend during the build.
        if _current_record(backend) is record:
            record.engine, record.is_built = engine, True
    return record.engine


def _current_record(backend: Any) -> _Record:
    record = _records.get(backend)
    if record is None or record.signs != _signs(backend, record.next_id):
        size = backend.get_vocab_size(with_added_tokens=False)
        next_id = max(size, max(backend.get_added_tokens_decoder(), default=-1) + 1)
        # The signs are read first, so that a change during the description alters them.
        signs, description = _signs(backend, next_id), _describe(backend)
        if record is None or record.description != description:
            builds = record.earlier_builds + record.is_built if record else 0
            wait = 0 if builds < _IMMEDIATE_BUILDS else _CHARACTERS_PER_TOKEN * size
            record = _records[backend] = _Record(description, builds, wait, next_id)
        record.next_id, record.signs = next_id, signs
    return record


def _signs(backend: Any, next_id: int) -> object:
    """Return a value that is quick to get, and changes when the backend may have changed.

    An `add_tokens` that was bound before the patch makes no report, but its new token shows.
    Counting the tokens instead would take time for each added one.
    """
    return _last_stage_report, _last_backend_reports.get(backend), backend.id_to_token(next_id)


def _describe(backend: Any) -> object:
    """Return everything that an engine is built from, except the model's vocabulary and merges."""
    model, stages = backend.model, (backend.normalizer, backend.pre_tokenizer, backend.decoder)
    try:
        states = [None if stage is None else stage.__getstate__() for stage in stages]
    except Exception:  # `tokenizers` raises nothing narrower for a stage written in Python.
        return None
    options = [name for name, kind in vars(type(model)).items() if isgetsetdescriptor(kind)]
    added = backend.get_added_tokens_decoder()
    return (
        states,
        [getattr(model, name) for name in options],
        {id: (token.__getstate__(), backend.id_to_token(id)) for id, token in added.items()},
    )


def _built(backend: Any) -> Engine | None:
    try:
        return Engine(backend)
    except TokenwireError as error:
        _log.info("a tokenizer of transformers keeps its original backend: %s", error)
        return None


def forget_all() -> None:
    _records.clear()


def hooks() -> Iterator[tuple[type, str, Callable[[_Method], _Method]]]:
    """Yield each class and method that can change a pipeline, with a function that wraps it."""
    stages = normalizers.Normalizer, pre_tokenizers.PreTokenizer, models.Model, decoders.Decoder
    for stage in stages:
        yield stage, "__setattr__", partial(_followed_by, _report_stage)
    for sequence in normalizers.Sequence, pre_tokenizers.Sequence:
        yield sequence, "__setitem__", partial(_followed_by, _report_stage)
    actions: dict[str, Callable[..., None]] = {
        "__setattr__": _report_attribute,
        "__setstate__": _forget,
        "add_special_tokens": _report_backend,
        "add_tokens": _report_backend,
        # Training changes a model in place, and several backends may share that model.
        "train": lambda *_: forget_all(),
        "train_from_iterator": lambda *_: forget_all(),
    }
    for name, after in actions.items():
        yield tokenizers.Tokenizer, name, partial(_followed_by, after)


def _followed_by(after: Callable[..., None], original: _Method) -> _Method:
    @wraps(original)
    def method(*args: Any, **options: Any) -> Any:
        try:
            return original(*args, **options)
        finally:
            after(*args)

    return method


def _report_stage(*_: object) -> None:
    global _last_stage_report
    _last_stage_report = object()


def _report_backend(backend: Any, *_: object) -> None:
    _last_backend_reports[backend] = object()


def _report_attribute(backend: Any, name: str, _: object) -> None:
    if name == "model":
        _forget(backend)
    elif name not in _READ_BY_EACH_CALL:
        _report_backend(backend)


def _forget(backend: Any, *_: object) -> None:
    """Drop the engine of a backend that has a new model, which a description would not show."""
    _records.pop(backend, None)
