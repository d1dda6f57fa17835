"""Processes are killed, stopped and signalled, and callers leave, in the middle of work."""

import asyncio
import contextlib
import signal
from functools import partial
from types import SimpleNamespace

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from tests.server.support import (
    LONG,
    PAIR,
    batch,
    byte_model,
    channel_to,
    exchange,
    failure,
    long_chat,
    runaway,
    single,
    stub_for,
)
from tests.serving import ON_HTTP_PORT, free_address, is_serving, metric, serving, until, workers_of
from tokenwire.v1 import tokenizer_pb2 as pb
from tokenwire.v1.tokenizer_pb2_grpc import TokenizerServiceStub

One, Step = pb.DecodeStreamRequest, pb.DecodeBatchStreamRequest
LARGE = batch(["ab"] * 2000)
LARGE_RESPONSE = pb.EncodeBatchResponse(encodings=[{"ids": [PAIR]}] * 2000)


@pytest.fixture
async def start(tmp_path):
    async with contextlib.AsyncExitStack() as stack:

        async def start(*flags):
            metrics, log = free_address(), tmp_path / "log"
            model = byte_model(tmp_path / "model")
            flags = "--tokenizer", model, "--metrics-listen", metrics, "--chat-timeout", 600, *flags
            address, process = stack.enter_context(serving(*flags, log=log))
            await until(lambda: "info serving" in log.read_text())  # every process, not only one
            return SimpleNamespace(
                address=address,
                process=process,
                log=log,
                children=psutil.Process(process.pid).children,
                workers=partial(workers_of, process),
                stub=await stack.enter_async_context(stub_for(address)),
                metric=lambda name, **labels: metric(metrics, name, **labels),
            )

        yield start
    assert "Traceback" not in (tmp_path / "log").read_text()


async def busy_worker(server):
    """The only worker, once it has been handed a task."""
    await until(lambda: server.metric("queue_bytes") and not server.metric("queue_tasks"))
    (worker,) = server.workers()
    return worker


async def held_up(server, method, request):
    """A call that stays in flight until its worker is resumed or killed."""
    (worker,) = server.workers()
    worker.suspend()
    call = method(request)
    await until(lambda: server.metric("queue_bytes"))
    return call, worker


async def exit_code(server):
    return await asyncio.to_thread(server.process.wait, 20)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_worker_killed_during_a_batch_is_replaced_unseen_with_the_same_tokenizer(
    start, tmp_path
):
    server = await start()
    byte_model(tmp_path / "model", dropout=1.0)
    call, worker = await held_up(server, server.stub.EncodeBatch, LARGE)
    worker.kill()
    assert await call == LARGE_RESPONSE
    assert server.metric("worker_restarts_total") == 1


async def test_an_idle_worker_that_dies_is_replaced(start):
    server = await start()
    server.workers()[0].kill()
    await until(lambda: server.metric("worker_restarts_total") == 1)
    assert await server.stub.EncodeBatch(LARGE) == LARGE_RESPONSE
    assert 'replacing a worker signal="SIGKILL"' in server.log.read_text()


@pytest.mark.parametrize("harm", ["kill", "suspend"])
async def test_a_lost_fork_server_is_replaced_with_the_same_tokenizer(start, tmp_path, harm):
    server = await start()
    byte_model(tmp_path / "model", dropout=1.0)
    (fork_server,), (worker,) = server.children(), server.workers()
    getattr(fork_server, harm)()
    with contextlib.suppress(psutil.NoSuchProcess):
        worker.kill()
    assert await server.stub.EncodeBatch(LARGE) == LARGE_RESPONSE
    assert is_gone(fork_server)


async def test_a_frozen_fork_server_does_not_hold_up_a_reload(start, tmp_path):
    server = await start()
    (fork_server,) = server.children()
    fork_server.suspend()
    byte_model(tmp_path / "model", dropout=1.0)
    server.process.send_signal(signal.SIGHUP)
    await until(lambda: server.metric("reloads_total"))
    assert (server.metric("reloads_total", outcome="ok"), is_gone(fork_server)) == (1, True)
    assert (await server.stub.EncodeBatch(LARGE)).encodings[0].ids == [97, 98]


async def test_a_call_is_not_blamed_for_workers_that_die_with_their_fork_server(start):
    server = await start()
    call = server.stub.EncodeChat(runaway())
    (await busy_worker(server)).kill()
    await until(lambda: server.metric("worker_restarts_total") == 1)
    (await busy_worker(server)).parent().kill()
    assert (await failure(call))[0] == "UNAVAILABLE"
    assert await server.stub.EncodeBatch(LARGE) == LARGE_RESPONSE


