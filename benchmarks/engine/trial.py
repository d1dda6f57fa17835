"""One engine on one tokenizer, in a process of its own, so that every cache starts cold."""

import os
import sys
import time
from array import array
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from hashlib import sha256
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

from benchmarks import texts
from benchmarks.engine import contenders

_R = TypeVar("_R")
_BATCH = 64
# Ids are compared on every so many documents, and the slow reference is timed on only those.
_SAMPLING = 10


class Pass(NamedTuple):
    speed: float  # megabytes of text a CPU second
    digest: str


class Trial(NamedTuple):
    load_seconds: float
    megabytes_held: float
    passes: list[Pass]  # for each text


def in_fresh_process(function: Callable[..., _R], engine: str, *arguments: object) -> _R | None:
    """Call `function(engine, *arguments)` on one core. A peer that fails gives None."""
    with ProcessPoolExecutor(1, get_context("spawn"), _confine, [engine]) as process:
        outcome = process.submit(function, engine, *arguments)
        has_failed = not isinstance(outcome.exception(), SystemExit | None)
        return None if engine in contenders.PEERS and has_failed else outcome.result()


def _confine(engine: str) -> None:
    os.environ |= {"RAYON_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    if engine in contenders.PEERS:  # one that refuses a file may print a long trace
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    process = psutil.Process()
    process.cpu_affinity(process.cpu_affinity()[-1:])


def measure(engine: str, tokenizer: Path, files: list[Path]) -> Trial:
    process = psutil.Process()
    load = contenders.loader(engine)
    held, start = process.memory_info().rss, time.process_time()
    loaded = load(str(tokenizer))
    loaded.run(["tea"])
    load_seconds, held = time.process_time() - start, process.memory_info().rss - held
    books = [texts.documents(texts.read(file)) for file in files]
    passes = [_one_pass(engine, loaded, documents) for documents in books]
    return Trial(load_seconds, held / 1e6, passes)


def _one_pass(engine: str, loaded: contenders.Loaded, documents: list[str]) -> Pass:
    sample = documents[::_SAMPLING]
    timed = sample if engine == contenders.REFERENCE else documents
    start = time.process_time()
    for at in range(0, len(timed), _BATCH):
        loaded.run(timed[at : at + _BATCH])
    seconds = time.process_time() - start
    digest = sha256(b"".join(array("I", loaded.ids(text)) for text in sample)).hexdigest()
    return Pass(len("".join(timed).encode()) / 1e6 / seconds, digest)
