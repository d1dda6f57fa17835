"""The server's metrics.

Counting happens on every call, so it is arithmetic on plain numbers. A *reading* is a table of all
samples at one moment, and the readings of several processes can be added up.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import accumulate
from typing import Literal, get_args

from tokenwire.server.errors import Code

# A sample is identified by its family, a suffix such as `_total`, and its labels.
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
# These statuses nearly always come before a call has chosen its tokenizer, so a tokenizer's
# counters for them do not start at zero.
_EARLY = Code.NOT_FOUND, Code.UNAUTHENTICATED


class Histogram:
    """Counts of durations, in fixed buckets from 0.1 ms to a minute."""

    def __init__(self) -> None:
        self.buckets = [0] * (len(_BOUNDS) + 1)
        self.seconds = 0.0

    def add(self, seconds: float) -> None:
        """Count one duration."""
        self.buckets[bisect_left(_BOUNDS, seconds)] += 1
        self.seconds += seconds

    def write(self, reading: Reading, family: str, *labels: tuple[str, str]) -> None:
        """Put the cumulative buckets, the count and the sum into a reading."""
        for bound, count in zip((*_BOUNDS, "+Inf"), accumulate(self.buckets), strict=True):
            reading[family, "_bucket", (*labels, ("le", str(bound)))] = count
        reading[family, "_count", labels] = sum(self.buckets)
        reading[family, "_sum", labels] = self.seconds


class MethodMetrics:
    """The statuses and durations of one method's calls with one tokenizer."""

    def __init__(self, codes: Iterable[Code]) -> None:
        self.statuses: defaultdict[Code, int] = defaultdict(int, dict.fromkeys(codes, 0))
        self.times = Histogram()

    def record(self, code: Code, seconds: float) -> None:
        """Count one call that has ended."""
        self.statuses[code] += 1
        self.times.add(seconds)


class TokenizerMetrics:
    """The metrics of one tokenizer's name. The name is "" for calls that chose no tokenizer.

    Every counter is exported from zero on. Otherwise Prometheus would see no increase at the first
    failure.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.methods: dict[str, MethodMetrics] = {}
        self.encoded = self.decoded = 0
        self.finishes = dict.fromkeys(_REASONS, 0)
        self.first_token = Histogram()
        self.upstream_failures = dict.fromkeys(get_args(UpstreamFailure), 0)

    def add_methods(self, names: Iterable[str]) -> None:
        """Start the counters of these methods at zero, for each status that they can have."""
        codes = [code for code in Code if not (self.name and code in _EARLY)]
        self.methods |= {name: MethodMetrics(codes) for name in names}

    def write(self, reading: Reading) -> None:
        """Put this tokenizer's samples into a reading."""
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
            # Most tokenizers never see most methods, so their empty histograms are left out.
            if not self.name or any(method.times.buckets):
                method.times.write(reading, "call_seconds", label, own)


class Metrics:
    """The metrics of one serving process, by the name of the tokenizer."""

    def __init__(self) -> None:
        # The metrics of calls that chose no tokenizer. A name that a caller made up never becomes a
        # label.
        self.unnamed = TokenizerMetrics("")
        self.tokenizers: dict[str, TokenizerMetrics] = {}

    def add_methods(self, names: Collection[str]) -> None:
        """Start counting these methods, for every tokenizer."""
        for counts in self.unnamed, *self.tokenizers.values():
            counts.add_methods(names)

    def add_tokenizers(self, names: Iterable[str]) -> None:
        """Start counting for these names. A name that is already known keeps its counts."""
        for name in names:
            if name not in self.tokenizers:
                self.tokenizers[name] = TokenizerMetrics(name)
                self.tokenizers[name].add_methods(self.unnamed.methods)

    def read(self, **unlabelled: float) -> Reading:
        """Return a reading of all that is counted here, together with the given values."""
        reading = reading_of(**unlabelled)
        for counts in self.unnamed, *self.tokenizers.values():
            counts.write(reading)
        return reading


def reading_of(**unlabelled: float) -> Reading:
    """Return a reading of families that have no labels, as in `reading_of(queue_tasks=3)`."""
    reading: Reading = defaultdict(float)
    for family, value in unlabelled.items():
        reading[family, "_total" if FAMILIES[family][0] == "counter" else "", ()] = value
    return reading


def add(total: Reading, reading: Reading, *, gauges: bool = True) -> None:
    """Add a reading to `total`. With `gauges=False`, add only the counters and histograms."""
    for sample, value in reading.items():
        if gauges or FAMILIES[sample[0]][0] != "gauge":
            total[sample] += value
