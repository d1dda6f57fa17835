"""The pool's races, each in one exact order. A task here is just the bytes of its reply."""

import asyncio

import pytest

from tokenwire.server.core.pool import Timeout
from tokenwire.server.errors import Code, StartError, StatusError


def call(farm, *tasks):
    return asyncio.create_task(farm.pool.run(tasks, Timeout(60, "--task-timeout")))


def replies(call):
    return [reply for reply, _ in call.result()]


async def test_results_keep_their_order_whichever_worker_ends_first(start_pool, clock):
    farm = await start_pool(2)
    both = call(farm, b"a", b"b")
    await clock.run()
    for worker in sorted(farm.workers, key=lambda each: each.tasks, reverse=True):
        assert not both.done()
        worker.answer()
        await clock.run()
    assert replies(both) == [b"a", b"b"]


async def test_calls_take_turns(start_pool, clock):
    farm = await start_pool()
    calls = call(farm, b"1", b"2", b"3", b"4"), call(farm, b"a", b"b")
    for _ in range(6):
        await clock.run()
        farm.workers[0].answer()
    await asyncio.gather(*calls)
    assert b"".join(farm.workers[0].tasks) == b"12a3b4"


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
    assert deadly.exception().code is Code.UNAVAILABLE
    assert (replies(bystander), farm.pool.restarts) == ([b"harmless"], 2)


async def test_a_task_sent_to_a_worker_that_has_just_died_is_not_lost(start_pool, clock):
    farm = await start_pool()
    await clock.run()
    unlucky = call(farm, b"a")
    farm.workers[0].die()
    await clock.run()
    farm.workers[1].answer()
    await clock.run()
    assert (farm.workers[0].tasks, replies(unlucky)) == ([b"a"], [b"a"])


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


@pytest.mark.parametrize(("seconds", "killed"), [(0.9, False), (1.1, True)])
async def test_a_task_whose_caller_left_gets_a_second(start_pool, clock, seconds, killed):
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
    assert replies(later) == [b"b"]
    assert [task for worker in farm.workers for task in worker.tasks] == [b"a", b"b"]


async def test_a_replacement_that_cannot_start_is_tried_again_after_a_pause(start_pool, clock):
    farm = await start_pool()
    waiting = call(farm, b"a")
    await clock.run()
    farm.failures = 1
    farm.workers[0].die()
    await clock.run()
    assert len(farm.workers) == 1
    await clock.run(1.1)
    farm.workers[1].answer()
    await clock.run()
    assert replies(waiting) == [b"a"]


async def test_a_first_worker_that_cannot_start_fails_the_start(start_pool):
    with pytest.raises(StartError, match="--workers"):
        await start_pool(2, failures=1)
