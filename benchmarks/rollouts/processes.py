"""The scripted engine and the prober of `/health`, each in a process of its own.

The engine holds its GIL for milliseconds to parse a long prompt. In the agents' process that would
delay their turns, and in the prober's it would count as the server's delay.
"""

import contextlib
import math
import multiprocessing
import time
from collections import deque
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from multiprocessing.connection import Connection

from benchmarks.frontend.engine import Request, scripted

_PROBE_PACE = 0.01
HEALTH_COLUMNS = "Probes", "p50, ms", "p99, ms", "p99 with skipped probes, ms", "Maximum, ms"


@contextlib.contextmanager
def _child(target: Callable[..., None], *arguments: object) -> Iterator[Connection]:
    """Run `target` in a new process, and yield the other end of its first argument."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=target, args=(theirs, *arguments), daemon=True)
    process.start()
    theirs.close()
    with ours:
        try:
            yield ours
        finally:
            process.kill()
            process.join()


def _run_engine(pipe: Connection) -> None:
    replies = deque[list[int]]()

    def next_reply(_: Request) -> list[int]:
        engine.requests.clear()  # Otherwise it would keep every prompt.
        return replies.popleft()

    with scripted(next_reply) as engine, contextlib.suppress(EOFError):
        pipe.send(engine.http_url)
        while True:
            more, engine.pace = pipe.recv()
            replies.extend(more)
            pipe.send(None)


class EngineProcess:
    """Start one with `engine_process`."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self.url: str = pipe.recv()

    def queue(self, replies: list[list[int]], pace: float) -> None:
        """Give these replies to the next requests, with `pace` seconds between their ids."""
        self._pipe.send((replies, pace))
        self._pipe.recv()


@contextlib.contextmanager
def engine_process() -> Iterator[EngineProcess]:
    with _child(_run_engine) as pipe:
        yield EngineProcess(pipe)


def _run_prober(pipe: Connection, address: str) -> None:
    link = HTTPConnection(address, timeout=60)

    def probe() -> float:
        started = time.perf_counter()
        link.request("GET", "/health")
        response = link.getresponse()
        response.read()
        if response.status != 200 or response.will_close:
            raise SystemExit(f"/health gave status {response.status}, or closed its connection.")
        return time.perf_counter() - started

    probe()  # This one opens the connection, and is not counted.
    pipe.send(None)
    waits = [probe()]
    while not pipe.poll(max(_PROBE_PACE - waits[-1], 0)):
        waits.append(probe())
    pipe.send(waits)


@contextlib.contextmanager
def probing(address: str) -> Iterator[list[float]]:
    """Call `/health` steadily during the block. Afterwards the list has each call's seconds."""
    with _child(_run_prober, address) as pipe:
        waits: list[float] = []
        try:
            pipe.recv()
            yield waits
            pipe.send(None)
            waits += pipe.recv()
        except (EOFError, BrokenPipeError):
            raise SystemExit("The prober of /health failed.") from None


def health_cells(waits: list[float]) -> list[str]:
    """Return the cells under `HEALTH_COLUMNS`.

    One connection sends nothing while it waits, so a long stall is only one slow probe. The second
    p99 also counts the probes that fell due meanwhile, each as waiting for the rest of the stall.
    """
    due = [wait - n * _PROBE_PACE for wait in waits for n in range(math.ceil(wait / _PROBE_PACE))]
    figures = _rank(waits, 0.5), _rank(waits, 0.99), _rank(due, 0.99), max(waits)
    return [f"{len(waits):,}", *(f"{1e3 * each:,.1f}" for each in figures)]


def _rank(values: list[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]
