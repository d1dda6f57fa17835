"""What the text commands ask of a tokenizer."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from tokenwire.cli.workers import Submit


class Tokens(NamedTuple):
    ids: list[int]
    tokens: list[str]
    offsets: list[tuple[int, int]]


class Backend(Protocol):
    """Neither kind applies a file's truncation or padding: a count must be of the whole text.

    What is wrong with one input is an InputError or an UnsupportedError. Given a list of one
    text, a method raises an error that names no index, since the caller names the file or record.
    """

    def ids(self, texts: list[str], special: bool) -> list[list[int]]: ...
    def tokens(self, text: str, special: bool) -> Tokens: ...
    def counts(self, texts: list[str], special: bool) -> list[int]: ...
    def chat(self, messages: list[Any], options: Mapping[str, Any]) -> Sequence[int]: ...
    def chunks(self, text: str, most: int, overlap: int) -> Sequence[tuple[int, int, int]]: ...
    def workers(self) -> AbstractContextManager[Submit]: ...
    def decode(self, ids: list[int], special: bool) -> str: ...
    def describe(self) -> dict[str, Any]: ...
