"""Which tasks run on the loop, and who has a place in the queue."""

import asyncio

import pytest

from tokenwire.engine import Tokenizer, models
from tokenwire.server.core import costs
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.queue_bytes import QueueBytes
from tokenwire.server.core.scheduler import QueueSlot, Scheduler
from tokenwire.server.core.tasks import Job, Task
from tokenwire.server.errors import Code, StatusError

KIB = 1024
CHEAP, EXPENSIVE = costs.LOOP, costs.LOOP + 1
WORKERS_RESPONSE = b"from a worker"
# It lacks the bytes that it falls back on, a case that the kernel leaves to Python.
LETTERS = models.BPE({letter: id for id, letter in enumerate("aeot")}, byte_fallback=True)


def _encode(entry, text):
    return entry.tokenizer.encode_ids(text), None


@pytest.fixture
async def farm(start_pool):
    farm = await start_pool()
    farm.scheduler = Scheduler(farm.settings, farm.pool, QueueBytes(100 * KIB).queued)
    entry = Entry(Tokenizer(LETTERS), 2**20)

    async def run(size, cost, text):
        with QueueSlot(farm.scheduler, size) as slot:
            task = Task(Job(bytes.decode, _encode, bytes), entry, text.encode())
            [(response, _)] = await slot.run([task], cost)
        return response

    farm.call = lambda size, cost, text="a": asyncio.create_task(run(size, cost, text))
    return farm


def marks(letter, count):
    """A word that the kernel hands back to Python, the first time that it meets it."""
    return letter + "\u0301" * count


async def test_cheap_work_never_waits_and_dear_work_goes_to_a_worker(farm, clock):
    cheap, expensive = farm.call(10, CHEAP), farm.call(10, EXPENSIVE)
    await clock.run()
    assert (cheap.result(), expensive.done()) == (bytes(4), False)
    assert farm.scheduler.queued.held == 32 * KIB
    farm.workers[0].answer((WORKERS_RESPONSE, None))
    assert (await expensive, farm.scheduler.queued.held) == (WORKERS_RESPONSE, 0)


async def test_a_full_queue_refuses_all_but_cheap_work_until_a_caller_leaves(farm, clock):
    held = farm.call(90 * KIB, EXPENSIVE)
    small, large, cheap = farm.call(10, EXPENSIVE), farm.call(40 * KIB, CHEAP), farm.call(10, CHEAP)
    await clock.run()
    assert small.exception().code is large.exception().code is Code.RESOURCE_EXHAUSTED
    assert (cheap.result(), farm.scheduler.queued.held) == (bytes(4), 90 * KIB)
    held.cancel()
    await clock.run()
    assert farm.scheduler.queued.held == 0


async def test_an_empty_queue_takes_a_request_over_its_limit(farm, clock):
    huge = farm.call(500 * KIB, EXPENSIVE)
    await clock.run()
    farm.workers[0].answer(StatusError(Code.INVALID_ARGUMENT, "no"))
    await clock.run()
    assert (huge.exception().message, farm.scheduler.queued.held) == ("no", 0)


async def test_each_call_has_its_own_budget_for_fallbacks(farm, clock):
    calls = [farm.call(10, CHEAP, marks(*each)) for each in (("a", 200), ("e", 500), ("o", 200))]
    await clock.run()
    assert [call.done() for call in calls] == [True, False, True]
    farm.workers[0].answer((WORKERS_RESPONSE, None))
    assert await calls[1] == WORKERS_RESPONSE


async def test_the_budget_binds_nothing_outside_the_scheduler(farm):
    tokenizer = Tokenizer(LETTERS)
    task = Task(Job(bytes.decode, _encode, bytes), Entry(tokenizer, 99), marks("a", 999).encode())
    asyncio.get_running_loop().call_soon(farm.workers[0].answer, (WORKERS_RESPONSE, None))
    with QueueSlot(farm.scheduler, 10) as slot:
        assert await slot.run([task], CHEAP) == [(WORKERS_RESPONSE, None)]
    assert task.run() == (bytes(4), None)
