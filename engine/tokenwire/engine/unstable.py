"""What the server and the command need of the engine, beyond what a library's user does.

Any release may change or remove anything here. Outside the engine, nothing else may be used but
the public names.
"""

from array import array
from collections.abc import Iterable
from typing import Unpack

from tokenwire.engine import DecodeStream, Encoding, Tokenizer
from tokenwire.engine._budget import Budget, OverBudget
from tokenwire.engine._cores import usable_cores
from tokenwire.engine._decoding.stream import step_each
from tokenwire.engine._encoding.encoder import Encoder
from tokenwire.engine._encoding.factory import EncodeOptions
from tokenwire.engine._encoding.runs import Column
from tokenwire.engine._encoding.side import Text
from tokenwire.engine._formats.sources import DEFAULT_SOURCE, read_source
from tokenwire.engine._options import Direction, OffsetUnit, Strategy

__all__ = [
    "DEFAULT_SOURCE",
    "Budget",
    "Column",
    "Direction",
    "Encoder",
    "OffsetUnit",
    "OverBudget",
    "Strategy",
    "Text",
    "column",
    "encoder",
    "load",
    "overflow_size",
    "prime",
    "step_each",
    "usable_cores",
    "warm_chat",
]


def load(source: str) -> Tokenizer:
    """Load a file, a model folder, a Hub `id[@revision]` or `canine:VARIANT`."""
    return Tokenizer._of(read_source(source))


def encoder(tokenizer: Tokenizer, *, aligned: bool, **options: Unpack[EncodeOptions]) -> Encoder:
    """`encode`'s options, checked once. `aligned` says that more than ids will be read."""
    return tokenizer._encoder(aligned=aligned, **options)


def column(encoding: Encoding, name: Column) -> "array[int]":
    """A field, with no object made for each token."""
    return encoding._column(name)


def overflow_size(encoding: Encoding) -> tuple[int, int]:
    """How many overflow windows there are, and how many tokens in them, without building any."""
    return encoding._overflow_size()


def prime(stream: DecodeStream, ids: Iterable[int]) -> None:
    """Give a stream more of its prompt, before its first step. A long one can so go in slices."""
    stream._prime(ids)


def warm_chat(tokenizer: Tokenizer) -> None:
    """Learn and compile now all that its chats need under a Budget, which counts none of that."""
    if tokenizer.has_chat_template:
        tokenizer._prompter.templates.warm()
