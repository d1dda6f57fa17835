"""Runs work that holds the GIL, such as parsing JSON and rendering templates, on every core."""

import gc
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context, parent_process
from multiprocessing.connection import wait
from typing import Any

from tokenwire.engine import TokenwireError
from tokenwire.engine.unstable import usable_cores

# Starts `work(shared, argument)` on some core.
Submit = Callable[[Callable[[Any, Any], Any], Any], Future[Any]]
# In a worker, the object that it was forked with.
_inherited: list[object] = []


@contextmanager
def forked_workers(shared: object) -> Iterator[Submit]:
    """Fork a worker process for each core, and give a function that submits work to them.

    The workers inherit `shared`, such as a tokenizer, so it is never pickled.
    """
    # Garbage collection would touch the vocabulary, and so copy its pages in each worker.
    gc.freeze()
    pool = ProcessPoolExecutor(usable_cores(), get_context("fork"), _become_worker, (shared,))
    try:
        # This makes the workers fork before the caller starts any thread.
        pool.submit(int).result()
        yield lambda work, argument: pool.submit(_work, work, argument)
    except BrokenExecutor:
        raise TokenwireError("a worker died, perhaps of a record too large for memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _become_worker(shared: object) -> None:
    """Set up a new worker, which exits as soon as its parent does."""

    def leave_with_parent() -> None:
        wait([parent_process().sentinel])  # type: ignore[union-attr]  # a worker has one
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=leave_with_parent, daemon=True).start()
    _inherited.append(shared)


def _work(work: Callable[[Any, Any], Any], argument: Any) -> Any:
    return work(_inherited[0], argument)
