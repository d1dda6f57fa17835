"""The runs of tokens that an encoding is made of. Each makes a column only when asked."""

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
# In a column of word ids or sequence ids, a token that has none.
NONE = -1


class Run(Protocol):
    def __len__(self) -> int: ...

    def column(self, name: Column) -> "array[int]":
        """A new array, which the caller may change."""

    def spell(self) -> list[str]: ...


@dataclass(slots=True)
class Window:
    """Consecutive tokens of one side."""

    side: Side
    start: int
    end: int
    type_id: int
    sequence: int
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

    def spell(self) -> list[str]:
        return self.side.spell(self.start, self.end)


@dataclass(slots=True)
class Filler:
    """Tokens that stand for no text: special ones, or padding."""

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

    def spell(self) -> list[str]:
        return list(self.tokens) * self.repeats


@dataclass(slots=True)
class Shifted:
    """Another run, with its offsets moved along."""

    run: Run
    shift: int

    def __len__(self) -> int:
        return len(self.run)

    def column(self, name: Column) -> "array[int]":
        column = self.run.column(name)
        if name in ("offset_starts", "offset_ends"):
            return array("i", [offset + self.shift for offset in column])
        return column

    def spell(self) -> list[str]:
        return self.run.spell()


@dataclass(slots=True)
class Stored:
    """Columns that were read out in full, and so need no tokenizer."""

    columns: dict[Column, "array[int]"]
    tokens: list[str]

    def __len__(self) -> int:
        return len(self.tokens)

    def column(self, name: Column) -> "array[int]":
        return self.columns[name][:]

    def spell(self) -> list[str]:
        return self.tokens[:]
