"""Estimates of what work costs, in rough microseconds that err on the high side.

The estimates only decide where work runs and how a batch is split. They never change a result.
"""

import math
from typing import NamedTuple

# A call runs on the event loop if it is expected to cost no more than this.
LOOP = 1000
# A call on the loop is moved to a worker once it has really cost this much. That wastes all its
# work so far, so a call that is only a little over `LOOP` is allowed to finish.
OVERRUN = 2500
# The bounds on the cost of one part of a batch. A smaller part is not worth sending to a worker,
# and a larger one makes other calls wait too long for that worker.
_LEAST_PART, _LARGEST_PART = 8_000, 64_000

# Encoding one byte of text in Python, and in the kernel.
PYTHON_BYTE = 2.0
KERNEL_BYTE = 0.05
# Building one column of one encoding, such as its ids or its offsets.
COLUMN = 4.0
# Writing one byte of a padded encoding.
PADDING_BYTE = 0.01


class Rate(NamedTuple):
    """The cost of each byte of a request, and of each item in it."""

    byte: float
    item: float

    def of(self, size: int, items: int) -> float:
        """Return the cost of a request that has `size` bytes and that many items."""
        return size * self.byte + items * self.item


# The rate of work that must never run on the loop.
UNKNOWN = Rate(0.0, math.inf)
# The least that chunking costs. Small chunks and overlaps cost more, which counts against the
# loop's budget as they run.
CHUNKING = Rate(0.15, 50.0)
DECODING = Rate(0.2, 5.0)
# Reading a model's reply from its ids.
READING = Rate(6.0, 100.0)
LOOKING_UP = Rate(2.0, 0.0)
# Reading a chat's messages. The template and the encoding count against the budget as they run.
CHAT = Rate(0.1, 50.0)
# Parsing one message of a chat.
MESSAGE = 2.0
# Parsing a body of JSON.
PARSING = Rate(0.02, 0.0)
# Converting JSON to protobuf or back. Values cost far more than bytes do, so each number, string
# and message also counts against the budget when it is reached, at the prices below.
TRANSCODING = Rate(0.04, 50.0)
FROM_JSON_VALUE, FROM_JSON_MESSAGE = 1.5, 7.0
TO_JSON_VALUE, TO_JSON_MESSAGE = 0.4, 4.0


def part_count(cost: float, workers: int) -> int:
    """Return how many parts to split a batch into. A result below 2 leaves it whole.

    Where the cost allows, the count is a multiple of `workers`, so that all get equal shares.
    """
    rounds = math.ceil(cost / _LARGEST_PART / workers)
    return min(rounds * workers, int(cost / _LEAST_PART))
