"""Reads and writes format 1.0 of tokenizer.json, which is the format of `tokenizers` 0.23."""

from array import array
from dataclasses import asdict
from typing import Annotated, Any, Literal

import msgspec

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats.tokenizer_json.version2 import downgrade
from tokenwire.engine._options import (
    LONGEST_PADDING,
    AddedToken,
    Direction,
    Padding,
    Strategy,
    Truncation,
)
from tokenwire.engine._schema import Count, TokenId
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine.decoders import Decoder
from tokenwire.engine.models import BPE, Model
from tokenwire.engine.normalizers import Normalizer
from tokenwire.engine.pre_tokenizers import PreTokenizer
from tokenwire.engine.processors import Processor

_MAX_DEPTH = 64
_STAGE_KEYS = "normalizer", "pre_tokenizer", "post_processor", "decoder"
# For a stage that has no `type`, the fields that identify it. The first that it has decides.
_IDENTIFYING_FIELDS = {
    "model": {
        "merges": "BPE",
        "continuing_subword_prefix": "WordPiece",
        "max_input_chars_per_word": "WordPiece",
        "vocab": "WordLevel",
    },
    "normalizer": {"clean_text": "BertNormalizer", "strip_left": "Strip"},
    "post_processor": {
        "single": "TemplateProcessing",
        "trim_offsets": "RobertaProcessing",
        "cls": "BertProcessing",
    },
    "decoder": {"prefix": "WordPiece", "suffix": "BPEDecoder", "word_delimiter_token": "CTC"},
}

_Length = Annotated[int, msgspec.Meta(ge=0, le=LONGEST_PADDING)]
_Direction = Literal["Right", "Left"]
_Strategy = Literal["LongestFirst", "OnlyFirst", "OnlySecond"]
_DIRECTIONS: dict[_Direction, Direction] = {"Right": "right", "Left": "left"}
_STRATEGIES: dict[_Strategy, Strategy] = {
    "LongestFirst": "longest_first",
    "OnlyFirst": "only_first",
    "OnlySecond": "only_second",
}
_FILE_NAMES: dict[object, str] = {
    ours: name for names in (_DIRECTIONS, _STRATEGIES) for name, ours in names.items()
}


class _Truncation(msgspec.Struct):
    max_length: Count
    stride: Count = 0
    strategy: _Strategy = "LongestFirst"
    direction: _Direction = "Right"

    def option(self) -> Truncation:
        """Return the same settings as the engine's `Truncation`."""
        strategy, direction = _STRATEGIES[self.strategy], _DIRECTIONS[self.direction]
        return Truncation(self.max_length, self.stride, strategy, direction)


class _Fixed(msgspec.Struct):
    length: _Length = msgspec.field(name="Fixed")


class _Padding(msgspec.Struct):
    strategy: Literal["BatchLongest"] | _Fixed
    pad_id: TokenId
    pad_token: str
    direction: _Direction = "Right"
    pad_to_multiple_of: _Length | None = None
    pad_type_id: TokenId = 0

    def option(self) -> Padding:
        """Return the same settings as the engine's `Padding`."""
        return Padding(
            self.strategy.length if isinstance(self.strategy, _Fixed) else None,
            self.pad_to_multiple_of or 0,
            _DIRECTIONS[self.direction],
            self.pad_id,
            self.pad_type_id,
            self.pad_token,
        )


class _File(msgspec.Struct):
    model: Model
    version: Literal["1.0"] = "1.0"
    truncation: _Truncation | None = None
    padding: _Padding | None = None
    added_tokens: tuple[AddedToken, ...] = ()
    normalizer: Normalizer | None = None
    pre_tokenizer: PreTokenizer | None = None
    post_processor: Processor | None = None
    decoder: Decoder | None = None


def spec_of(document: dict[str, Any]) -> Spec:
    """Return the spec of a decoded tokenizer.json of either format. May modify `document`."""
    model, merge_ids = document.get("model"), None
    if isinstance(model, dict) and isinstance(model.get("merges"), array):
        merge_ids, model["merges"] = model["merges"], []
    try:
        for key in _STAGE_KEYS:
            _check_depth(document.get(key), key)
        if document.get("version") == "2.0":
            document = downgrade(document)
        for key, stage in document.items():
            if isinstance(stage, dict):
                _infer_type(stage, key)
        file = msgspec.convert(document, _File)
    except msgspec.MsgspecError as error:
        raise LoadError(str(error)) from None
    if merge_ids and isinstance(file.model, BPE):
        file.model._take_merges(merge_ids)
    return Spec(
        file.model,
        file.normalizer,
        file.pre_tokenizer,
        file.post_processor,
        file.decoder,
        file.added_tokens,
        file.truncation.option() if file.truncation else None,
        file.padding.option() if file.padding else None,
    )


def _check_depth(stage: object, key: str) -> None:
    """Refuse a stage that is nested too deeply.

    Stages are handled by recursion, which would otherwise overflow later, far from the cause.
    """
    level = [stage]
    for _ in range(_MAX_DEPTH):
        lists = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in lists if hasattr(items, "__iter__") for item in items]
        level = [value for value in level if isinstance(value, dict | list)]
    if level:
        raise LoadError(f"the JSON is nested more than {_MAX_DEPTH} deep - at `$.{key}`")


def _infer_type(stage: dict[str, Any], key: str) -> None:
    """Add the `type` that older files omit, by looking at the stage's other fields."""
    if key == "model" and isinstance(stage.get("vocab"), list):
        stage.setdefault("type", "Unigram")
    for field, name in _IDENTIFYING_FIELDS.get(key, {}).items():
        if field in stage:
            stage.setdefault("type", name)


def serialize(spec: Spec) -> str:
    """Return the text of a tokenizer.json in format 1.0."""
    truncation, added = spec.truncation, spec.vocabulary.added
    padding = spec.padding and spec.with_pad_token(spec.padding)
    document = {
        "version": "1.0",
        "truncation": truncation
        and {key: _FILE_NAMES.get(value, value) for key, value in asdict(truncation).items()},
        "padding": padding
        and {
            "strategy": "BatchLongest" if padding.length is None else _Fixed(padding.length),
            "direction": _FILE_NAMES[padding.direction],
            "pad_to_multiple_of": padding.pad_to_multiple_of or None,
            "pad_id": padding.pad_id,
            "pad_type_id": padding.pad_type_id,
            "pad_token": padding.pad_token,
        },
        "added_tokens": [{"id": id, **asdict(token)} for id, token in added.items()],
        **{key: getattr(spec, key) for key in (*_STAGE_KEYS, "model")},
    }
    return msgspec.json.format(msgspec.json.encode(document).decode(), indent=2)
