"""What the server counts.

Counting is arithmetic on plain numbers, since it happens on every call. A reading is a table of
samples, so the readings of several processes add up.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import Literal

from tokenwire.server.errors import Code

# A sample is a family, a suffix to its name, and labels.
Sample = tuple[str, str, tuple[tuple[str, str], ...]]
Direction = Literal["encode", "decode"]
Reading = defaultdict[Sample, float]

_BOUNDS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0)
FAMILIES = {
    "calls": ("counter", "Calls that have ended, by method and status."),
    "call_seconds": ("histogram", "Time in the handler: for a stream, its whole life."),
    "tokens": ("counter", "Tokens encoded and decoded, without padding or decoders' prompts."),
    "open_sequences": ("gauge", "Sequences open on decode streams."),
    "queue_bytes": ("gauge", "Bytes of requests that wait for a worker or are with one."),
    "queue_tasks": ("gauge", "Tasks that wait for a worker."),
    "worker_restarts": ("counter", "Workers replaced because they died or were killed."),
}


class MethodMetrics:
    def __init__(self) -> None:
        self.statuses: defaultdict[Code, int] = defaultdict(int, {Code.OK: 0})
        self.buckets = [0] * (len(_BOUNDS) + 1)
        self.seconds = 0.0

    def record(self, code: Code, seconds: float) -> None:
        self.statuses[code] += 1
        self.buckets[bisect_left(_BOUNDS, seconds)] += 1
        self.seconds += seconds


class Metrics:
    def __init__(self) -> None:
        self.methods: dict[str, MethodMetrics] = {}
        self.tokens: dict[Direction, int] = {"encode": 0, "decode": 0}

    def add_methods(self, names: Iterable[str]) -> None:
        """Their series start at zero, and not with their first calls."""
        self.methods |= {name: MethodMetrics() for name in names}

    def read(self, **unlabelled: int) -> Reading:
        """All that is counted here, with the values of the families that are counted elsewhere."""
        reading: Reading = defaultdict(float)
        for family, value in unlabelled.items():
            reading[family, "_total" if _is_counter(family) else "", ()] = value
        for direction, count in self.tokens.items():
            reading["tokens", "_total", (("direction", direction),)] = count
        for name, method in self.methods.items():
            label = ("method", name)
            for code, count in method.statuses.items():
                reading["calls", "_total", (label, ("status", code.name))] = count
            for bound, count in zip((*_BOUNDS, "+Inf"), accumulate(method.buckets), strict=True):
                reading["call_seconds", "_bucket", (label, ("le", str(bound)))] = count
            reading["call_seconds", "_count", (label,)] = sum(method.buckets)
            reading["call_seconds", "_sum", (label,)] = method.seconds
        return reading


def _is_counter(family: str) -> bool:
    return FAMILIES[family][0] == "counter"


def add(total: Reading, reading: Reading, *, gauges: bool = True) -> None:
    for sample, value in reading.items():
        if gauges or FAMILIES[sample[0]][0] != "gauge":
            total[sample] += value
