"""Counts the words of a corpus, and moves to every core if that takes long.

The workers are plain child interpreters, which exchange pickles over pipes. `multiprocessing` would
either fork, which is unsafe in a process with threads, or import the caller's script again, which
restarts training if the script has no `__main__` guard. A worker exits when its pipe is closed, so
no worker outlives its parent.
"""

import os
import pickle
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import chain, cycle
from typing import IO, cast

from tokenwire.engine._cores import usable_cores
from tokenwire.engine._errors import TokenwireError, TrainingError
from tokenwire.engine._pipeline import best_pipeline
from tokenwire.engine._pipeline.general import Pipeline
from tokenwire.engine._spec.spec import Spec
from tokenwire.engine._training.alphabet import WordCounts
from tokenwire.engine.models import BPE

# How long to count in this process before starting workers. It is several times as long as starting
# a worker takes.
_SECONDS_ALONE = 2.0


@dataclass(frozen=True)
class _Start:
    """Tells a counting process how to split text into words."""

    spec: Spec


@dataclass(frozen=True)
class _Count:
    """Gives a counting process more texts."""

    texts: list[str]


@dataclass(frozen=True)
class _Finish:
    """Asks a counting process for its counts."""


def count_words(spec: Spec, batches: Iterator[list[str]]) -> WordCounts:
    """Return how often each word occurs, after the spec's normalizer and pre-tokenizer."""
    # Words do not depend on the model, and an empty model costs nothing to compile or to send.
    spec = Spec(BPE(), spec.normalizer, spec.pre_tokenizer)
    pipeline, _ = best_pipeline(spec)
    counts: Counter[str] = Counter()
    cores = usable_cores()
    spent = 0.0
    for batch in batches:
        if cores > 1 and spent >= _SECONDS_ALONE:
            _count_in_workers(spec, chain([batch], batches), cores, counts)
            break
        started = time.thread_time()
        _count(pipeline, batch, counts)
        spent += time.thread_time() - started
    return {word: counts[word] for word in sorted(counts) if word}


def _count(pipeline: Pipeline, batch: list[str], counts: Counter[str]) -> None:
    counts.update(chain.from_iterable(map(pipeline.words, batch)))


def _count_in_workers(
    spec: Spec, batches: Iterator[list[str]], cores: int, counts: Counter[str]
) -> None:
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(_CountingProcess())) for _ in range(cores)]
        for worker in workers:
            worker.send(_Start(spec))
        # A send waits while its worker is busy, which bounds the text in memory.
        for batch, worker in zip(batches, cycle(workers)):
            worker.send(_Count(batch))
        for worker in workers:
            worker.send(_Finish())
            counts.update(worker.result())


class _CountingProcess:
    """A child process that counts words.

    Send it a `_Start`, any number of `_Count`s, and a `_Finish`. It answers once, with its counts
    or with an error.
    """

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import work; work()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Ctrl-C is for the caller to handle
        )
        self._input = cast(IO[bytes], self._process.stdin)
        self._output = cast(IO[bytes], self._process.stdout)

    def send(self, message: _Start | _Count | _Finish) -> None:
        """Send a message. If the worker has stopped, raise the error that stopped it."""
        try:
            pickle.dump(message, self._input)
            self._input.flush()
        except BrokenPipeError:
            self.result()

    def result(self) -> Counter[str]:
        """Wait for the worker's counts, or raise its error."""
        try:
            answer: Counter[str] | TokenwireError = pickle.load(self._output)
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            raise TrainingError(f"a counting process died with status {status}") from None
        if isinstance(answer, TokenwireError):
            raise answer
        return answer

    def close(self) -> None:
        """Kill the worker, and wait for it to exit."""
        self._process.kill()
        # Flushing what is still buffered for the dead worker breaks the pipe.
        with suppress(BrokenPipeError):
            self._process.communicate()


def work() -> None:
    """Run a worker: count the batches that arrive on stdin, and write the answer to stdout."""
    counts: Counter[str] = Counter()
    # These errors mean that the parent is gone, so there is nobody to answer.
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        start: _Start = pickle.load(sys.stdin.buffer)
        pipeline, _ = best_pipeline(start.spec)
        try:
            while not isinstance(order := pickle.load(sys.stdin.buffer), _Finish):
                _count(pipeline, order.texts, counts)
        except TokenwireError as error:
            pickle.dump(error, sys.stdout.buffer)
        else:
            pickle.dump(counts, sys.stdout.buffer)
