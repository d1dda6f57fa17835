"""Everything that a tokenizer.json says, as one value."""

from dataclasses import dataclass, fields
from typing import Any

import msgspec

from tokenwire.engine import decoders, processors
from tokenwire.engine._errors import LoadError
from tokenwire.engine._options import Padding, Truncation
from tokenwire.engine._pipeline.finder import AddedToken
from tokenwire.engine.models import Canine, Model
from tokenwire.engine.normalizers import Normalizer
from tokenwire.engine.pre_tokenizers import PreTokenizer


@dataclass(frozen=True)
class Stages:
    model: Model
    normalizer: Normalizer | None = None
    pre_tokenizer: PreTokenizer | None = None
    post_processor: processors.Processor | None = None
    decoder: decoders.Decoder | None = None
    added_tokens: tuple[AddedToken, ...] = ()
    truncation: Truncation | None = None
    padding: Padding | None = None


def checked(**stages: Any) -> dict[str, Any]:
    """Copies of fields of `Stages` that were built in code, held to the schema as a file's are.

    So what is built can be saved, and the caller's dicts and lists cannot change it later.
    """
    kinds: dict[str, Any] = {field.name: field.type for field in fields(Stages)}
    copies = {}
    for name, stage in stages.items():
        if name not in kinds:
            raise LoadError(f"a tokenizer has no {name!r}, only {', '.join(kinds)}")
        parts, kind = [stage], kinds[name]
        if name == "added_tokens":
            stage = parts = list(stage)
            kind = AddedToken
        for part in parts:
            if not isinstance(part, kind):
                raise LoadError(
                    f"{name} cannot take a {type(part).__module__}.{type(part).__name__}"
                )
        try:
            text = msgspec.json.encode(stage, enc_hook=_plain)
            copies[name] = msgspec.json.decode(text, type=kinds[name])
        except (msgspec.MsgspecError, TypeError, UnicodeError) as error:
            raise LoadError(f"{name}: {error}") from None
    return copies


def _plain(value: Any) -> Any:
    """NumPy's numbers, strings and arrays as Python's."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"it cannot hold a {type(value).__name__}")
    return value.tolist()


def canine_stages(model: Canine) -> Stages:
    ids = model._special_tokens
    brackets = processors.BertProcessing(sep=("[SEP]", ids["[SEP]"]), cls=("[CLS]", ids["[CLS]"]))
    return Stages(model, post_processor=brackets, decoder=decoders.Fuse())
