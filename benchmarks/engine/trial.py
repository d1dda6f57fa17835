"""One engine on one tokenizer, in a process of its own, so that every cache starts cold."""

import os
import sys
import time
from array import array
from concurrent.futures import ProcessPoolExecutor
from hashlib import sha256
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import texts
from benchmarks.engine import contenders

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
    decoding: list[Pass]  # of the first text, and of the same again


def run(engine: str, tokenizer: Path, files: list[Path]) -> Trial | None:
    """None if a peer cannot load the tokenizer, or fails on the text."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        outcome = process.submit(_measure, engine, tokenizer, files)
        return None if engine in contenders.PEERS and outcome.exception() else outcome.result()


def _measure(engine: str, tokenizer: Path, files: list[Path]) -> Trial:
    os.environ |= {"RAYON_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    if engine in contenders.PEERS:  # one that refuses a file may print a long trace
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    process = psutil.Process()
    process.cpu_affinity(process.cpu_affinity()[-1:])
    load = contenders.loader(engine)
    held, start = process.memory_info().rss, time.process_time()
    loaded = load(str(tokenizer))
    loaded.run(["tea"])
    load_seconds, held = time.process_time() - start, process.memory_info().rss - held
    books = [texts.documents(texts.read(file)) for file in files]
    passes = [_one_pass(engine, loaded, documents) for documents in books]
    return Trial(load_seconds, held / 1e6, passes, [_decoding(loaded, books[0]) for _ in range(2)])


def _one_pass(engine: str, loaded: contenders.Loaded, documents: list[str]) -> Pass:
    sample = documents[::_SAMPLING]
    timed = sample if engine == contenders.REFERENCE else documents
    start = time.process_time()
    for at in range(0, len(timed), _BATCH):
        loaded.run(timed[at : at + _BATCH])
    seconds = time.process_time() - start
    digest = sha256(b"".join(array("I", loaded.ids(text)) for text in sample)).hexdigest()
    return Pass(len("".join(timed).encode()) / 1e6 / seconds, digest)


def _decoding(loaded: contenders.Loaded, documents: list[str]) -> Pass:
    sequences = [list(loaded.ids(text)) for text in documents]
    start = time.process_time()
    decoded = list(map(loaded.decode, sequences))
    seconds = time.process_time() - start
    content = b"".join(text if isinstance(text, bytes) else text.encode() for text in decoded)
    return Pass(len(content) / 1e6 / seconds, sha256(content).hexdigest())
