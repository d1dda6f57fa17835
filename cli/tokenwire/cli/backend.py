"""What the text commands ask of a tokenizer."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class Tokens(NamedTuple):
    ids: list[int]
    tokens: list[str]
    offsets: list[tuple[int, int]]


class Backend(Protocol):
    """Neither kind applies a file's truncation or padding: a count must be of the whole text."""

    def ids(self, text: str, special: bool) -> Sequence[int]: ...
    def tokens(self, text: str, special: bool) -> Tokens: ...
    def count(self, text: str, special: bool) -> int: ...
    def decode(self, ids: list[int], special: bool) -> str: ...
    def describe(self) -> dict[str, Any]: ...
