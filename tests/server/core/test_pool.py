"""The pool's races, each in one exact order. A task here is just the bytes of its response."""

import asyncio

import pytest

from tokenwire.server.core.pool import Timeout
from tokenwire.server.errors import Code, StartError, StatusError
from tokenwire.server.system.links import LinkClosedError


def call(farm, *tasks):
    return asyncio.create_task(farm.pool.run(tasks, Timeout(60, "--task-timeout")))


def responses(call):
    return [response for response, _ in call.result()]


async def test_results_keep_their_order_whichever_worker_ends_first(start_pool, clock):
    farm = await start_pool(2)
    both = call(farm, b"a", b"b")
    await clock.run()
    for worker in sorted(farm.workers, key=lambda each: each.tasks, reverse=True):
        assert not both.done()
        worker.answer()
        await clock.run()
    assert responses(both) == [b"a", b"b"]


async def test_calls_take_turns(start_pool, clock):
    farm = await start_pool()
    calls = call(farm, b"1", b"2", b"3", b"4"), call(farm, b"a", b"b")
    for _ in range(6):
        await clock.run()
        farm.workers[0].answer()
    await asyncio.gather(*calls)
    assert b"".join(farm.workers[0].tasks) == b"12a3b4"


async def test_batches_stop_taking_turns_while_their_parts_are_over_the_limit(start_pool, clock):
    farm = await start_pool(max_queue_bytes=2)
    parts = [b"1", b"2", b"3", b"4", b"5"], [b"a", b"b", b"c", b"d"], [b"!"]
    calls = [call(farm, *each) for each in parts[:2]]
    for step in range(10):
        await clock.run()
        calls += [call(farm, *parts[2])] if step == 2 else []
        await clock.run()
        farm.workers[0].answer()
    await asyncio.gather(*calls)
    assert b"".join(farm.workers[0].tasks) == b"12a34!5bcd"
    assert tuple(map(responses, calls)) == parts


async def test_the_first_tasks_error_wins_though_it_comes_last(start_pool, clock):
    farm = await start_pool(2)
    failing = call(farm, b"a", b"b", b"never")
    await clock.run()
    for worker in sorted(farm.workers, key=lambda each: each.tasks, reverse=True):
        worker.answer(StatusError(Code.INVALID_ARGUMENT, worker.tasks[0].decode()))
        await clock.run()
    assert failing.exception().message == "a"
    assert [len(worker.tasks) for worker in farm.workers] == [1, 1]


async def test_parts_that_add_up_past_the_limit_stop_the_rest(start_pool, clock):
    farm = await start_pool(max_reply_bytes=5)
    large = call(farm, b"abc", b"def", b"never")
    for _ in range(2):
        await clock.run()
        farm.workers[0].answer()
    await clock.run()
    assert "--max-reply-bytes" in large.exception().message
    assert farm.workers[0].tasks == [b"abc", b"def"]


async def test_a_dead_workers_task_goes_first_and_is_tried_only_twice(start_pool, clock):
    farm = await start_pool()
    deadly, bystander = call(farm, b"deadly"), call(farm, b"harmless")
    for _ in range(2):
        await clock.run()
        farm.workers[-1].die()
    await clock.run()
    farm.workers[-1].answer()
    await clock.run()
    assert [worker.tasks for worker in farm.workers] == [[b"deadly"], [b"deadly"], [b"harmless"]]
    assert deadly.exception().code is Code.RESOURCE_EXHAUSTED  # which no client retries
    assert (responses(bystander), farm.pool.restarts) == ([b"harmless"], 2)


async def test_a_task_sent_to_a_worker_that_has_just_died_is_not_lost(start_pool, clock):
    farm = await start_pool()
    await clock.run()
    unlucky = call(farm, b"a")
    farm.workers[0].die()
    await clock.run()
    farm.workers[1].answer()
    await clock.run()
    assert (farm.workers[0].tasks, responses(unlucky)) == ([b"a"], [b"a"])


async def test_workers_that_die_with_their_fork_server_are_never_the_callers_fault(
    start_pool, clock
):
    farm = await start_pool(2)
    unlucky = call(farm, b"a")
    await clock.run()
    for _ in range(2):
        assert not unlucky.done()
        idle, busy = sorted(farm.workers[-2:], key=lambda each: each.tasks)
        idle.has_lost_its_fork_server = busy.has_lost_its_fork_server = True
        for worker in busy, idle:
            worker.die()
            await clock.run()
        assert (idle.tasks, busy.tasks) == ([], [b"a"])
    assert unlucky.exception().code is Code.UNAVAILABLE


