"""Keeps an engine for each backend, and never returns one that is out of date.

An engine is up to date while its backend's "description" is unchanged. That is a snapshot of the
stages, the model's options and the added tokens. Taking one can cost far more than encoding a text,
so it is not done on every call. Instead, the methods of `tokenizers` that can change a pipeline are
wrapped to report that they ran. After a backend's report, that backend is described again when it
is next used. A stage does not know which backends hold it, so a stage's report applies to every
backend.

Truncation, padding, `encode_special_tokens` and the post-processor are not part of an engine. They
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
from tokenwire.engine._transformers.engine import BackendEngine

_log = logging.getLogger(__name__)
_Method = Callable[..., Any]
# Some programs change a tokenizer between short calls, such as by adding one token at a time. So
# after a few builds, the next one waits until the backend has worked for as long as a build takes.
# That is the time for about this many characters for each token of the vocabulary.
_IMMEDIATE_BUILDS, _CHARACTERS_PER_TOKEN = 4, 8
_READ_BY_EACH_CALL = "post_processor", "encode_special_tokens"


@dataclass
class _BackendRecord:
    """One state of a backend, with its engine once that is built.

    It must not refer to the backend, which would then never leave the weak dictionary of records.
    """

    description: object
    earlier_builds: int
    characters_to_wait: int
    # The id that the next added token will get.
    next_id: int
    # What `_change_indicators` returned when the description was last found to be correct.
    indicators: object = None
    is_built: bool = False
    engine: BackendEngine | None = None

    def waits(self, characters: Callable[[], int]) -> bool:
        """Count a call towards the next build, and return whether it is still too early for it."""
        if self.characters_to_wait > 0:
            self.characters_to_wait -= characters()
        return self.characters_to_wait > 0


_records: WeakKeyDictionary[Any, _BackendRecord] = WeakKeyDictionary()
# A report replaces one of these with a new object, so any change shows as a different identity.
_last_stage_report = object()
_last_backend_reports: WeakKeyDictionary[Any, object] = WeakKeyDictionary()
# The backends that some thread is describing or building an engine for. That thread would not exist
# in a forked child, so a fork clears them.
_claims: dict[Any, object] = {}
os.register_at_fork(after_in_child=_claims.clear)


def engine_of(backend: Any, characters: Callable[[], int]) -> BackendEngine | None:
    """Return the backend's engine, or None if the backend must answer this call itself.

    `characters` gives the size of the call. One thread builds, and the others do not wait for it.
    """
    if record := _records.get(backend):
        if record.is_built and record.indicators == _change_indicators(backend, record.next_id):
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


def _current_engine(backend: Any, characters: Callable[[], int]) -> BackendEngine | None:
    record = _current_record(backend)
    if not record.is_built and not record.waits(characters):
        engine = _built(backend)
        # Another thread may have changed the backend during the build.
        if _current_record(backend) is record:
            record.engine, record.is_built = engine, True
    return record.engine


def _current_record(backend: Any) -> _BackendRecord:
    """Return the backend's record, replacing it with a new one if the description has changed."""
    record = _records.get(backend)
    if record is None or record.indicators != _change_indicators(backend, record.next_id):
        size = backend.get_vocab_size(with_added_tokens=False)
        next_id = max(size, max(backend.get_added_tokens_decoder(), default=-1) + 1)
        # The indicators are read first, so a change during the description is noticed next time.
        indicators, description = _change_indicators(backend, next_id), _describe(backend)
        if record is None or record.description != description:
            builds = record.earlier_builds + record.is_built if record else 0
            wait = 0 if builds < _IMMEDIATE_BUILDS else _CHARACTERS_PER_TOKEN * size
            record = _records[backend] = _BackendRecord(description, builds, wait, next_id)
        record.next_id, record.indicators = next_id, indicators
    return record


def _change_indicators(backend: Any, next_id: int) -> object:
    """Return a value that is quick to get, and changes when the backend may have changed.

    An `add_tokens` method that was bound before the patch makes no report, so this also looks up
    the id that a new token would get. Counting the tokens instead would be slower, since that takes
    time for each added token.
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


def _built(backend: Any) -> BackendEngine | None:
    try:
        return BackendEngine(backend)
    except TokenwireError as error:
        _log.info("a tokenizer of transformers keeps its original backend: %s", error)
        return None


def forget_all() -> None:
    """Drop every engine, so that each is built again when it is next needed."""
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
    """Wrap a method so that `after` is called with its positional arguments, even if it raises."""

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
