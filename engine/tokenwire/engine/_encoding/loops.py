"""Loops over whole columns of integers.

The kernel has a faster version of each, which makes no Python object for a token. This module
exports the kernel's versions if the kernel is available.
"""

from array import array
from itertools import accumulate

from tokenwire.engine._native import why_unavailable


class PythonLoops:
    """The Python versions of the loops, which the kernel's versions are tested against."""

    @staticmethod
    def gather(table: "array[int]", indexes: "array[int]") -> "array[int]":
        """Return `table[index]` for each index, or 0 for an index outside the table."""
        return array("i", [table[index] if 0 <= index < len(table) else 0 for index in indexes])

    @staticmethod
    def select(flags: bytes, values: "array[int]") -> "array[int]":
        """Return the values for which `flags[value]` exists and is not 0, in order."""
        return array("i", [value for value in values if 0 <= value < len(flags) and flags[value]])

    @staticmethod
    def positions(text: str, utf16: bool) -> "array[int]":
        """Return where each character starts and where the last ends, in UTF-16 units or bytes.

        For example, "aé" gives `[0, 1, 3]` in bytes.
        """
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
        """Shrink each token's offsets in place, to exclude its leading and trailing spaces.

        With `keep_prefix_space`, a token that starts the text keeps a single leading space.
        """
        for index, (before, after) in enumerate(zip(leading, trailing, strict=True)):
            start, end = starts[index], ends[index]
            if before and not (keep_prefix_space and before == 1 and 0 in (index, start)):
                starts[index] = start = min(start + before, end)
            if after and end >= after:
                ends[index] = max(end - after, start)

    @staticmethod
    def decimals(values: "array[int]", /) -> bytearray:
        """Return the numbers as a JSON array, such as `[1,20,3]`."""
        return bytearray(f"[{','.join(map(str, values))}]".encode())


if why_unavailable():
    gather, select, positions = PythonLoops.gather, PythonLoops.select, PythonLoops.positions
    trim, decimals = PythonLoops.trim, PythonLoops.decimals
else:
    from tokenwire.engine._native import kernel

    gather, select, positions = kernel.gather, kernel.select, kernel.positions
    trim, decimals = kernel.trim, kernel.decimals
