"""The runs of tokens that an encoding is made of.

BERT's encoding of one text has three runs: `[CLS]`, the text's tokens, and `[SEP]`. A column is one
field of every token, such as the ids. A run computes a column only when it is asked for it.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from tokenwire.engine._encoding.side import Side

Column = Literal[
    "ids",
    "offset_starts",
    "offset_ends",
    "type_ids",
    "word_ids",
    "sequence_ids",
    "special_tokens_mask",
    "attention_mask",
]
# In a column of word ids or sequence ids, this marks a token that has none.
NONE = -1


class TokenRun(Protocol):
    """Consecutive tokens of an encoding that have one source."""

    def __len__(self) -> int: ...

    def column(self, name: Column) -> "array[int]":
        """Return one field of each token in a new array, which the caller may change."""

    def token_strings(self) -> list[str]:
        """Return the string of each token."""


@dataclass(slots=True)
class TextRun:
    """The tokens from `start` to `end` of one side of the input."""

    side: Side
    start: int
    end: int
    type_id: int
    sequence: int
    # How the post-processor trims the offsets. See `Layout.trims`.
    trims: Sequence[bool]

    def __len__(self) -> int:
        return self.end - self.start

    def column(self, name: Column) -> "array[int]":
        match name:
            case "ids":
                return self.side.ids[self.start : self.end]
            case "word_ids":
                return self.side.tokens.words[self.start : self.end]
            case "offset_starts" | "offset_ends":
                return self.side.offsets(self.start, self.end, self.trims, name == "offset_ends")
        values = {"type_ids": self.type_id, "sequence_ids": self.sequence, "attention_mask": 1}
        return array("i", [values.get(name, 0)]) * len(self)

    def token_strings(self) -> list[str]:
        return self.side.token_strings(self.start, self.end)


@dataclass(slots=True)
class SpecialRun:
    """Tokens that come from no text: the post-processor's special tokens, or padding."""

    ids: Sequence[int]
    tokens: Sequence[str]
    type_id: int
    repeats: int = 1
    attention: int = 1
    sequence: int = NONE

    def __len__(self) -> int:
        return len(self.ids) * self.repeats

    def column(self, name: Column) -> "array[int]":
        if name == "ids":
            return array("i", self.ids) * self.repeats
        values = {
            "type_ids": self.type_id,
            "word_ids": NONE,
            "sequence_ids": self.sequence,
            "special_tokens_mask": 1,
            "attention_mask": self.attention,
        }
        return array("i", [values.get(name, 0)]) * len(self)

    def token_strings(self) -> list[str]:
        return list(self.tokens) * self.repeats


@dataclass(slots=True)
class Shifted:
    """Another run, with `shift` added to its offsets. `Encoding.merge` makes these."""

    run: TokenRun
    shift: int

    def __len__(self) -> int:
        return len(self.run)

    def column(self, name: Column) -> "array[int]":
        column = self.run.column(name)
        if name in ("offset_starts", "offset_ends"):
            return array("i", [offset + self.shift for offset in column])
        return column

    def token_strings(self) -> list[str]:
        return self.run.token_strings()


@dataclass(slots=True)
class Stored:
    """A run whose columns are all computed, so that it can be pickled without its tokenizer."""

    columns: dict[Column, "array[int]"]
    tokens: list[str]

    def __len__(self) -> int:
        return len(self.tokens)

    def column(self, name: Column) -> "array[int]":
        return self.columns[name][:]

    def token_strings(self) -> list[str]:
        return self.tokens[:]