async def test_an_input_that_kills_workers_again_fails_alone(start):
    server = await start()
    deadly = server.stub.EncodeChat(runaway())
    (await busy_worker(server)).kill()
    await until(lambda: server.metric("worker_restarts_total") == 1)
    worker = await busy_worker(server)
    bystander = server.stub.EncodeBatch(LARGE)
    await until(lambda: server.metric("queue_tasks"))
    worker.kill()
    assert (await failure(deadly))[0] == "RESOURCE_EXHAUSTED"
    assert await bystander == LARGE_RESPONSE


async def test_a_runaway_template_is_killed_and_never_holds_up_the_loop(start):
    server = await start("--chat-timeout", 2)
    call = server.stub.EncodeChat(runaway())
    worker = await busy_worker(server)
    assert (await server.stub.Encode(single("x"))).encoding.ids == [120]
    assert not call.done()
    code, message = await failure(call)
    assert (code, "--chat-timeout" in message) == ("INVALID_ARGUMENT", True)
    assert (await server.stub.EncodeChat(long_chat())).ids
    assert is_gone(worker)
    assert server.metric("worker_restarts_total") == 1


async def test_a_frozen_workers_task_is_done_by_another(start):
    server = await start("--task-timeout", 2)
    call, worker = await held_up(server, server.stub.EncodeBatch, LARGE)
    assert await call == LARGE_RESPONSE
    assert is_gone(worker)


async def test_work_whose_caller_has_left_is_dropped(start):
    server = await start()
    running = server.stub.EncodeChat(runaway())
    await busy_worker(server)
    cancelled = server.stub.EncodeChat(runaway())
    await until(lambda: server.metric("queue_tasks") == 1)
    cancelled.cancel()
    assert (await failure(server.stub.EncodeChat(runaway(), timeout=1)))[0] == "DEADLINE_EXCEEDED"
    await until(lambda: server.metric("queue_tasks") == 0)
    running.cancel()
    assert (await server.stub.EncodeChat(long_chat(), timeout=30)).ids
    assert server.metric("worker_restarts_total") == 1
    assert server.metric("calls_total", method="EncodeChat", status="CANCELLED") >= 2


async def test_a_small_call_does_not_wait_for_all_of_a_large_batch(start):
    server = await start()
    large, worker = await held_up(server, server.stub.EncodeBatch, batch(["x y"] * 60_000))
    await until(lambda: server.metric("queue_tasks") > 5)
    waiting = server.metric("queue_tasks")
    small = server.stub.EncodeChat(long_chat())
    await until(lambda: server.metric("queue_tasks") > waiting)
    worker.resume()
    await small
    assert not large.done()
    await large


async def test_sigterm_finishes_calls_hands_back_streams_and_exits_0(start):
    server = await start("--drain-timeout", 600)
    stream = server.stub.DecodeStream()
    assert (await exchange(stream, One(config={"stop_strings": ["STOP"]}, ids=b"aST"))).text == "a"
    steps = server.stub.DecodeBatchStream()
    await exchange(steps, Step(opens=[{}]))
    call, worker = await held_up(server, server.stub.EncodeBatch, LARGE)
    queued = server.metric("queue_bytes")
    batches = server.stub.EncodeStream()
    await batches.write(pb.EncodeStreamRequest(inputs=LARGE.inputs))
    await until(lambda: server.metric("queue_bytes") > queued)

    async with channel_to(server.address) as channel:
        health = health_pb2_grpc.HealthStub(channel)
        watch = health.Watch(health_pb2.HealthCheckRequest())
        assert (await watch.read()).status == health_pb2.HealthCheckResponse.SERVING
        reflection = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo()
        await exchange(reflection, reflection_pb2.ServerReflectionRequest(list_services=""))

        # As a service manager does it: to every process.
        for process in server.process, worker:
            process.terminate()
        assert (await watch.read()).status == health_pb2.HealthCheckResponse.NOT_SERVING
        for handed_back in stream, steps:
            assert (await failure(handed_back.read()))[0] == "UNAVAILABLE"
        checked = await health.Check(health_pb2.HealthCheckRequest())
        assert checked.status == health_pb2.HealthCheckResponse.NOT_SERVING
        assert (await failure(server.stub.Encode(single("x"))))[0] == "UNAVAILABLE"

        worker.resume()
        assert await call == LARGE_RESPONSE
        assert (await batches.read()).encodings == LARGE_RESPONSE.encodings
        assert (await failure(batches.read()))[0] == "UNAVAILABLE"
        assert await exit_code(server) == 0
    assert is_gone(worker)
    assert "replacing" not in server.log.read_text()


