"""What the server and the command need of the engine, beyond what a library's user does.

Any release may change or remove anything here. Outside the engine, nothing else may be used but
the public names.
"""

from array import array
from collections.abc import Iterable, Iterator
from typing import Unpack

from tokenwire.engine import ChatStream, DecodeStream, Encoding, Tokenizer
from tokenwire.engine._budget import Budget, OverBudget
from tokenwire.engine._cores import usable_cores
from tokenwire.engine._encoding.encoder import Encoder
from tokenwire.engine._encoding.factory import EncodeOptions
from tokenwire.engine._encoding.runs import Column
from tokenwire.engine._encoding.side import Text
from tokenwire.engine._formats.sources import DEFAULT_SOURCE, read_source
from tokenwire.engine._options import Direction, OffsetUnit, Strategy
from tokenwire.engine._replies.events import Thought
from tokenwire.engine._replies.lockstep import Release, step_each

__all__ = [
    "DEFAULT_SOURCE",
    "Budget",
    "Column",
    "Direction",
    "Encoder",
    "OffsetUnit",
    "OverBudget",
    "Release",
    "Strategy",
    "Text",
    "Thought",
    "column",
    "complete_calls",
    "encoder",
    "load",
    "overflow_size",
    "prime",
    "reply_format",
    "size_of",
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


def prime(stream: DecodeStream | ChatStream, slices: Iterable[list[int]]) -> Iterator[None]:
    """Give a new stream the slices of its prompt, with a pause after each one's worth of work."""
    return stream._prime(slices) if isinstance(stream, ChatStream) else map(stream._prime, slices)


def size_of(stream: ChatStream) -> int:
    """Roughly the bytes that it keeps. Of `step_each`'s releases, only a delta can add to them."""
    return stream._size


def complete_calls(stream: ChatStream) -> int:
    return stream._deltas.complete_calls


def reply_format(tokenizer: Tokenizer) -> dict[str, str]:
    """How its model writes reasoning and calls, for people to read."""
    format = tokenizer._replier.format() if tokenizer.has_chat_template else None
    return format.describe() if format else {}


def warm_chat(tokenizer: Tokenizer) -> None:
    """Learn and compile now all that its chats need under a Budget, which counts none of that."""
    if tokenizer.has_chat_template:
        tokenizer._prompter.templates.warm()
        tokenizer._replier.warm()
