"""Decides which tokens truncation keeps, and how the others divide into overflow windows.

This is only arithmetic on lengths, so windows can be counted before any of them is built.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tokenwire.engine._errors import InputError
from tokenwire.engine._options import Truncation


@dataclass(frozen=True)
class Windows:
    """The windows over one sequence. Truncation keeps the first, and the others overflow.

    With a length of 7, a size of 4 and a stride of 1, the windows are (0, 4) and (3, 7).
    """

    length: int
    size: int
    stride: int
    from_left: bool

    def __post_init__(self) -> None:
        if 0 < self.size < self.length and self.stride >= self.size:
            raise InputError(
                f"truncation.stride is {self.stride}, but must be less than the {self.size} "
                "tokens that the sequence is cut to: lower it, or raise max_length"
            )

    @property
    def count(self) -> int:
        """The number of windows, including the one that is kept."""
        if self.size >= self.length:
            return 1
        if self.size == 0:
            return 2
        return 1 - (self.size - self.length) // (self.size - self.stride)

    def span(self, index: int) -> tuple[int, int]:
        """Return the start and the end of a window, as indexes of the sequence's tokens."""
        if self.size == 0:  # Nothing is kept, and one window holds all the overflow.
            return 0, index * self.length
        start = index * (self.size - self.stride)
        end = min(start + self.size, self.length)
        return (self.length - end, self.length - start) if self.from_left else (start, end)

    def sizes(self) -> Counter[int]:
        """Return how many windows there are of each size."""
        start, end = self.span(self.count - 1)
        return Counter({self.size: self.count - 1}) + Counter([end - start])


def truncation_windows(
    lengths: Sequence[int], special_count: int, truncation: Truncation
) -> list[Windows] | None:
    """Return each sequence's windows, or None if the input fits without truncation."""
    room = truncation.max_length - special_count
    if room < 0 or (special_count and not room and any(lengths)):
        raise InputError(
            f"truncation.max_length is {truncation.max_length}, which leaves no room beside "
            f"{special_count} special tokens: raise it, or add no special tokens"
        )
    if sum(lengths) <= room:
        return None
    return [
        Windows(length, size, truncation.stride, truncation.direction == "left")
        for length, size in zip(lengths, _kept_lengths(lengths, room, truncation), strict=True)
    ]


def _kept_lengths(lengths: Sequence[int], room: int, truncation: Truncation) -> list[int]:
    """Return how many tokens each sequence keeps, when there is room for `room` in all."""
    if room == 0:
        return [0] * len(lengths)
    if truncation.strategy == "longest_first":
        if len(lengths) == 1:
            return [room]
        shorter = min(*lengths, room // 2)
        return [room - shorter, shorter] if lengths[0] > lengths[1] else [shorter, room - shorter]
    side = 0 if truncation.strategy == "only_first" else 1
    if side == len(lengths):
        raise InputError("truncation.strategy is only_second, but the input is not a pair")
    sizes = list(lengths)
    sizes[side] -= sum(lengths) - room
    if sizes[side] <= 0:
        raise InputError(
            f"truncation.strategy is {truncation.strategy}, but the other sequence fills "
            "max_length by itself: raise it, or use longest_first"
        )
    return sizes
