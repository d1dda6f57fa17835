"""What the server counts.

Counting is arithmetic on plain numbers, since it happens on every call. A reading is a table of
samples, so the readings of several processes add up.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import accumulate
from typing import Literal, get_args

from tokenwire.server.errors import Code

# A sample is a family, a suffix to its name, and labels.
Sample = tuple[str, str, tuple[tuple[str, str], ...]]
Reading = defaultdict[Sample, float]

_BOUNDS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0)
FAMILIES = {
    "calls": ("counter", "Calls that have ended, by method, status and tokenizer."),
    "call_seconds": ("histogram", "Time in the handler: for a stream, its whole life."),
    "tokens": ("counter", "Tokens encoded and decoded, without padding or decoders' prompts."),
    "finishes": ("counter", "Sequences that have ended, by reason."),
    "first_token_seconds": ("histogram", "Time from a chat request to its upstream's first id."),
    "upstream_failures": ("counter", "Generations that their upstream failed, by cause."),
    "open_sequences": ("gauge", "Sequences open on decode streams, and generations."),
    "queue_bytes": ("gauge", "Bytes of requests that wait for a worker or are with one."),
    "unread_bytes": ("gauge", "Bytes of large responses that their callers have yet to read."),
    "queue_tasks": ("gauge", "Tasks that wait for a worker."),
    "worker_restarts": ("counter", "Workers replaced because they died or were killed."),
    "reloads": ("counter", "Attempts to reload the tokenizers, by outcome."),
    "tokenizer_info": ("gauge", "1 for each tokenizer that is served, with its fingerprint."),
    "process_resident_memory_bytes": ("gauge", "Of all processes. A shared page counts once."),
    "process_cpu_seconds": ("counter", "Of all processes."),
}
# A sequence is abandoned if its call ends while it is open.
_REASONS = "closed", "stop_string", "stop_id", "error", "abandoned"
UpstreamFailure = Literal["unreachable", "busy", "error", "timeout"]
# Statuses that come only before a call has chosen its tokenizer.
_EARLY = Code.NOT_FOUND, Code.UNAUTHENTICATED


class Histogram:
    def __init__(self) -> None:
        self.buckets = [0] * (len(_BOUNDS) + 1)
        self.seconds = 0.0

    def add(self, seconds: float) -> None:
        self.buckets[bisect_left(_BOUNDS, seconds)] += 1
        self.seconds += seconds

    def write(self, reading: Reading, family: str, *labels: tuple[str, str]) -> None:
        for bound, count in zip((*_BOUNDS, "+Inf"), accumulate(self.buckets), strict=True):
            reading[family, "_bucket", (*labels, ("le", str(bound)))] = count
        reading[family, "_count", labels] = sum(self.buckets)
        reading[family, "_sum", labels] = self.seconds


class MethodMetrics:
    def __init__(self, codes: Iterable[Code]) -> None:
        self.statuses: defaultdict[Code, int] = defaultdict(int, dict.fromkeys(codes, 0))
        self.times = Histogram()

    def record(self, code: Code, seconds: float) -> None:
        self.statuses[code] += 1
        self.times.add(seconds)


class Counts:
    """One tokenizer's. Every series starts at zero, or a first failure would show as no change."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.methods: dict[str, MethodMetrics] = {}
        self.encoded = self.decoded = 0
        self.finishes = dict.fromkeys(_REASONS, 0)
        self.first_token = Histogram()
        self.upstream_failures = dict.fromkeys(get_args(UpstreamFailure), 0)

    def add_methods(self, names: Iterable[str]) -> None:
        codes = [code for code in Code if not (self.name and code in _EARLY)]
        self.methods |= {name: MethodMetrics(codes) for name in names}

    def write(self, reading: Reading) -> None:
        own = "tokenizer", self.name
        if self.name:
            for direction, count in ("encode", self.encoded), ("decode", self.decoded):
                reading["tokens", "_total", (("direction", direction), own)] = count
            for reason, count in self.finishes.items():
                reading["finishes", "_total", (("reason", reason), own)] = count
            for cause, count in self.upstream_failures.items():
                reading["upstream_failures", "_total", (("cause", cause), own)] = count
            if any(self.first_token.buckets):
                self.first_token.write(reading, "first_token_seconds", own)
        for name, method in self.methods.items():
            label = "method", name
            for code, count in method.statuses.items():
                reading["calls", "_total", (label, ("status", code.name), own)] = count
            if not self.name or any(method.times.buckets):  # most methods are never used with most
                method.times.write(reading, "call_seconds", label, own)


class Metrics:
    def __init__(self) -> None:
        # For calls that chose no tokenizer. Only the operator's names ever become labels.
        self.unnamed = Counts("")
        self.tokenizers: dict[str, Counts] = {}

    def add_methods(self, names: Collection[str]) -> None:
        for counts in self.unnamed, *self.tokenizers.values():
            counts.add_methods(names)

    def add_tokenizers(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.tokenizers:
                self.tokenizers[name] = Counts(name)
                self.tokenizers[name].add_methods(self.unnamed.methods)

    def read(self, **unlabelled: float) -> Reading:
        """All that is counted here, with the values of the families that are counted elsewhere."""
        reading = reading_of(**unlabelled)
        for counts in self.unnamed, *self.tokenizers.values():
            counts.write(reading)
        return reading


def reading_of(**unlabelled: float) -> Reading:
    reading: Reading = defaultdict(float)
    for family, value in unlabelled.items():
        reading[family, "_total" if FAMILIES[family][0] == "counter" else "", ()] = value
    return reading


def add(total: Reading, reading: Reading, *, gauges: bool = True) -> None:
    for sample, value in reading.items():
        if gauges or FAMILIES[sample[0]][0] != "gauge":
            total[sample] += value
