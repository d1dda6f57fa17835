"""Starts a gpt2 server on loopback, loads each of its ports, and prints a Markdown table."""

import argparse
import statistics
import sys
from collections.abc import Iterator
from itertools import product

import uvloop

from tests.serving import serving

from .ghz import CONFIGS, Report, ghz
from .lockstep import alone, lockstep, together

GHZ = {
    "encode": "Encode of 250 bytes, 32 callers",
    "encode-batch": "EncodeBatch of 32 texts, 16 callers",
    "decode-stream": "DecodeStream of 32 ids, 32 callers",
    "decode-batch-stream": "DecodeBatchStream of 16 steps of 32, 16 callers",
}
LOCKSTEP = {
    "Lock step: 1 DecodeStream": (alone, 1, 1),
    "Lock step: 32 DecodeStreams": (alone, 32, 1),
    "Lock step: 1 DecodeBatchStream of 256": (together, 1, 256),
}


def runs(address: str, seconds: float) -> Iterator[tuple[str, str, Report]]:
    for name, load in GHZ.items():
        yield load, "calls", ghz(CONFIGS / f"{name}.json", address, seconds)
    for load, shape in LOCKSTEP.items():
        yield load, "tokens", uvloop.run(lockstep(address, seconds, *shape))


def main() -> None:
    parser = argparse.ArgumentParser(prog="make load ARGS=", description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="of each load (default: 5)")
    parser.add_argument("--processes", type=int, nargs="+", default=[1], help="(default: 1)")
    args = parser.parse_args()

    print("| Load | Port | Processes | Per second | p50 ms | p99 ms |\n|---|---|--:|--:|--:|--:|")
    for processes, port in product(args.processes, ["--listen", "--http-listen"]):
        with serving("--processes", processes, http=port == "--http-listen") as server:
            for load, unit, report in runs(server.address, args.seconds):
                if set(report.statuses) != {"OK"}:
                    sys.exit(f"{load}: calls failed: {report.statuses}")
                cuts = statistics.quantiles(report.latencies, n=100, method="inclusive")
                print(
                    f"| {load} | `{port}` | {processes} | {report.per_second:,.0f} {unit} "
                    f"| {cuts[49] * 1e3:.2f} | {cuts[98] * 1e3:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
