"""Where to cut. This is arithmetic on lengths, so windows are counted before any is built."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tokenwire.engine._errors import InputError
from tokenwire.engine._options import Truncation


@dataclass(frozen=True)
class Windows:
    """The windows over one sequence. The first is what truncation keeps; the rest overflow."""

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
        if self.size >= self.length:
            return 1
        if self.size == 0:
            return 2
        return 1 - (self.size - self.length) // (self.size - self.stride)

    def span(self, index: int) -> tuple[int, int]:
        if self.size == 0:  # nothing is kept, and everything overflows at once
            return 0, index * self.length
        start = index * (self.size - self.stride)
        end = min(start + self.size, self.length)
        return (self.length - end, self.length - start) if self.from_left else (start, end)

    def sizes(self) -> Counter[int]:
        """How many windows there are of each size."""
        start, end = self.span(self.count - 1)
        return Counter({self.size: self.count - 1}) + Counter([end - start])


def cut(lengths: Sequence[int], special_count: int, truncation: Truncation) -> list[Windows] | None:
    """Each sequence's windows, or None when everything fits."""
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
        for length, size in zip(lengths, _share(lengths, room, truncation), strict=True)
    ]


def _share(lengths: Sequence[int], room: int, truncation: Truncation) -> list[int]:
    """How many tokens each sequence keeps."""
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
