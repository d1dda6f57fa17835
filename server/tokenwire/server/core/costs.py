"""What work is expected to cost, in rough microseconds that err high.

These only decide where work runs and how it is cut, and never what it gives.
"""

import math
from typing import NamedTuple

# The most that a call is expected to cost, if it is to run on the loop.
LOOP = 1000
# Where it is then given up. That wastes all its work, so a near miss is let finish.
OVERRUN = 2500
# A smaller part of a call is not worth a hop, and a larger one keeps other calls from its worker.
_LEAST_PART, _LARGEST_PART = 8_000, 64_000

PYTHON_BYTE = 2.0
KERNEL_BYTE = 0.05
COLUMN = 4.0
PADDING_BYTE = 0.01


class Rate(NamedTuple):
    """The cost of each byte of a request, and of each item in it."""

    byte: float
    item: float

    def of(self, size: int, items: int) -> float:
        return size * self.byte + items * self.item


# For work that must never run on the loop.
UNKNOWN = Rate(0.0, math.inf)
# At the least. Small chunks and overlaps cost more, which is paid for as they run.
CHUNKING = Rate(0.15, 50.0)
DECODING = Rate(0.2, 5.0)
READING = Rate(6.0, 100.0)
LOOKING_UP = Rate(2.0, 0.0)
# Of reading the messages. The template and the encoding are paid for as they run.
CHAT = Rate(0.1, 50.0)
# Of parsing one message.
MESSAGE = 2.0
# Of reading a body of JSON.
PARSING = Rate(0.02, 0.0)
# Of the bytes, when JSON is turned into protobuf or back. Values cost far more than bytes do, so
# each number, string and message is paid for as it is met.
TRANSCODING = Rate(0.04, 50.0)
FROM_JSON_VALUE, FROM_JSON_MESSAGE = 1.5, 7.0
TO_JSON_VALUE, TO_JSON_MESSAGE = 0.4, 4.0


def part_count(cost: float, workers: int) -> int:
    """How many parts to cut a call into, so that every worker has as many."""
    rounds = math.ceil(cost / _LARGEST_PART / workers)
    return min(rounds * workers, int(cost / _LEAST_PART))
