"""Keeps an engine for each backend, and never gives one that is out of date.

Describing a pipeline can take far longer than encoding a text, so it is not done for each call.
Instead, the methods of `tokenizers` that can change a pipeline report that they ran. A stage does
not know which backends hold it, so after any report each backend is described again when next used.

Truncation, padding, `encode_special_tokens` and the post-processor are no part of an engine. They
often alternate between calls and are quick to read, so each call reads them.
"""

import logging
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
    # The report after which the description was last found to hold.
    report: object
    earlier_builds: int
    is_built: bool = False
    engine: Engine | None = None
    characters_seen: int = 0


_records: WeakKeyDictionary[Any, _Record] = WeakKeyDictionary()
_last_report = object()


def engine_of(backend: Any, characters: Callable[[], int]) -> Engine | None:
    """Return the backend's engine, or None if the backend must answer this call itself.

    `characters` gives the size of the call.
    """
    record = _current_record(backend)
    if not record.is_built:
        record.characters_seen += characters()
        enough = _CHARACTERS_PER_TOKEN * backend.get_vocab_size(with_added_tokens=False)
        if record.earlier_builds < _IMMEDIATE_BUILDS or record.characters_seen >= enough:
            engine = _built(backend)
            # Another thread may have changed the backend during the build.
            if _current_record(backend) is not record:
                return None
            record.engine, record.is_built = engine, True
    return record.engine


def _current_record(backend: Any) -> _Record:
    record, report = _records.get(backend), _last_report
    if record is None or record.report is not report:
        description = _describe(backend)
        if record is None or record.description != description:
            builds = record.earlier_builds + record.is_built if record else 0
            record = _records[backend] = _Record(description, report, builds)
        record.report = report
    return record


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
        yield stage, "__setattr__", partial(_followed_by, _report)
    for sequence in normalizers.Sequence, pre_tokenizers.Sequence:
        yield sequence, "__setitem__", partial(_followed_by, _report)
    actions: dict[str, Callable[..., None]] = {
        "__setattr__": _report_attribute,
        "__setstate__": _forget,
        "add_special_tokens": _report,
        "add_tokens": _report,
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


def _report(*_: object) -> None:
    global _last_report
    _last_report = object()


def _report_attribute(backend: Any, name: str, _: object) -> None:
    if name == "model":
        _forget(backend)
    elif name not in _READ_BY_EACH_CALL:
        _report()


def _forget(backend: Any, *_: object) -> None:
    """Drop the engine of a backend that has a new model, which a description would not show."""
    _records.pop(backend, None)
