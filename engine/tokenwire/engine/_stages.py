"""Everything that a tokenizer.json says, as one value."""

from dataclasses import dataclass

from tokenwire.engine import decoders, processors
from tokenwire.engine._added import AddedToken
from tokenwire.engine._options import Padding, Truncation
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


def canine_stages(model: Canine) -> Stages:
    ids = model._special_tokens
    brackets = processors.BertProcessing(sep=("[SEP]", ids["[SEP]"]), cls=("[CLS]", ids["[CLS]"]))
    return Stages(model, post_processor=brackets, decoder=decoders.Fuse())