async def test_a_worker_killed_just_as_it_answers_gets_no_other_task(start_pool, clock):
    farm = await start_pool()
    slow, following = call(farm, b"slow"), call(farm, b"next")
    await clock.run()
    await clock.run(59)
    assert not farm.workers[0].killed
    await clock.run(2)
    assert farm.workers[0].killed
    farm.workers[0].answer()
    await clock.run()
    assert "--task-timeout" in slow.exception().message
    assert [worker.tasks for worker in farm.workers] == [[b"slow"], [b"next"]]
    following.cancel()


async def test_an_answered_tasks_timer_never_kills_the_next(start_pool, clock):
    farm = await start_pool()
    first, second = call(farm, b"a"), call(farm, b"b")
    await clock.run()
    await clock.run(50)
    farm.workers[0].answer()
    await clock.run()
    await clock.run(50)
    assert (first.done(), second.done(), farm.workers[0].killed) == (True, False, False)
    second.cancel()


@pytest.mark.parametrize(("seconds", "killed"), [(0.2, False), (0.3, True)])
async def test_a_task_whose_caller_left_gets_a_moment(start_pool, clock, seconds, killed):
    farm = await start_pool()
    left = call(farm, b"running", b"waiting")
    await clock.run()
    left.cancel()
    await clock.run()
    assert farm.pool.waiting_tasks == 0
    await clock.run(seconds)
    farm.workers[0].answer()
    await clock.run()
    await clock.run(100)
    assert (farm.workers[0].tasks, farm.workers[0].killed) == ([b"running"], killed)


@pytest.mark.parametrize("event", ["answer", "die"])
@pytest.mark.parametrize("leaves_first", [True, False])
async def test_a_caller_leaves_in_the_turn_that_its_task_ends(
    start_pool, clock, event, leaves_first
):
    farm = await start_pool()
    left = call(farm, b"a")
    await clock.run()
    events = [left.cancel, getattr(farm.workers[0], event)]
    for happen in events if leaves_first else reversed(events):
        happen()
    await clock.run()
    later = call(farm, b"b")
    await clock.run()
    farm.workers[-1].answer()
    await clock.run()
    assert left.cancelled()
    assert responses(later) == [b"b"]
    assert [task for worker in farm.workers for task in worker.tasks] == [b"a", b"b"]


@pytest.mark.parametrize("error", [LinkClosedError, MemoryError, KeyError])
async def test_while_no_worker_can_start_health_says_so_and_no_call_waits(
    start_pool, clock, error, caplog
):
    farm = await start_pool()
    waiting = call(farm, b"a")
    await clock.run()
    farm.failures, farm.error = 1, error
    farm.workers[0].die()
    await clock.run()
    refused = call(farm, b"b")
    await clock.run()
    assert waiting.exception().code is refused.exception().code is Code.UNAVAILABLE
    assert (farm.health.serving, len(farm.workers)) == (False, 1)
    assert error.__name__ in caplog.records[-1].error
    await clock.run(1.1)
    later = call(farm, b"c")
    await clock.run()
    farm.workers[1].answer()
    await clock.run()
    assert (farm.health.serving, responses(later)) == (True, [b"c"])


@pytest.mark.parametrize(("limit", "seconds"), [(60, 6), (2, 2)])
async def test_a_frozen_workers_task_goes_to_another_and_is_never_the_callers_fault(
    start_pool, clock, limit, seconds
):
    farm = await start_pool()
    unlucky = asyncio.create_task(farm.pool.run([b"a"], Timeout(limit, "--task-timeout")))
    for number in range(2):
        await clock.run()
        worker = farm.workers[number]
        worker.is_frozen = True
        await clock.run(seconds)
        assert (worker.tasks, worker.killed) == ([b"a"], True)
        worker.die()
    await clock.run()
    assert unlucky.exception().code is Code.UNAVAILABLE


async def test_after_a_refresh_old_workers_finish_their_tasks_and_take_no_more(start_pool, clock):
    farm = await start_pool(2)
    before = call(farm, b"before")
    await clock.run()
    idle, busy = sorted(farm.workers, key=lambda each: each.tasks)
    farm.pool.refresh()
    after = call(farm, b"1", b"2")
    assert (idle.killed, busy.killed) == (True, False)
    idle.die()
    busy.answer()
    await clock.run()
    assert (responses(before), farm.pool.restarts) == ([b"before"], 0)
    assert [worker.tasks for worker in farm.workers[2:]] == [[b"1"], [b"2"]]
    after.cancel()


async def test_a_first_worker_that_cannot_start_fails_the_start(start_pool):
    with pytest.raises(StartError, match="--workers"):
        await start_pool(2, failures=1)
