"""Text to ids and back, for any tokenizer.json. Nothing here touches asyncio or gRPC."""

from tokenwire.engine._chat.values import ChatFeatures, ChatPrompt
from tokenwire.engine._decoding.stream import DecodeStream, Finish
from tokenwire.engine._encoding.result import Encoding
from tokenwire.engine._errors import (
    InputError,
    LoadError,
    TokenwireError,
    TrainingError,
    UnsupportedError,
)
from tokenwire.engine._options import AddedToken, Padding, Truncation
from tokenwire.engine._tokenizer import Tokenizer

__all__ = [
    "AddedToken",
    "ChatFeatures",
    "ChatPrompt",
    "DecodeStream",
    "Encoding",
    "Finish",
    "InputError",
    "LoadError",
    "Padding",
    "Tokenizer",
    "TokenwireError",
    "TrainingError",
    "Truncation",
    "UnsupportedError",
]