async def test_the_drain_delay_answers_while_not_serving_and_a_second_signal_exits(start):
    server = await start("--drain-delay", 600)
    server.process.terminate()
    await until(lambda: not is_serving(server.address))
    assert await server.stub.EncodeBatch(LARGE) == LARGE_RESPONSE
    server.process.terminate()
    assert await exit_code(server) == 128 + signal.SIGTERM


async def test_a_drain_gives_up_on_work_that_outlasts_its_timeout(start):
    server = await start("--drain-timeout", 0.2)
    call = server.stub.EncodeChat(runaway())
    worker = await busy_worker(server)
    server.process.terminate()
    assert (await failure(call))[0] == "UNAVAILABLE"
    assert await exit_code(server) == 0
    assert is_gone(worker)


STALLS = pytest.mark.xfail(ON_HTTP_PORT, reason="a limit in docs/http.md", strict=True)


@pytest.mark.parametrize("shared", [False, pytest.param(True, marks=STALLS)])
async def test_an_idle_stream_is_handed_back_and_an_active_one_is_not(start, shared):
    """`shared` puts a caller that does not read on the others' connection."""
    server = await start("--idle-timeout", 2)
    apart = channel_to(server.address)
    idle, active = (server.stub.DecodeStream() for _ in range(2))
    deaf = (server.stub if shared else TokenizerServiceStub(apart)).DecodeStream()
    await deaf.write(One(ids=[LONG] * 200_000))
    await until(lambda: server.metric("open_sequences") == 1)
    await exchange(idle, One(config={"stop_strings": ["STOP"]}, ids=b"ST"))
    await exchange(active, One())
    async with asyncio.timeout(60):
        while server.metric("open_sequences") > 1:
            await exchange(active, One())
    code, message = await failure(idle.read())
    assert (code, "--idle-timeout" in message) == ("UNAVAILABLE", True)
    assert (await exchange(active, One(ids=b"x"))).text == "x"
    assert len((await deaf.read()).text) == 200 * 200_000
    assert "--idle-timeout" in (await failure(deaf.read()))[1]
    active.cancel()
    await apart.close()


@pytest.mark.parametrize("processes", [1, 2])
async def test_no_process_outlives_a_sigkill_not_even_a_busy_one(start, processes):
    server = await start("--processes", processes)
    call = server.stub.EncodeChat(runaway())
    await until(lambda: server.metric("queue_bytes"))
    descendants = server.children(recursive=True)
    assert len(descendants) == {1: 2, 2: 6}[processes]
    server.process.kill()
    await until(lambda: all(map(is_gone, descendants)))
    assert await call.code() == grpc.StatusCode.UNAVAILABLE


async def test_dead_serving_processes_are_replaced_and_their_counts_kept(start):
    server = await start("--processes", 2)
    await exchange(server.stub.DecodeStream(), One())
    await server.stub.Encode(single("x"))
    assert server.metric("calls_total", method="Encode") == 1
    for replica in server.children():
        replica.kill()
    await until(lambda: server.log.read_text().count("replacing a serving process") == 2)
    await until(lambda: is_serving(server.address))
    async with stub_for(server.address) as stub:
        await stub.Encode(single("x"))
    await until(lambda: server.metric("calls_total", method="Encode") == 2)
    assert server.metric("open_sequences") == 0


async def test_a_frozen_serving_process_is_replaced(start):
    server = await start("--processes", 2)
    (frozen := server.children()[0]).suspend()
    await until(lambda: is_gone(frozen))
    await until(lambda: len(server.children(recursive=True)) == 6)
    assert "a serving process that is frozen" in server.log.read_text()


async def test_a_burst_that_arrives_at_once_is_all_answered_and_counted(start):
    server = await start()
    await server.stub.Encode(single("x"))
    (process := psutil.Process(server.process.pid)).suspend()
    calls = [server.stub.Encode(single("x")) for _ in range(4000)]
    await asyncio.sleep(1)
    process.resume()
    assert {await call.code() for call in calls} == {grpc.StatusCode.OK}
    assert server.metric("calls_total", method="Encode") == 4001
