"""Making many shards at once, on this machine's cores or on a Ray cluster."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from tokenwire.cli.datasets.blocks import Block
from tokenwire.cli.shards.folder import Shard
from tokenwire.cli.shards.making import make_shard
from tokenwire.cli.shards.plan import Plan
from tokenwire.cli.shards.tokenizing import Part, careful_part, quick_part
from tokenwire.cli.workers import forked_workers
from tokenwire.engine import TokenwireError
from tokenwire.engine.unstable import usable_cores

# Starts making a shard. The function is told which share of its input has been read.
Start = Callable[[Shard, Callable[[float], None]], Future[int]]
# Each open input holds a block for every core, so this bounds the memory.
_MOST_OPEN_INPUTS = 32


@contextmanager
def on_this_machine(plan: Plan) -> Iterator[Start]:
    """Read each input in a thread, and spread its blocks over all the cores.

    Good text needs only threads. Other blocks hold the GIL, and go on to processes.
    """
    cores = usable_cores()
    with ExitStack() as stack:
        submit = stack.enter_context(forked_workers(plan))
        readers = ThreadPoolExecutor(min(cores, _MOST_OPEN_INPUTS))
        threads = ThreadPoolExecutor(cores)
        # These run in reverse. After an error, a reader stops when it finds the threads gone.
        stack.callback(readers.shutdown)
        stack.callback(threads.shutdown, cancel_futures=True)
        stack.callback(readers.shutdown, wait=False, cancel_futures=True)

        def part(block: Block) -> Part:
            return quick_part(plan, block) or submit(careful_part, block).result()

        def tokenize(block: Block) -> Future[Part]:
            return threads.submit(part, block)

        def start(shard: Shard, progress: Callable[[float], None]) -> Future[int]:
            return readers.submit(make_shard, plan, shard, tokenize, cores + 1, progress)

        yield start


@contextmanager
def on_cluster(plan: Plan, address: str) -> Iterator[Start]:
    """Give each shard to a task of one core."""
    if not find_spec("ray"):
        raise TokenwireError("--ray needs Ray: pip install ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    try:
        ray.init(address, logging_level="warning", log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise TokenwireError(f"cannot reach Ray at {address}: {error}") from None
    try:
        task, shared = ray.remote(num_cpus=1)(_make_on_one_core), ray.put(plan)
        yield lambda shard, _: task.remote(shared, shard).future()
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        raise TokenwireError(f"a task failed on Ray: {cause}") from None
    finally:
        ray.shutdown()


def _make_on_one_core(plan: Plan, shard: Shard) -> int:
    def part(block: Block) -> Part:
        return quick_part(plan, block) or careful_part(plan, block)

    with ThreadPoolExecutor(1) as thread:
        return make_shard(
            plan, shard, lambda block: thread.submit(part, block), 0, lambda share: None
        )
