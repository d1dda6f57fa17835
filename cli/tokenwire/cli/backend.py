"""The interface through which the text commands use a tokenizer, whether local or on a server."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from tokenwire.cli.workers import Submit


class TokenizedText(NamedTuple):
    """One text's ids, its tokens, and each token's start and end in characters."""

    ids: list[int]
    tokens: list[str]
    offsets: list[tuple[int, int]]


class Backend(Protocol):
    """A tokenizer, in this process or on a server.

    A backend never applies the truncation or padding in a tokenizer's file, since a count must
    cover the whole text. `special` says whether to add the model's special tokens or, in `decode`,
    to keep their text.

    A problem with one input raises `InputError` or `UnsupportedError`. Given a list of one text, a
    method raises an error that has no index, since the caller names the file or the record.
    """

    def ids(self, texts: list[str], special: bool) -> list[list[int]]:
        """Return the ids of each text."""

    def tokens(self, text: str, special: bool) -> TokenizedText:
        """Return one text's ids, tokens and offsets."""

    def counts(self, texts: list[str], special: bool) -> list[int]:
        """Return the number of tokens in each text."""

    def chat(self, messages: list[Any], options: Mapping[str, Any]) -> Sequence[int]:
        """Return the ids of a chat, rendered with no generation prompt."""

    def chunks(self, text: str, max_tokens: int, overlap: int) -> Sequence[tuple[int, int, int]]:
        """Return the start, the end and the token count of each of a text's chunks."""

    def workers(self) -> AbstractContextManager[Submit]:
        """Start workers, and give a function that runs `work(backend, argument)` on one of them."""

    def decode(self, ids: list[int], special: bool) -> str:
        """Return the text of the ids."""

    def describe(self) -> dict[str, Any]:
        """Return the facts that `inspect` shows, by name."""
