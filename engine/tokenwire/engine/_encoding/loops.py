"""Loops over whole columns. The kernel has a twin of each, which makes no object per token."""

from array import array
from itertools import accumulate

from tokenwire.engine._native import why_unavailable


class PythonLoops:
    @staticmethod
    def gather(table: "array[int]", indexes: "array[int]") -> "array[int]":
        """`table[index]` for each index, or 0 for one outside the table."""
        return array("i", [table[index] if 0 <= index < len(table) else 0 for index in indexes])

    @staticmethod
    def select(flags: bytes, values: "array[int]") -> "array[int]":
        """The values whose byte in `flags` is not 0, in order."""
        return array("i", [value for value in values if 0 <= value < len(flags) and flags[value]])

    @staticmethod
    def positions(text: str, utf16: bool) -> "array[int]":
        """Where each character starts, and where the last ends, in UTF-16 units or in bytes."""
        sizes = (1 + (char > "\uffff") if utf16 else len(char.encode()) for char in text)
        return array("i", accumulate(sizes, initial=0))

    @staticmethod
    def trim(
        starts: "array[int]",
        ends: "array[int]",
        leading: "array[int]",
        trailing: "array[int]",
        keep_prefix_space: bool,
    ) -> None:
        """Move each token's offsets in, past its leading and trailing spaces."""
        for index, (before, after) in enumerate(zip(leading, trailing, strict=True)):
            start, end = starts[index], ends[index]
            if before and not (keep_prefix_space and before == 1 and 0 in (index, start)):
                starts[index] = start = min(start + before, end)
            if after and end >= after:
                ends[index] = max(end - after, start)

    @staticmethod
    def decimals(values: "array[int]", /) -> bytearray:
        """The numbers as a JSON array."""
        return bytearray(f"[{','.join(map(str, values))}]".encode())


if why_unavailable():
    gather, select, positions = PythonLoops.gather, PythonLoops.select, PythonLoops.positions
    trim, decimals = PythonLoops.trim, PythonLoops.decimals
else:
    from tokenwire.engine._native import kernel

    gather, select, positions = kernel.gather, kernel.select, kernel.positions
    trim, decimals = kernel.trim, kernel.decimals
