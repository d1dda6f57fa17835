"""The layout of an encoding, which is what a post-processor is reduced to.

A layout is a row of slots. BERT's `[CLS] A [SEP]` has three: a special token, the input sequence,
and another special token. The layout is computed once, and filled in for each input.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from tokenwire.engine._forking import cached_property


@dataclass(frozen=True)
class Slot:
    """A place for input sequence number `sequence` or, if that is None, for special tokens."""

    type_id: int
    sequence: int | None
    ids: Sequence[int] = ()
    tokens: Sequence[str] = ()


def special(token: str, id: int, type_id: int = 0) -> Slot:
    """Return a slot that holds one special token."""
    return Slot(type_id, None, [id], [token])


@dataclass(frozen=True)
class Layout:
    """The slots of an encoding in order, and how to trim the offsets of its tokens."""

    # The slots, in groups. A post-processor treats each group that the previous one made as one
    # sequence.
    groups: Sequence[tuple[Slot, ...]]
    # One entry for each time that offsets are trimmed. True keeps a single space at the start of
    # the text.
    trims: tuple[bool, ...] = ()

    @classmethod
    def bare(cls, sequences: int) -> Self:
        """Return the layout of one or two sequences with no special tokens."""
        return cls([(Slot(index, index),) for index in range(sequences)])

    def trimmed(self, keep_prefix_space: bool) -> Self:
        """Return this layout with one more pass that trims spaces from the offsets."""
        return replace(self, trims=(*self.trims, keep_prefix_space))

    def wrap(self, ids: "array[int]") -> "array[int]":
        """Return one sequence's ids with the special tokens added. May modify `ids` in place."""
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
        """The ids before and after the input sequence, or None unless exactly one slot is input."""
        if len(self.sequences) != 1:
            return None
        place = [slot.sequence is None for slot in self.slots].index(False)
        before, after = self.slots[:place], self.slots[place + 1 :]
        return _ids_in(before), _ids_in(after)

    @cached_property
    def slots(self) -> list[Slot]:
        """The slots of all groups, in order."""
        return [slot for group in self.groups for slot in group]

    @cached_property
    def special_count(self) -> int:
        """The number of special tokens that the layout adds."""
        return sum(len(slot.ids) for slot in self.slots)

    @cached_property
    def sequences(self) -> list[int]:
        """The numbers of the input sequences, in the order of their slots."""
        return [slot.sequence for slot in self.slots if slot.sequence is not None]


def _ids_in(slots: Sequence[Slot]) -> "array[int]":
    return array("i", [id for slot in slots for id in slot.ids])
