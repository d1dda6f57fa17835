"""The tokenizer library. Start with `Tokenizer`. Nothing here uses asyncio or gRPC."""

from tokenwire.engine._chat.values import ChatFeatures, ChatOptions, ChatPrompt
from tokenwire.engine._decoding.stops import Finish
from tokenwire.engine._decoding.stream import DecodeStream
from tokenwire.engine._encoding.arrays import PaddedBatch
from tokenwire.engine._encoding.chunking import Chunk
from tokenwire.engine._encoding.result import Encoding
from tokenwire.engine._errors import (
    InputError,
    LoadError,
    OmissionError,
    TokenwireError,
    TrainingError,
    UnsupportedError,
)
from tokenwire.engine._options import (
    AddedToken,
    Direction,
    OffsetUnit,
    Padding,
    Strategy,
    Truncation,
)
from tokenwire.engine._replies.stream import ChatStream
from tokenwire.engine._replies.values import ChatDelta, ChatPart, PartKind, ToolCallDelta
from tokenwire.engine._rollouts.rollout import Rollout, Turn
from tokenwire.engine._rollouts.samples import Sample
from tokenwire.engine._tokenizer import Tokenizer
from tokenwire.engine._transformers import patch_transformers, unpatch_transformers

__all__ = [
    "AddedToken",
    "ChatDelta",
    "ChatFeatures",
    "ChatOptions",
    "ChatPart",
    "ChatPrompt",
    "ChatStream",
    "Chunk",
    "DecodeStream",
    "Direction",
    "Encoding",
    "Finish",
    "InputError",
    "LoadError",
    "OffsetUnit",
    "OmissionError",
    "PaddedBatch",
    "Padding",
    "PartKind",
    "Rollout",
    "Sample",
    "Strategy",
    "Tokenizer",
    "TokenwireError",
    "ToolCallDelta",
    "TrainingError",
    "Truncation",
    "Turn",
    "UnsupportedError",
    "patch_transformers",
    "unpatch_transformers",
]
