"""Measures what a server takes: to start, for each worker, in a reload, and at a worker's peak.

    python -m benchmarks.sizing [SOURCE...]

Memory is that of all its processes, with a shared page counted once, after each worker has encoded.
"""

import argparse
import base64
import contextlib
import random
import signal
import tempfile
import time
from pathlib import Path

from benchmarks import texts
from benchmarks.usage import peak_megabytes
from tests.hub import REPOSITORIES
from tests.serving import serving, workers_of
from tokenwire.client import Client, InvalidArgumentError
from tokenwire.engine import Tokenizer
from tokenwire.server.system.usage import usage_of_tree

_USUAL = [REPOSITORIES[name] for name in ("gpt2", "bert", "xlm-roberta")]
_MORE_WORKERS = 3


def at_rest(source: str, workers: int) -> tuple[float, float]:
    """CPU seconds to start, and megabytes."""
    with (
        serving("--tokenizer", source, workers=workers) as server,
        Client(server.address) as client,
    ):
        seconds = usage_of_tree(server.process.pid).cpu_seconds
        client.count_tokens(texts.documents(texts.read(None)))
        return seconds, usage_of_tree(server.process.pid).memory_bytes / 1e6


def in_a_reload(source: str) -> tuple[float, float]:
    """Its seconds, and the milliseconds of the slowest short call during it."""
    tokenizer = Tokenizer.load(source)
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save(file := Path(folder, "tokenizer.json"))
        with serving("--tokenizer", file) as server, Client(server.address) as client:
            old = client.get_tokenizer().fingerprint
            tokenizer.add_tokens(["<new>"]).save(file)
            server.process.send_signal(signal.SIGHUP)
            times = [time.monotonic()]
            while client.get_tokenizer().fingerprint == old:
                times.append(time.monotonic())
            times.append(time.monotonic())
    return times[-1] - times[0], 1e3 * max(map(float.__sub__, times[1:], times))


def peak(source: str, megabytes: int) -> tuple[float, str]:
    """What a worker adds for the offsets of base64, which is about the densest in tokens."""
    text = base64.b64encode(random.Random(0).randbytes(megabytes * 750_000)).decode()
    with serving("--tokenizer", source) as server, Client(server.address) as client:
        (worker,), outcome = workers_of(server.process), "refused"
        before = peak_megabytes(worker.pid)
        with contextlib.suppress(InvalidArgumentError):
            outcome = f"{len(client.encode(text, fields=['offsets']).ids):,} tokens"
        return peak_megabytes(worker.pid) - before, outcome


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sizing", description=__doc__)
    parser.add_argument("sources", nargs="*", default=_USUAL)
    sources = parser.parse_args().sources
    columns = "Start, CPU s", "One worker, MB", "Each further, MB", "Reload, s", "Slowest call, ms"
    print("| Model |", " | ".join(columns), "|")
    print("|---" + "|--:" * 5 + "|")
    for source in sources:
        (seconds, one), (_, more) = at_rest(source, 1), at_rest(source, 1 + _MORE_WORKERS)
        further, (took, slowest) = (more - one) / _MORE_WORKERS, in_a_reload(source)
        figures = f"{seconds:.1f} | {one:.0f} | {further:.0f} | {took:.1f} | {slowest:.0f}"
        print(f"| {Path(source).stem} | {figures} |", flush=True)
    for megabytes in 10, 20:
        added, outcome = peak(sources[0], megabytes)
        print(f"Offsets of {megabytes} MB of base64: {outcome}, with a peak of {added:.0f} MB more")


if __name__ == "__main__":
    main()
