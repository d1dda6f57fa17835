"""What a post-processor comes to: a row of slots, worked out once and filled for each input."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from tokenwire.engine._forking import cached_property


@dataclass(frozen=True)
class Slot:
    """The place of one input sequence or, when `sequence` is None, of special tokens."""

    type_id: int
    sequence: int | None
    ids: Sequence[int] = ()
    tokens: Sequence[str] = ()


def special(token: str, id: int, type_id: int = 0) -> Slot:
    return Slot(type_id, None, [id], [token])


@dataclass(frozen=True)
class Layout:
    # A processor in a Sequence takes each group that the one before it made for one sequence.
    groups: Sequence[tuple[Slot, ...]]
    # For each pass that trims offsets, whether it keeps a single space that opens the text.
    trims: tuple[bool, ...] = ()

    @classmethod
    def bare(cls, sequences: int) -> Self:
        return cls([(Slot(index, index),) for index in range(sequences)])

    def trimmed(self, keep_prefix_space: bool) -> Self:
        return replace(self, trims=(*self.trims, keep_prefix_space))

    def wrap(self, ids: "array[int]") -> "array[int]":
        """The ids of the whole row, given those of its one sequence, which it may change."""
        if self.ends:
            if self.special_count:
                ids[:0], after = self.ends
                ids += after
            return ids
        wrapped = array("i")
        for slot in self.slots:
            wrapped.extend(slot.ids if slot.sequence is None else ids)
        return wrapped

    @cached_property
    def ends(self) -> tuple["array[int]", "array[int]"] | None:
        """The ids before the sequence and those after it, if the row has just one."""
        if len(self.sequences) != 1:
            return None
        place = [slot.sequence is None for slot in self.slots].index(False)
        before, after = self.slots[:place], self.slots[place + 1 :]
        return _ids_in(before), _ids_in(after)

    @cached_property
    def slots(self) -> list[Slot]:
        return [slot for group in self.groups for slot in group]

    @cached_property
    def special_count(self) -> int:
        return sum(len(slot.ids) for slot in self.slots)

    @cached_property
    def sequences(self) -> list[int]:
        """The input sequences, as they come in the row."""
        return [slot.sequence for slot in self.slots if slot.sequence is not None]


def _ids_in(slots: Sequence[Slot]) -> "array[int]":
    return array("i", [id for slot in slots for id in slot.ids])
