"""Makes many shards at once, on this machine's cores or on a Ray cluster."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from tokenwire.cli.datasets.blocks import RecordBlock
from tokenwire.cli.shards.folder import Shard
from tokenwire.cli.shards.making import make_shard
from tokenwire.cli.shards.plan import ShardPlan
from tokenwire.cli.shards.tokenizing import TokenizedBlock, tokenize_records, tokenize_text_column
from tokenwire.cli.workers import forked_workers
from tokenwire.engine import TokenwireError
from tokenwire.engine.unstable import usable_cores

# Starts making a shard, and returns a future for its number of bad records. The callback is told
# what share of the input has been read.
StartShard = Callable[[Shard, Callable[[float], None]], Future[int]]
# Each open input holds a block for every core, so this bounds the memory.
_MAX_OPEN_INPUTS = 32


@contextmanager
def on_this_machine(plan: ShardPlan) -> Iterator[StartShard]:
    """Give a function that starts a shard, whose blocks are spread over all the cores.

    Each input is read in its own thread. A block of good texts is tokenized in a thread too. Any
    other block needs the GIL, and so goes to a worker process.
    """
    cores = usable_cores()
    with ExitStack() as stack:
        submit = stack.enter_context(forked_workers(plan))
        readers = ThreadPoolExecutor(min(cores, _MAX_OPEN_INPUTS))
        threads = ThreadPoolExecutor(cores)
        # These run in reverse. After an error, a reader stops when it finds the threads gone.
        stack.callback(readers.shutdown)
        stack.callback(threads.shutdown, cancel_futures=True)
        stack.callback(readers.shutdown, wait=False, cancel_futures=True)

        def tokenize_block(block: RecordBlock) -> TokenizedBlock:
            return tokenize_text_column(plan, block) or submit(tokenize_records, block).result()

        def tokenize(block: RecordBlock) -> Future[TokenizedBlock]:
            return threads.submit(tokenize_block, block)

        def start(shard: Shard, progress: Callable[[float], None]) -> Future[int]:
            return readers.submit(make_shard, plan, shard, tokenize, cores + 1, progress)

        yield start


@contextmanager
def on_cluster(plan: ShardPlan, address: str) -> Iterator[StartShard]:
    """Give a function that starts a shard as a Ray task, which uses one core."""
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


def _make_on_one_core(plan: ShardPlan, shard: Shard) -> int:
    def tokenize_block(block: RecordBlock) -> TokenizedBlock:
        return tokenize_text_column(plan, block) or tokenize_records(plan, block)

    with ThreadPoolExecutor(1) as thread:
        return make_shard(
            plan, shard, lambda block: thread.submit(tokenize_block, block), 0, lambda share: None
        )
